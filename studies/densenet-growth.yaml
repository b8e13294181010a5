# DenseNet, Table 2: growth rate and depth, with and without bottleneck and compression.
data: {source: cifar10, val_size: 0}
trainer: {recipe: densenet-paper}
ablation:
  baseline: {family: densenet, depth: 100, growth_rate: 12}
  vary: {growth_rate: [24], depth: [40]}
  arms:
    bc-100-12: {bottleneck: true}
    bc-250-24: {bottleneck: true, depth: 250, growth_rate: 24, save_memory: true}
    bc-190-40: {bottleneck: true, depth: 190, growth_rate: 40, save_memory: true}
  seeds: 3
  published:  # single runs
    {baseline: 4.10, growth_rate=24: 3.74, depth=40: 5.24, bc-100-12: 4.51, bc-250-24: 3.62, bc-190-40: 3.46}

small:
  data.image_size: 16
  data.train_size: 8000
  data.val_size: 2000
  data.test_size: 2000
  trainer.epochs: 10
  ablation.seeds: 3
  ablation.published:
  ablation.baseline: {family: densenet, bottleneck: true, depth: 22, growth_rate: 8}
  ablation.vary: {growth_rate: [4, 16]}
  ablation.arms:

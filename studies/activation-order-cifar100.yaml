# Identity Mappings, Table 3: full pre-activation at 164 and 1,001 layers, on CIFAR-100.
data: {source: cifar100, val_size: 0}
trainer: {recipe: preact-paper}
diagnostics: [train_error]
ablation:
  design: factorial
  baseline: {family: resnet, block: bottleneck, depth: 164}
  vary: {activation: [full_pre], depth: [1001]}
  seeds: 5
  published:  # medians of 5 runs
    {baseline: 25.16, activation=full_pre: 24.33, depth=1001: 27.82, "activation=full_pre, depth=1001": 22.71}

small:
  data.image_size: 16
  data.train_size: 8000
  data.val_size: 2000
  data.test_size: 2000
  trainer.epochs: 10
  ablation.seeds: 3
  ablation.published:
  trainer.warmup: 0.1
  ablation.baseline: {family: resnet, block: bottleneck, depth: 29, k: 0.5}
  ablation.vary.depth: [83]

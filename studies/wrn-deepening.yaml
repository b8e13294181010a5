# WRN, Table 3: one to four convs in a block, at 40 convs and 2.2M parameters.
data: {source: cifar10, val_size: 0}
trainer: {recipe: wrn-zca-paper}
ablation:
  baseline: {family: wrn, depth: 40, k: 2, l: 2}
  vary: {l: [1, 3, 4]}
  seeds: 5
  published: {baseline: 5.43, l=1: 6.69, l=3: 5.65, l=4: 5.93}  # medians of 5 runs

small:
  data.image_size: 16
  data.train_size: 8000
  data.val_size: 2000
  data.test_size: 2000
  trainer.epochs: 10
  ablation.seeds: 3
  ablation.published:
  ablation.baseline.k: 0.5

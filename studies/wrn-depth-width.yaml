# WRN, Table 4: depth against width.
data: {source: cifar10, val_size: 0}
trainer: {recipe: wrn-zca-paper}
ablation:
  baseline: {family: wrn, depth: 40, k: 4}
  arms:
    40-1: {k: 1}
    40-2: {k: 2}
    40-8: {k: 8}
    28-10: {depth: 28, k: 10}
    28-12: {depth: 28, k: 12}
    22-8: {depth: 22, k: 8}
    22-10: {depth: 22, k: 10}
    16-8: {depth: 16, k: 8}
    16-10: {depth: 16, k: 10}
  seeds: 5
  published:
    {baseline: 4.97, 40-1: 6.85, 40-2: 5.33, 40-8: 4.66, 28-10: 4.17, 28-12: 4.33, 22-8: 4.38, 22-10: 4.44,
     16-8: 4.81, 16-10: 4.56}

small:
  data.image_size: 16
  data.train_size: 8000
  data.val_size: 2000
  data.test_size: 2000
  trainer.epochs: 10
  ablation.seeds: 3
  ablation.published:
  # The same question with every arm at the baseline's size.
  ablation.baseline: {family: wrn, depth: 16, k: 1}
  ablation.arms: {shallower: {depth: 10}, deeper: {depth: 28}, deepest: {depth: 52}}
  ablation.match: {params: k}

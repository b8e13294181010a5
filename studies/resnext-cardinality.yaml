# ResNeXt: cardinality at the size of ResNeXt-29 8x64d, from one group to one channel a group.
data: {source: cifar10, val_size: 0}
trainer: {recipe: resnext-paper}
ablation:
  baseline: {family: resnext, depth: 29, cardinality: 8, group_width: 64}
  vary: {cardinality: [1, 2, 4, 16, 32]}
  arms:
    depthwise: {group_width: 1}  # in the first stage; the groups double in width with each
  match: {params: [group_width, cardinality]}
  seeds: 10
  published: {baseline: 3.65}  # mean of 10 runs

small:
  data.image_size: 16
  data.train_size: 8000
  data.val_size: 2000
  data.test_size: 2000
  trainer.epochs: 10
  ablation.seeds: 3
  ablation.published:
  trainer.warmup: 0.1
  ablation.baseline: {family: resnext, depth: 11, k: 0.25, cardinality: 4, group_width: 12}
  ablation.vary.cardinality: [1, 2]

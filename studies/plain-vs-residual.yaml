# ResNet, Figures 6 and 7: with more layers, plain nets train worse and residual nets better.
data: {source: cifar10, val_size: 0}
trainer: {recipe: resnet-paper}
diagnostics: [train_error, responses, gradients]
ablation:
  design: factorial
  baseline: {family: resnet, depth: 20}
  vary: {shortcut: [none], depth: [32, 44, 56]}
  arms:  # with the warm-up that the paper gives 110 layers
    depth=110: {depth: 110, trainer.recipe: preact-paper}
    "shortcut=none, depth=110": {depth: 110, shortcut: none, trainer.recipe: preact-paper}
  seeds: 5
  published:
    {baseline: 8.75, depth=32: 7.51, depth=44: 7.17, depth=56: 6.97, depth=110: 6.43 (best of 5),
     "shortcut=none, depth=110": above 60}

# So short a run also leaves the deep residual net a few points behind the shallow one, since it starts
# more slowly. With trainer.epochs=36 their training errors meet.
small:
  data.image_size: 16
  data.train_size: 8000
  data.val_size: 2000
  data.test_size: 2000
  trainer.epochs: 12
  ablation.seeds: 3
  ablation.published:
  trainer.batch_size: 64
  trainer.warmup: 0.1  # so short a run can't recover from a wild start
  ablation.baseline.k: 0.5
  ablation.vary.depth: [56]
  ablation.arms:

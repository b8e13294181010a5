# Identity Mappings, Tables 2 and 3: where BN and ReLU go, at 110, 164 and 1,001 layers, on CIFAR-10.
data: {source: cifar10, val_size: 0}
trainer: {recipe: preact-paper}
diagnostics: [train_error]
ablation:
  design: factorial
  baseline: {family: resnet, depth: 110}
  vary: {activation: [bn_after_add, relu_before_add, relu_pre, full_pre]}
  components:
    164 layers: {block: bottleneck, depth: 164}
  arms:
    1001 layers: {block: bottleneck, depth: 1001}
    "1001 layers, full_pre": {block: bottleneck, depth: 1001, activation: full_pre}
  seeds: 5
  published:  # medians of 5 runs
    baseline: 6.61
    activation=bn_after_add: 8.17
    activation=relu_before_add: 7.84
    activation=relu_pre: 6.71
    activation=full_pre: 6.37
    with 164 layers: 5.93
    activation=bn_after_add, with 164 layers: 6.50
    activation=relu_before_add, with 164 layers: 6.14
    activation=relu_pre, with 164 layers: 5.91
    activation=full_pre, with 164 layers: 5.46
    1001 layers: 7.61
    1001 layers, full_pre: 4.92

small:
  data.image_size: 16
  data.train_size: 8000
  data.val_size: 2000
  data.test_size: 2000
  trainer.epochs: 10
  ablation.seeds: 3
  ablation.published:
  trainer.warmup: 0.1
  ablation.baseline: {family: resnet, depth: 56, k: 0.5}
  ablation.design: one_at_a_time
  ablation.components:
  ablation.arms:

# One front across every family, under one recipe.
data: {source: cifar10}
trainer: {recipe: sgd, epochs: 200}
space:
  - {family: wrn, depth: [16, 22, 28, 40], k: [1, 2, 4, 8, 10], dropout: [none, between], se: [false, true]}
  - {family: resnet, depth: [20, 32, 56, 110], activation: [original, full_pre], se: [false, true]}
  - {family: resnet, block: bottleneck, depth: [164, 1001], activation: full_pre}
  - {family: resnext, depth: 29, cardinality: [1, 2, 4, 8, 16], group_width: [4, 16, 64]}
  - {family: densenet, depth: [40, 100], growth_rate: [12, 24], bottleneck: [false, true]}
  - {family: dpn, depth: [29, 56], k: [1, 2, 4], cardinality: [8, 32], growth_rate: [8, 16]}
  - {family: nasnet, cells: [2, 6], filters: [16, 32]}
  - {family: capsnet, channels: [64, 256], trainer.optimizer: adam, trainer.lr: 0.001, trainer.weight_decay: 0}
  - {family: torchvision, model: [vgg11_bn, vgg16_bn, googlenet]}
search: {trials: 200, max_params: 40M}

small:
  data.image_size: 16
  data.train_size: 8000
  data.val_size: 2000
  data.test_size: 2000
  trainer: {recipe: fast, epochs: 9}
  space:
    - {family: wrn, depth: [10, 16, 22], k: [0.25, 0.5, 1, 1.5], se: [false, true]}
    - {family: resnet, depth: [8, 14, 20], k: [0.5, 1], activation: [original, full_pre]}
    - {family: resnext, depth: [11, 20], k: [0.125, 0.25], cardinality: [2, 4], group_width: [4, 8]}
    - {family: densenet, depth: [16, 22], growth_rate: [4, 8, 12], bottleneck: [false, true]}
    - {family: dpn, depth: [11, 20], k: [0.25, 0.5], cardinality: [2, 4], growth_rate: 4}
    - {family: nasnet, cells: 1, filters: [4, 8], drop_path: 0}
    - {family: capsnet, channels: [16, 32], kernel: 5, primary_capsules: 4, decoder: false}
  search: {trials: 30, max_params: 500k}

# The sizes of the WRN, ResNeXt and DenseNet papers, with all seven knobs.
- family: wrn
  depth: [16, 22, 28, 40]
  k: {min: 1, max: 10}
  l: [1, 2, 3, 4]
  block: ["B(3,3)", "B(1,3,1)", "B(3,1,3)", "B(1,3)", "B(3,1)", "B(3,1,1)"]
  dropout: [none, between]
  dropout_rate: {min: 0.1, max: 0.5}
- family: resnext
  depth: 29
  cardinality: [1, 2, 4, 8, 16]
  group_width: [4, 16, 64]
- family: densenet
  depth: [40, 100]
  growth_rate: [12, 24]
  bottleneck: [false, true]
  dropout: [none, after]
  dropout_rate: 0.2

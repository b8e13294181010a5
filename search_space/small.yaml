# Nets of up to about a million parameters from three families, for a laptop or one GPU.
- family: wrn
  depth: [10, 16, 22]
  k: {min: 0.25, max: 2.0, log: true}
  l: [1, 2, 3]
  block: ["B(3,3)", "B(3,1)", "B(1,3)", "B(3,1,3)"]
  dropout: [none, between]
  dropout_rate: {min: 0.1, max: 0.4}
- family: resnext
  depth: [11, 20]
  k: [0.125, 0.25]
  cardinality: [1, 2, 4, 8]
  group_width: [2, 4, 8]
- family: densenet
  depth: [10, 16, 22]
  growth_rate: [4, 8, 12]
  bottleneck: [false, true]

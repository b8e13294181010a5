# Nets of a few thousand parameters from three families, for very small images.
- family: wrn
  depth: [10, 16]
  k: [0.125, 0.25, 0.375, 0.5, 0.75]
  l: [1, 2]
  block: ["B(3,3)", "B(3,1)", "B(1,3,1)"]
  dropout: [none, between]
- family: resnext
  depth: 11
  k: [0.0625, 0.125]
  cardinality: [1, 2, 4]
  group_width: [1, 2, 4]
- family: densenet
  depth: [7, 10, 16]
  growth_rate: [2, 4, 8, 12]
  dropout: [none, after]

# A search over the family in separable.py, beside small WRNs.
name: own-family
data: {source: digits}
trainer: {epochs: 5, batch_size: 64}
space:
  - family: separable.py:separable_net
    width: {min: 8, max: 64, log: true}
    kernel: [3, 5]
  - {family: wrn, depth: 10, k: [0.25, 0.5, 1]}
search: {trials: 8}

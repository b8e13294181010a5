# DenseNet on SVHN. Use it with data.extra: true, and dropout: after at a rate of 0.2.
epochs: 40
batch_size: 64
lr: 0.1
nesterov: true
weight_decay: 1e-4
schedule: step
milestones: "0.5,0.75"
gamma: 0.1
crop: none
mirror: never
normalize: unit
init: he_fan_out

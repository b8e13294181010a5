# Wide Residual Networks on SVHN: no augmentation. Use it with data.extra: true.
epochs: 160
batch_size: 128
lr: 0.01
nesterov: true
weight_decay: 5e-4
schedule: step
milestones: "0.5,0.75"
gamma: 0.1
crop: none
mirror: never
normalize: unit
init: he_fan_in

# The 90-epoch ImageNet recipe of DenseNet and most ResNet ports, with no colour jitter.
epochs: 90
batch_size: 256
lr: 0.1
nesterov: true
weight_decay: 1e-4
schedule: step
milestones: "0.3333333,0.6666667"
gamma: 0.1
crop: resized
normalize: mean_std
init: he_fan_out

# DenseNet on CIFAR, with augmentation.
epochs: 300
batch_size: 64
lr: 0.1
nesterov: true
weight_decay: 1e-4
schedule: step
milestones: "0.5,0.75"
gamma: 0.1
crop: shift
padding: zeros
normalize: mean_std
init: he_fan_out

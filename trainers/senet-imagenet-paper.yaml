# Squeeze-and-Excitation on ImageNet. The weight decay is ResNet's, not checked against the paper.
epochs: 100
batch_size: 1024
lr: 0.6
nesterov: false
weight_decay: 1e-4
schedule: step
milestones: "0.3,0.6,0.9"
gamma: 0.1
crop: resized
normalize: mean_std
init: he_fan_out

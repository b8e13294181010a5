# Deep Residual Learning on CIFAR. For 110 layers or more the paper warms up, as preact-paper does.
epochs: 164  # 64,000 steps
batch_size: 128
lr: 0.1
nesterov: false
weight_decay: 1e-4
schedule: step
milestones: "0.5,0.75"
gamma: 0.1
crop: shift
padding: zeros
normalize: pixel_mean
init: he_fan_out

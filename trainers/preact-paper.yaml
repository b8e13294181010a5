# Identity Mappings on CIFAR: resnet-paper with a warm-up.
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
warmup: 0.00625  # 400 of 64,000 steps
warmup_shape: tenth

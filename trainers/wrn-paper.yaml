# Wide Residual Networks on CIFAR, with mean/std input (its Tables 5 and 6).
epochs: 200
batch_size: 128
lr: 0.1
nesterov: true
weight_decay: 5e-4
schedule: step
milestones: "0.3,0.6,0.8"  # epochs 60, 120 and 160 of 200
gamma: 0.2
crop: shift
padding: reflect
normalize: mean_std
init: he_fan_in

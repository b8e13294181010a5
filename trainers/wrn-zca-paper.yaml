# Wide Residual Networks on CIFAR, with ZCA-whitened input (its Tables 2 to 4).
epochs: 200
batch_size: 128
lr: 0.1
nesterov: true
weight_decay: 5e-4
schedule: step
milestones: "0.3,0.6,0.8"
gamma: 0.2
crop: shift
padding: reflect
normalize: zca
init: he_fan_out  # the authors' code when these tables were made

# The default of a search: whatever gets there soonest. Today it equals sgd.
epochs: 30
batch_size: 128
optimizer: sgd
lr: 0.1
momentum: 0.9
nesterov: true
weight_decay: 5e-4
schedule: linear
warmup: 0.1
crop: shift
padding: reflect
normalize: mean_std
init: he_fan_out

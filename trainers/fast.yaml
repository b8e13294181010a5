# The default of a search: Muon on the conv kernels, for a low error in few epochs.
epochs: 30
batch_size: 128
optimizer: muon
muon_lr: 0.05
muon_momentum: 0.8
lr: 0.2
momentum: 0.9
weight_decay: 5e-4
schedule: linear
warmup: 0.1
label_smoothing: 0.1
clip_norm: 2
crop: shift
shift: 0.0625  # 2 pixels of 32: a short run has little time to overfit
padding: reflect
mirror: alternating
normalize: mean_std
init: he_fan_out

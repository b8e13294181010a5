# The default of a search: Muon on the conv kernels and growing images, for a low error in little time.
epochs: 30
batch_size: auto
optimizer: muon
muon_lr: 0.055
muon_steps: 550
muon_momentum: 0.65
lr: 0.2
momentum: 0.9
norm_bias_lr: 4
norm_weight_lr: 0.1
weight_decay: 1e-4
schedule: linear
warmup: 0.05
hold: 0.4
label_smoothing: 0.05
clip_norm: 2
start_scale: 0.4
crop: shift
shift: 0.04  # 1 pixel of 32: a short run has little time to overfit
padding: reflect
mirror: alternating
normalize: mean_std
init: he_fan_out

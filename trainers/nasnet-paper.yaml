# NASNet-A on CIFAR, as in the authors' code, but with mean/std in place of per-image whitening.
epochs: 600
batch_size: 32
lr: 0.025
nesterov: false
weight_decay: 5e-4
schedule: cosine
clip_norm: 5
crop: shift
padding: zeros
normalize: mean_std

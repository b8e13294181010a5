# ResNeXt on CIFAR. The paper spread the batch over 8 GPUs; here it is normalised as one.
epochs: 300
batch_size: 128
lr: 0.1
nesterov: true
weight_decay: 5e-4
schedule: step
milestones: "0.5,0.75"
gamma: 0.1
crop: shift
padding: zeros
normalize: mean_std
init: he_fan_out

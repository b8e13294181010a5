# CapsNet on MNIST, as in the authors' code. The number of epochs is ours.
epochs: 50
batch_size: 128
optimizer: adam
lr: 1e-3
weight_decay: 0
schedule: exponential
gamma: 0.62  # 0.96 every 2,000 steps, over 50 epochs of 60,000 images
crop: shift
shift: 0.0714  # 2 pixels of 28
padding: zeros
mirror: never
normalize: unit

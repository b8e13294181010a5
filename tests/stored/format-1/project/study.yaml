name: photos
data: {source: images, image_size: 8, val_size: 6, test_size: 6}
trainer: {epochs: 4, batch_size: 6}
space: {family: wrn, depth: 10, k: [0.125, 0.1875, 0.25]}
search: {trials: 2, pruner: none}
resources: {cpus_per_trial: 1}

# A one-minute search over three families, on scikit-learn's 8x8 digits. It needs no download.
name: quickstart
data: {source: digits, train_size: 600, val_size: 600}
trainer: {recipe: fast, epochs: 12, batch_size: 64}
space: tiny
search: {trials: 24, max_params: 60k, seed: 0}

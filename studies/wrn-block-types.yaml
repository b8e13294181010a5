# WRN, Table 2: six block types at about equal size.
data: {source: cifar10, val_size: 0}
trainer: {recipe: wrn-zca-paper}
ablation:
  baseline: {family: wrn, depth: 28, k: 2, block: "B(3,3)"}
  arms:
    "B(1,3,1)": {block: "B(1,3,1)", depth: 40}
    "B(3,1)": {block: "B(3,1)", depth: 40}
    "B(1,3)": {block: "B(1,3)", depth: 40}
    "B(3,1,1)": {block: "B(3,1,1)", depth: 40}
    "B(3,1,3)": {block: "B(3,1,3)", depth: 22}
  seeds: 5
  published:  # medians of 5 runs
    {baseline: 5.73, "B(1,3,1)": 6.06, "B(3,1)": 5.78, "B(1,3)": 6.42, "B(3,1,1)": 5.86, "B(3,1,3)": 5.78}

small:
  data.image_size: 16
  data.train_size: 8000
  data.val_size: 2000
  data.test_size: 2000
  trainer.epochs: 10
  ablation.seeds: 3
  ablation.published:
  ablation.baseline.k: 0.5

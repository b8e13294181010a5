# SENet, Table 4: squeeze-and-excitation on and off, each net with its own paper's recipe.
data: {source: cifar10, val_size: 0}
trainer: {recipe: preact-paper, normalize: mean_std, padding: zeros}
ablation:
  design: factorial
  baseline: {family: resnet, depth: 110, activation: full_pre}
  components:
    164 layers: {block: bottleneck, depth: 164}
    SE: {se: true}
  arms:
    wrn-16-8: {model: wrn-16-8, trainer.recipe: wrn-paper}
    wrn-16-8 with SE: {model: se-wrn-16-8, trainer.recipe: wrn-paper}
  seeds: 5
  published:  # from a second-hand copy of the table
    {baseline: 6.37, with SE: 5.21, with 164 layers: 5.46, "with 164 layers, with SE": 4.39,
     wrn-16-8: 4.27, wrn-16-8 with SE: 3.88}

small:
  data.image_size: 16
  data.train_size: 8000
  data.val_size: 2000
  data.test_size: 2000
  trainer.epochs: 10
  ablation.seeds: 3
  ablation.published:
  ablation.baseline: {family: resnet, depth: 20, activation: full_pre, se_reduction: 4}
  ablation.design: add_one_in
  ablation.components: {SE: {se: true}}
  ablation.arms:

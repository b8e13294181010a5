# WRN, Table 6: dropout between the convs of wide and thin nets, on CIFAR-10.
data: {source: cifar10, val_size: 0}
trainer: {recipe: wrn-paper}
ablation:
  design: factorial
  baseline: {family: wrn, depth: 16, k: 4, dropout_rate: 0.3}
  components:
    28-10: {depth: 28, k: 10}
    dropout: {dropout: between}
  arms:
    52-1: {depth: 52, k: 1}
    52-1 with dropout: {depth: 52, k: 1, dropout: between}
  seeds: 5
  published:  # medians of 5 runs
    {baseline: 5.02, with dropout: 5.24, with 28-10: 4.00, "with 28-10, with dropout": 3.89,
     52-1: 6.43, 52-1 with dropout: 6.28}

small:
  data.image_size: 16
  data.train_size: 8000
  data.val_size: 2000
  data.test_size: 2000
  trainer.epochs: 10
  ablation.seeds: 3
  ablation.published:
  ablation.baseline.k: 0.5
  ablation.components: {width: {k: 1.5}, dropout: {dropout: between}}
  ablation.arms:

# WRN, Table 6: dropout on SVHN, which is trained without augmentation.
data: {source: svhn, extra: true, val_size: 0}
trainer: {recipe: wrn-svhn-paper}
ablation:
  design: factorial
  baseline: {family: wrn, depth: 16, k: 4, dropout_rate: 0.4}
  components:
    52-1: {depth: 52, k: 1}
    dropout: {dropout: between}
  seeds: 5
  published: {baseline: 1.85, with dropout: 1.64, with 52-1: 2.08, "with 52-1, with dropout": 1.70}

small:
  data.image_size: 16
  data.train_size: 8000
  data.val_size: 2000
  data.test_size: 2000
  trainer.epochs: 10
  ablation.seeds: 3
  ablation.published:
  data.extra: false
  trainer.lr: 0.1  # the paper's 0.01 is for a run a thousand times as long
  ablation.baseline.k: 1
  ablation.components: {depth: {depth: 40, k: 0.5}, dropout: {dropout: between}}

# WRN, Figure 4: forward-plus-backward time of wide and thin nets, beside their errors.
description: The paper timed batches of 32. Here the time is that of the training batch.
data: {source: cifar10, val_size: 0}
trainer: {recipe: wrn-paper}
diagnostics: [step_time]
ablation:
  baseline: {model: preact-164, trainer.recipe: preact-paper}
  arms:
    preact-1001: {model: preact-1001}
    wrn-40-4: {model: wrn-40-4, trainer.recipe: wrn-paper}
    wrn-16-10: {model: wrn-16-10, trainer.recipe: wrn-zca-paper}
    wrn-28-10: {model: wrn-28-10, trainer.recipe: wrn-paper}
  seeds: 5
  published: {baseline: 5.46, preact-1001: 4.92, wrn-40-4: 4.53, wrn-16-10: 4.56, wrn-28-10: 4.00}

small:
  data.image_size: 16
  data.train_size: 4000
  data.val_size: 2000
  data.test_size: 2000
  trainer.epochs: 4
  ablation.seeds: 3
  ablation.published:
  ablation.baseline: {family: wrn, depth: 100, k: 0.5}
  ablation.arms: {wider: {depth: 28}, widest: {depth: 10}}
  ablation.match: {params: k}
  resources: {max_concurrent: 1, cpus_per_trial: 2}  # so that no other trial shares the processor

# Identity Mappings, Table 1: anything on the shortcut of ResNet-110 does worse than nothing.
data: {source: cifar10, val_size: 0}
trainer: {recipe: preact-paper}
diagnostics: [train_error]
ablation:
  baseline: {family: resnet, depth: 110}
  arms:
    no shortcut: {shortcut: none}
    shortcut x0.5: {shortcut: scale, shortcut_scale: 0.5, branch_scale: 1}
    both x0.5: {shortcut: scale, shortcut_scale: 0.5, branch_scale: 0.5}
    exclusive gate -5: {shortcut: exclusive_gate, gate_bias: -5}
    exclusive gate -6: {shortcut: exclusive_gate, gate_bias: -6}
    exclusive gate -7: {shortcut: exclusive_gate, gate_bias: -7}
    shortcut gate 0: {shortcut: shortcut_gate, gate_bias: 0}
    shortcut gate -6: {shortcut: shortcut_gate, gate_bias: -6}
    1x1 conv: {shortcut: conv}
    dropout 0.5: {shortcut: dropout, shortcut_dropout: 0.5}
  seeds: 5
  published:  # medians of 5 runs
    {baseline: 6.61, no shortcut: above 20, shortcut x0.5: above 20, both x0.5: 12.35,
     exclusive gate -5: above 20, exclusive gate -6: 8.70, exclusive gate -7: 9.81, shortcut gate 0: 12.86,
     shortcut gate -6: 6.91, 1x1 conv: 12.22, dropout 0.5: above 20}

small:
  data.image_size: 16
  data.train_size: 8000
  data.val_size: 2000
  data.test_size: 2000
  trainer.epochs: 10
  ablation.seeds: 3
  ablation.published:
  trainer.warmup: 0.1
  ablation.baseline: {family: resnet, depth: 38, k: 0.5}

default_budget: {macs: 0.5}
pruning:
  rounds: 6
  importance_samples: 192
  refit_samples: 384  # 0 turns the refit off
  true_labels: false
  allocation: knapsack  # or uniform
  remove_blocks: true
  width_step: 8
  activation: null  # relu or relu6, in place of SiLU and its kin
steps: 1400
optimizer: {name: muon, lr: 2e-3, weight_decay: 0.01, momentum: 0.9, schedule: cosine, settle: 0.0}
weights: {task: 1.0, output: 1.0, inner: 0.1}
trials: 5  # for budget.max_drop

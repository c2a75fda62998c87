# For run, train, compress, inspect, baselines and probes.
defaults:
  - quiet
  - _self_
  - data: audio
  - model: efficientnet_b0
  - trainer: default
  - compression: default
  - export: default
  - experiment: bird_sounds
output: null
checkpoint: null
ensemble: []  # further teachers for compress: the same training with other seeds
seed: 0
resume: false
# `settle` is the last share of the steps, in which BatchNorm uses its stored statistics.
optimizer: {name: adamw, lr: 1.5e-3, weight_decay: 0.01, momentum: 0.9, schedule: cosine, settle: 0.0}
loss: default  # or squared_tanh
keep_best: false  # end with the weights that validated best, and not the last
search: {method: null, evaluations: 18, low: 1e-4, high: 1.0}  # of an MLP's learning rate: genetic or random
false_alarms_per_hour: null  # for each class; sets the thresholds in place of the best F1
generated_recordings: 0
budget:  # with none of these, compression.default_budget holds
  macs: null
  params: null
  latency_ms: null
  speedup: null
  size_mb: null
  max_drop: null
  latency_table: null

# With a checkpoint, a group applies only if it is asked for.
defaults:
  - data: null
  - model: null
  - trainer: null
  - compression: null
  - export: null
  - teacher: null
  - experiment: null

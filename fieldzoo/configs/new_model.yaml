# The groups of a command that builds a model. Later ones win; the defaults are in the dataclasses beside this file.
defaults:
  - data: audio
  - model: efficientnet_b0
  - trainer: default
  - compression: default
  - export: default
  - teacher: null
  - experiment: bird_sounds

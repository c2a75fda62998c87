# Hydra writes no folders or logs of its own: every result goes where `output` says.
defaults:
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none
hydra:
  run: {dir: .}
  output_subdir: null
  job: {name: fieldzoo}
  help:
    header: "Settings are given as name=value. ??? marks those that must be given."
    footer: "--cfg job shows the settings without running; --multirun sweeps over lists such as seed=0,1,2."
overwrite: false

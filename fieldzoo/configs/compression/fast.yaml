# For birds-tiny in int8 TFLite at about 50 times BirdNET's speed.
defaults: [int8, _self_]
default_budget: {macs: 0.22}
steps: 4000
optimizer: {lr: 5e-3, weight_decay: 0.05}

# For CallNet in int8 TFLite at about 50 times BirdNET's speed. So deep a cut needs a long distillation.
defaults: [int8, _self_]
default_budget: {macs: 0.18}
steps: 8000
optimizer: {lr: 5e-3, weight_decay: 0.05}

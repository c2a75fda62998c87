# For a network that is fast and accurate in int8 throughout.
defaults: [default, _self_]
pruning: {activation: relu}
optimizer: {settle: 0.15}

# For a network that is fast and accurate in int8 throughout.
pruning: {activation: relu}
optimizer: {freeze_bn_fraction: 0.15}

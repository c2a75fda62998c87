tasks: [table]
hidden: [64]  # or `rule`
activation: relu
dropout: 0.2
scaling: standard  # or minmax
features_per_class: null  # keep only those that best tell each class from the rest
network: {kind: mlp, hidden: '${..hidden}', activation: '${..activation}', dropout: '${..dropout}'}

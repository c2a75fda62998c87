defaults: [paper, _self_]
default_budget: {macs: null, params: 1.5e6}

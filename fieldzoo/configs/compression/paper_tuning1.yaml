defaults: [paper, _self_]
default_budget: {macs: null, params: 3.0e6}

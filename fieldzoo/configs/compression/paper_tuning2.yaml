defaults: [paper, _self_]
default_budget: {macs: null, params: 2.2e6}

defaults: [base, _self_]
task: sound
path_column: path
label_column: null  # `label` in a manifest; found by its name in a Raven table
annotations: null  # complete or partial
multilabel: auto  # independent scores wherever there is background, or more than one label at once
channel: null
unlabelled: null  # a folder of further recordings for distillation
mix: 0.7  # the share of examples with a second sound added
unmixed: 0.0  # the last share of the steps, in which none has
warp: 0.2
mask: 0.15
gain_db: 14
synthetic_background: true  # silence and plain noise are added as examples of no class

defaults: [quiet, _self_, export: default]
checkpoint: ???
output: ???
data: {root: null}

defaults: [quiet, _self_]
checkpoint: ???  # a model, an export, or a folder of probes
threads: 1
output: null  # a JSON file

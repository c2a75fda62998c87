defaults: [base, _self_]
task: table
label_column: label
features: null  # FIRST:LAST, or a list of columns
batch_size: 128

root: null
classes: null  # a file with a name on each line, or a list; otherwise all that are found
group: null  # a column, a folder level or a file-name pattern that must not cross the split
folds: null  # a number or a column, to cross-validate
part: null  # which part `evaluate` uses: test where there is one, else all
val_fraction: 0.15
split_seed: 0
batch_size: 32
batches_per_epoch: 250  # between validations and checkpoints
workers: 0

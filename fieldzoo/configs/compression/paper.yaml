# The bird paper's method: importance from the true labels, channels only, no refit.
default_budget: {macs: 0.25}
pruning: {true_labels: true, refit_samples: 0, remove_blocks: false}

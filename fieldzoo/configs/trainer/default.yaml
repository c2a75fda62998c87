# Arguments of Lightning's Trainer; add others as +trainer.name=value.
max_steps: 1000
max_epochs: -1
accelerator: auto
devices: 1
num_nodes: 1
strategy: auto
precision: auto  # mixed where that is faster
logger: csv  # or tensorboard

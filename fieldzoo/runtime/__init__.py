"""What a device needs to run a model. Nothing here imports torch."""

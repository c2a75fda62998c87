"""Choose which channels to keep, remove the others, and repair the network."""

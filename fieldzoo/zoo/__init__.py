"""Networks, front ends, model files and the pretrained entries."""

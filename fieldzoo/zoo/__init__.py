"""Networks, front ends, training modules and model files."""

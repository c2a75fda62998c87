"""Read and write tables, and score their rows."""

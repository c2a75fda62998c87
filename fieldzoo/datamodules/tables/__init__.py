"""Tables of ready-made features."""

"""What follows `predict` on sound: a summary of its detections, and clips of them to check. It imports no torch."""

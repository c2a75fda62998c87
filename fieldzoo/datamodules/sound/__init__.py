"""Recordings, their labels, and batches of sound."""

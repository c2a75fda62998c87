"""Decode images and video, and write what was seen."""

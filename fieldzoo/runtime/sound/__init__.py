"""Decode sound, cut it into segments, and write what was heard."""

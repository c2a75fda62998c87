"""Train a student to follow its teachers."""

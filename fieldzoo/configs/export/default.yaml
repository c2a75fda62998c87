# @package _global_
# The defaults, as the dataclasses state them.

# The defaults, as the dataclasses state them.

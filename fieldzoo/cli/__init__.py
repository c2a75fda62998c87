"""The command line: a module for each command, imported only when it runs."""

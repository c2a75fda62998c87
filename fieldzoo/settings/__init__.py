"""From overrides and YAML files to a command's checked settings."""

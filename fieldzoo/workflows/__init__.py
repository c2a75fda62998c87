"""What the commands that train do, given their settings as plain dictionaries."""

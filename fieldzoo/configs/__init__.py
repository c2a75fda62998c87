"""Every setting with its type, default and meaning, and the YAML groups that change some of them."""

"""What to search: the built-in models, those of a TOML file, and the search over them."""

"""A run: what is printed before and after it, and the files in its folder."""

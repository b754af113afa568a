"""`init` and `run --input`: sources for the data at a path, and an account of what was chosen."""

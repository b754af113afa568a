"""Document lengths in, row layout out. Nothing here reads or writes a file."""

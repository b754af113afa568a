"""Work units: the functions that run on workers. They take places and return counts, never text or ids."""

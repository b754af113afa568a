"""Records' fields, SQL conditions on them, and runs of words that held-out text has. It knows nothing of runs."""

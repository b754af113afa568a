"""The last import of the process that runs are forked from."""

import gc

# The collector would walk all that was imported, and so copy every page of it into each run.
gc.freeze()
gc.set_threshold(1_000_000)

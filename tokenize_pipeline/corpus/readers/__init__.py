"""One reader for each format. A reader takes an `Input` and yields `Batch`es."""

"""Each language's files with a digest of each, and the hashes of the texts that are held out."""

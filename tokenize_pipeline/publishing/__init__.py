"""The output folder: versions of each language, and the snapshot that makes them one data set."""

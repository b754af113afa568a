"""Finding input files, reading documents out of them, and sampling."""

"""Keys, digests, locks, and files that are whole or absent, on a disk or any fsspec store."""

"""The ids of every document, cached in parts."""

"""A version of each mixture: a token budget, filled from sources by weight."""

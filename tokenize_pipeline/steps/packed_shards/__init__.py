"""A version of each language, and the commit that publishes them."""

"""What is known of each cached document beside its ids: its fields, and whether it is filtered or contaminated."""

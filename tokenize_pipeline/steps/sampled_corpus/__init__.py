"""The training text that the tokenizer learns from."""

"""Loading, training, saving and running tokenizers."""

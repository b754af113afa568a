"""A folder that `AutoTokenizer.from_pretrained` opens, trained here or loaded."""

"""One self-contained HTML page on how well the tokenizer suits each language."""

# A small sample in four languages, written for this project. It runs with no network.
sources:
  - path: raw/{language}

splits:
  validation: 0.2

tokenizer:
  train:
    vocab_size: 1000

packing:
  sequence_length: 128

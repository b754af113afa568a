sources:
  - path: raw/{language}
tokenizer:
  train: {vocab_size: 270}
packing: {sequence_length: 16, shuffle: false}
output:
  path: published
  formats: [huggingface, megatron]

sources:
  - path: raw/{language}
splits: {validation: 0.3}
tokenizer:
  train: {vocab_size: 280, freeze: true, template: bert}
  pad_token: </s>
packing: {sequence_length: 16}
output: {path: published, formats: [raw]}
cache: cache

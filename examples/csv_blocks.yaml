# BOS, text, EOS and a line feed for each cell of a CSV column, joined and cut into blocks of 512.
sources:
  - path: ../data/notes.csv
    language: en

tokenizer:
  load: openai-community/gpt2
  special_tokens: [<s>, </s>, <pad>]
  bos_token: <s>
  eos_token: </s>
  pad_token: <pad>

packing:
  sequence_length: 512
  add_bos: true
  suffix: "\n"
  shuffle: false

output:
  path: out/csv_blocks

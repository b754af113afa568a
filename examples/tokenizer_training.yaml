# A byte-level BPE in several saved forms, then joined and cut splits. `--until trained_tokenizer` stops early.
sources:
  - path: ../data/raw/{language}

splits:
  validation: 0.15
  test: 0.15

sample:
  rate: 0.9

tokenizer:
  train:
    vocab_size: 600                 # or the name of a tokenizer whose size to copy
    min_frequency: 2
    split: gpt2                     # the only split that vocab.json and merges.txt can stand for
  special_tokens: [<s>, <pad>, </s>, <unk>, <mask>]
  save:
    forms: [vocab_merges, gpt2, model_config]
    name_prefix: notes
    model_max_length: 64

packing:
  sequence_length: 64

output:
  path: out/tokenizer_training

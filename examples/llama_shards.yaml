# Rows of exactly 2,048 tokens, each from one document, with BOS and no EOS, in shards of 100,000 rows.
# The sample's documents are short, so this uses rows of 32. Set 2048 for a real corpus.
sources:
  - path: ../data/raw/{language}    # JSON Lines; an lm_dataformat folder works as it is

tokenizer:
  load: ../data/llama_style.model   # or a Llama tokenizer.model, folder or Hub id

packing:
  strategy: chunk
  sequence_length: 32
  remainder: drop                   # the run reports how many tokens that loses
  add_bos: true
  add_eos: false
  shuffle: false

output:
  path: out/llama_shards
  shard_size: 100000

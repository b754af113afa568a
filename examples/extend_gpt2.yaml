# Teach GPT-2's tokenizer Russian. Then `start_embeddings.py` gives the model a row for each new token.
sources:
  - path: ../data/raw/{language}

languages: [ru]

tokenizer:
  load: openai-community/gpt2
  extend:
    tokens: 150                     # thousands, for a real corpus
  save:
    forms: [tiktoken]

packing:
  sequence_length: 64

output:
  path: out/extend_gpt2

# Each text file is one document between <SOS> and <EOS>. Windows are cut when they are read:
#
#     TokenDataset("examples/out/sliding_windows", sequence_length=64, stride=16)
#
# Token arrays (.npy, .npz) in the same folder pass through, with `tokenizer.load` naming their tokenizer.
sources:
  - path: ../data/sentences

tokenizer:
  train:
    vocab_size: 500
  special_tokens: [<SOS>, <EOS>]
  bos_token: <SOS>
  eos_token: <EOS>

packing:
  add_bos: true
  shuffle: false

output:
  path: out/sliding_windows
  formats: [raw]

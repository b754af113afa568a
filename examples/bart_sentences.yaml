# One sentence a line and a blank line between documents, to rows of whole sentences for fairseq.
sources:
  - path: ../data/sentences/{language}.txt
    documents: paragraph
    segments: line

tokenizer:
  load: FacebookAI/roberta-base     # BART's vocabulary; or the path of a bare tokenizer.json
  bos_token: <s>
  eos_token: </s>
  pad_token: <pad>
  unk_token: <unk>

packing:
  strategy: sentences
  sequence_length: 1021
  add_bos: false
  add_eos: false                    # fairseq adds it to each line
  shuffle: false

output:
  path: out/bart_sentences
  formats: [fairseq]

# compute: {cluster: {slurm: {queue: cpu, cores: 16, memory: 32GB}, jobs: 4}}

# Half web pages with a score of 3 or more, 30% wiki and 20% code. Nothing comes more than four times, and pages that
# quote the exam are left out.
sources:
  - {name: web, path: "../data/sources/web/{language}", where: "score >= 3", keep_fields: [url, score]}
  - {name: wiki, path: "../data/sources/wiki/{language}"}
  - {name: code, path: ../data/sources/code, language: code}
  - {name: exam, path: ../data/sources/exam.jsonl, language: en, split: test}

decontaminate:
  against: [exam]

tokenizer:
  load: openai-community/gpt2

packing:
  sequence_length: 64

mixtures:
  pretrain:
    tokens: 1k
    max_epochs: 4
    components:
      - {source: web, weight: 0.5}
      - {source: wiki, weight: 0.3}
      - {source: code, weight: 0.2}

output:
  path: out/mixture
  per_language: false

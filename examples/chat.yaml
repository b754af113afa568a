# Conversations for fine-tuning SmolLM2: its own template, whole conversations in each row, and loss on the replies.
sources:
  - path: ../data/chats.jsonl
    language: en
    messages_field: messages

tokenizer:
  load: HuggingFaceTB/SmolLM2-135M-Instruct

packing:
  sequence_length: 256

output:
  path: out/chat

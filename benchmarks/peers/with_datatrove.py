"""with_datatrove.py CORPUS TOKENIZER OUT EOS: its Megatron tokenizer, on two workers."""

import sys

from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline.readers import JsonlReader
from datatrove.pipeline.tokens import MegatronDocumentTokenizer

if __name__ == "__main__":
    corpus, tokenizer, out, eos = sys.argv[1:]
    steps = [JsonlReader(corpus), MegatronDocumentTokenizer(out, tokenizer_name_or_path=tokenizer, eos_token=eos)]
    LocalPipelineExecutor(steps, tasks=2, workers=2, logging_dir=f"{out}/logs").run()

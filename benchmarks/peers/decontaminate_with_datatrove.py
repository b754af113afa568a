"""decontaminate_with_datatrove.py CORPUS HELD_OUT OUT: its n-gram filter on two workers. It writes no documents."""

import sys
from pathlib import Path

import numpy as np
import orjson
from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline.decont import NGramsDecontConfig, NGramsDecontFilter
from datatrove.pipeline.readers import JsonlReader
from datatrove.utils.text import ngrams, simplify_text

if __name__ == "__main__":
    corpus, held_out, out = sys.argv[1:]
    config = NGramsDecontConfig(n_grams=13)
    step = NGramsDecontFilter(f"{out}/index", config)
    # Its own indexer needs lighteval. These are the hashes that it would write.
    hashes = {
        step.hash_func(" ".join(run))
        for file in Path(held_out).rglob("*.jsonl")
        for line in file.read_bytes().splitlines()
        for run in ngrams(step.tokenizer.word_tokenize(simplify_text(orjson.loads(line)["text"])), config.n_grams)
    }
    Path(out, "index").mkdir(parents=True, exist_ok=True)
    np.array(list(hashes), config.hash_config.np_descr).tofile(f"{out}/index/test.index.hashes")
    steps = [JsonlReader(corpus), NGramsDecontFilter(f"{out}/index", config)]
    LocalPipelineExecutor(steps, tasks=2, workers=2, logging_dir=f"{out}/logs").run()

"""A project in a temporary folder, and plain ways to read what it published."""

import itertools
import json
import random
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import yaml
from tokenizers import Tokenizer

from tokenize_pipeline import RunFailed, load_config, run
from tokenize_pipeline.commands.gc import collect_garbage
from tokenize_pipeline.commands.requests import make_request
from tokenize_pipeline.commands.run import summarize
from tokenize_pipeline.commands.verify import verify
from tokenize_pipeline.progress import Progress
from tokenize_pipeline.publishing.snapshots import DataSet
from tokenize_pipeline.steps.graph import open_graph
from tokenize_pipeline.steps.project import Project

ROOT = Path(__file__).parent.parent
COMMAND = [sys.executable, "-m", "tokenize_pipeline"]
SAMPLE = {
    folder.name: [json.loads(line)["text"] for line in (folder / "notes.jsonl").read_text().splitlines()]
    for folder in sorted((ROOT / "data/raw").iterdir())
}
ALL_TEXTS = [text for texts in SAMPLE.values() for text in texts]
_WORDS = " ".join(SAMPLE["en"] + SAMPLE["de"] + SAMPLE["ru"]).split()


def prose(count, seed=0, words=30):
    """Distinct documents of varied length, made of the sample's words."""
    rng = random.Random(seed)
    return [f"{seed}.{n} " + " ".join(rng.choices(_WORDS, k=rng.randint(1, words))) for n in range(count)]


def jsonl(records):
    lines = [json.dumps({"text": r} if isinstance(r, str) else r, ensure_ascii=False) + "\n" for r in records]
    return "".join(lines).encode()


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.05)
    return result


class Lab:
    def __init__(self, root):
        self.root = Path(root)
        self.root.mkdir(parents=True, exist_ok=True)
        self.settings = {"sources": [{"path": "raw/{language}"}]}

    @property
    def file(self):
        return self.root / "pipeline.yaml"

    def write(self, name, content):
        """A list is written as JSON Lines."""
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        content = jsonl(content) if isinstance(content, list) else content
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def set(self, **settings):
        """Sections are merged with what was set before."""
        for name, value in settings.items():
            self.settings[name] = self.settings.get(name, {}) | value if isinstance(value, dict) else value
        self.file.write_text(yaml.safe_dump(self.settings, allow_unicode=True))
        return self

    @property
    def config(self):
        return load_config(self.set().file)

    def run(self, **options):
        return run(self.config, **options)

    def build(self, languages=None, until=None, force=None, keep_tokenizer=False, retrain=False, allow_shrink=False):
        """As `run`, without Dagster's second of bookkeeping."""
        config = self.config
        request = make_request(config, languages, until, force, keep_tokenizer, retrain, allow_shrink)
        with open_graph(config, request) as graph:
            for step in request.steps:
                graph.build(step)
            result = summarize(graph, None)
        if result.errors:
            raise RunFailed(result)
        return result

    def gc(self, old_versions=False, keep=0, dry_run=False):
        return collect_garbage(self.config, old_versions, keep, dry_run, Progress())

    @property
    def published(self):
        return DataSet(Project(self.config).output)

    def faults(self, **options):
        return [verdict.faults for verdict in verify(self.published, **options)]

    def cli(self, *arguments, code=0):
        self.set()
        done = subprocess.run([*COMMAND, *map(str, arguments)], cwd=self.root, capture_output=True, text=True)
        assert done.returncode == code, done.stderr
        assert "Traceback" not in done.stderr
        return done

    def start(self, *arguments, **options):
        self.set()
        return subprocess.Popen([*COMMAND, *map(str, arguments)], cwd=self.root, text=True, **options)

    def current(self, language="en"):
        return self.root / "out" / language / "current"

    def manifest(self, language="en"):
        return json.loads((self.current(language) / "manifest.json").read_text())

    def tokenizer(self, language="en"):
        tokenizer = Tokenizer.from_file(str(self.current(language) / "tokenizer/tokenizer.json"))
        tokenizer.encode_special_tokens = True
        return tokenizer

    def table(self, language="en", split="train"):
        return pq.read_table(self.current(language) / split / "documents.parquet").to_pylist()

    def rows(self, language="en", split="train", column="input_ids"):
        files = sorted((self.current(language) / split / "huggingface").glob("*.arrow"))
        return [row for file in files for row in pa.ipc.open_stream(file).read_all()[column].to_pylist()]

    def documents(self, language="en", split="train"):
        """Each document's ids, from rows that hold the documents end to end."""
        ids = [token for row in self.rows(language, split) for token in row]
        ends = np.cumsum([0] + [row["length"] for row in self.table(language, split)])
        assert ends[-1] == len(ids)
        return [ids[start:end] for start, end in itertools.pairwise(ends)]

    def texts(self, language="en", split="train"):
        return self.tokenizer(language).decode_batch(self.documents(language, split))

    def published_bytes(self):
        return {
            f"{link.parent.name}/{file.relative_to(link)}": file.read_bytes()
            for link in sorted(self.root.glob("out/*/current"))
            for file in link.rglob("*")
            if file.is_file()
        }

"""After any edits, settings, partial runs, kills and `gc`, the output is one whole data set, as `status` foresaw."""

import contextlib
import itertools
import os
import random
import shutil

import pytest

from tokenize_pipeline import PipelineError, RunFailed, TokenDataset, status
from tokenize_pipeline.publishing.versions import Versions
from tokenize_pipeline.store.location import Location
from tokenize_pipeline_tests.lab import prose

LANGUAGES = ["de", "en", "ru"]
SETTINGS = [
    {"tokenizer": {"train": {"vocab_size": size}}} for size in (280, 300)
] + [
    {"tokenizer": {"pad_token": "</s>"}},
    {"tokenizer": {"pad_token": None}},
    {"packing": {"sequence_length": 32}},
    {"packing": {"sequence_length": 64, "deduplicate": True}},
    {"splits": {"validation": 0.2}},
    {"languages": ["en", "ru"]},
    {"languages": None},
    {"output": {"keep_versions": 2}},
]  # fmt: skip


class Killed(BaseException):
    pass


class History:
    def __init__(self, lab, rng, monkeypatch):
        self.lab, self.rng, self.monkeypatch = lab, rng, monkeypatch
        self.texts, self.numbers = prose(150, words=8), itertools.count()
        self.asked_for_new = True
        lab.set(sources=[{"path": "raw/{language}/{split}-*"}], tokenizer={"train": {"vocab_size": 280}})
        lab.set(output={"formats": ["raw"]})
        for language in LANGUAGES:
            lab.write(f"raw/{language}/train-first.jsonl", rng.sample(self.texts, 12))

    def add_file(self):
        name = f"{self.rng.choice(LANGUAGES)}/{self.rng.choice(['train', 'train', 'test'])}-{next(self.numbers)}"
        self.lab.write(f"raw/{name}.jsonl", self.rng.sample(self.texts, 5))

    def edit_file(self):
        self.lab.write(self.rng.choice(sorted(self.lab.root.glob("raw/*/*"))), self.rng.sample(self.texts, 10))

    def remove_file(self):
        if len(files := sorted(self.lab.root.glob("raw/*/*"))) > 2:
            self.rng.choice(files).unlink()

    def change_setting(self):
        change = self.rng.choice(SETTINGS)
        self.asked_for_new |= "train" in change.get("tokenizer", ())
        self.lab.set(**change)

    def lose_cache(self):
        shutil.rmtree(self.lab.root / ".tokenize", ignore_errors=True)

    def gc(self):
        self.lab.gc(old_versions=self.rng.random() < 0.7)

    def options(self):
        chance = self.rng.random
        options = {"languages": self.rng.choice([None, None, "en", ["de", "ru"]]), "allow_shrink": chance() < 0.5}
        options |= {"retrain": True} if chance() < 0.15 else {"keep_tokenizer": chance() < 0.15}
        self.asked_for_new |= "retrain" in options
        return options

    def kill(self):
        """Before one of the run's writes, and with no write after it."""
        left = self.rng.randrange(25)

        def mortal(real):
            def write(*arguments, **options):
                nonlocal left
                if (left := left - 1) < 0:
                    raise Killed
                return real(*arguments, **options)

            return write

        with self.monkeypatch.context() as patch, contextlib.suppress(Killed, PipelineError):
            for owner, name in [(Location, "write"), (Location, "remove"), (Versions, "set_current")]:
                patch.setattr(owner, name, mortal(getattr(owner, name)))
            self.lab.build(**self.options())

    def run(self):
        options, before = self.options(), self.lab.published.snapshot
        try:
            foreseen = status(self.lab.config, **options)
        except PipelineError as error:
            with pytest.raises(PipelineError, match=str(error)[:30]):
                self.lab.build(**options)
            return
        try:
            result = self.lab.build(**options)
        except RunFailed as error:
            result = error.result
        assert result.errors == {
            name: found["error"] for name, found in foreseen["languages"].items() if found["error"]
        }
        assert not foreseen["up_to_date"] or (
            self.lab.published.snapshot.id == before.id and not any(result.work.values())
        )
        for language, done in result.languages.items():
            stale, built = foreseen["languages"][language]["stale"], set(done["built"]) - {"raw_corpus"}
            # Only training shows whether a tokenizer comes out as before, and only parts what they hold.
            is_open = "trained_tokenizer" in stale or ("tokenized_documents" in stale and "test" in self.splits())
            relinked = any(words in stale.get("packed_shards", "") for words in ("built before", "`current`"))
            assert built <= set(stale) if is_open else built == set(stale) - ({"packed_shards"} if relinked else set())
        if not result.errors and options["languages"] is None and not self.lab.published.waiting:
            assert status(self.lab.config, keep_tokenizer=True)["up_to_date"]
            self.check()
            self.asked_for_new = False

    def splits(self):
        return {file.name.partition("-")[0] for file in self.lab.root.glob("raw/*/*")}

    def check(self):
        published = self.lab.published
        if not published.snapshot.languages:
            return
        assert not any(self.lab.faults())
        vocabulary, self.vocabulary = getattr(self, "vocabulary", None), published.snapshot.vocabulary
        assert self.vocabulary and (self.vocabulary == vocabulary or self.asked_for_new)
        for snapshot in published.history():
            assert all(published.versions(name).whole_manifest(one.version) for name, one in snapshot.languages.items())
        texts = {"train": set(), "test": set()}
        for language in published.snapshot.languages:
            for split in set(published.manifest(language).splits) & set(texts):
                texts[split] |= {
                    tuple(item["input_ids"]) for item in TokenDataset(published.folder(language).url, split)
                }
        assert not texts["train"] & texts["test"]


@pytest.mark.parametrize("seed", range(int(os.environ.get("HISTORIES", 12))))
def test_any_history(training_lab, monkeypatch, seed):
    rng = random.Random(seed)
    history = History(training_lab, rng, monkeypatch)
    weights = {"run": 8, "kill": 3, "add_file": 3, "edit_file": 1, "remove_file": 1, "change_setting": 3, "gc": 1}
    for action in rng.choices([*weights, "lose_cache"], [*weights.values(), 0.3], k=40):
        print(action)
        getattr(history, action)()
        history.check()

import itertools
import pickle
import subprocess
import sys
from collections import Counter

import pytest
import torch

from tokenize_pipeline import MixtureSampler, PipelineError, TokenDataset
from tokenize_pipeline.store import gather
from tokenize_pipeline_tests.lab import prose
from tokenize_pipeline_tests.packing import plain


@pytest.fixture
def built(lab, monkeypatch):
    monkeypatch.setattr(gather, "WINDOW_TOKENS", 100)
    monkeypatch.setattr("tokenize_pipeline.loader.epochs._BLOCK", 16)
    lab.write("raw/en/a.jsonl", prose(120))
    lab.write("raw/ru/a.jsonl", prose(20, 1))
    output = {"formats": ["huggingface", "megatron", "nanotron", "llmc", "raw"], "shard_size": "1kB"}
    lab.set(packing={"sequence_length": 32}, splits={"validation": 0.2}, output=output).build()
    lab.out = lab.root / "out"
    return lab


def all_ids(dataset):
    return [item["input_ids"].tolist() for item in dataset]


def test_rows_and_documents(built):
    assert all_ids(TokenDataset(built.out)) == built.rows() + built.rows("ru")
    assert all_ids(TokenDataset(built.out / "ru", "validation")) == built.rows("ru", "validation")
    dataset = TokenDataset(built.current())
    assert [item["seq_lengths"] for item in dataset] == built.rows(column="seq_lengths")
    assert dataset[-1]["input_ids"].tolist() == built.rows()[-1]
    for format in ("megatron", "nanotron", "llmc", "raw"):
        documents = TokenDataset(built.out, languages=["en"], format=format)
        assert all_ids(documents) == built.documents()
    assert documents.decode(3) == documents.tokenizer.decode(documents[3]["input_ids"]) == built.texts()[3] + "</s>"
    with pytest.raises(PipelineError, match=r"no split 'test'. It has train, validation"):
        TokenDataset(built.out, "test")


@pytest.mark.parametrize("format", ["huggingface", "raw"])
@pytest.mark.parametrize(("size", "stride"), [(20, 7), (20, 20), (5, 9), (700, 300)])
def test_windows(built, format, size, stride):
    options = {"format": format, "sequence_length": size, "stride": stride}
    expected = [row[0] for row in plain.chunk(built.documents(), size, stride)]
    assert all_ids(TokenDataset(built.out / "en", **options)) == expected
    assert all_ids(TokenDataset(built.out / "en", remainder="drop", **options)) == [
        row for row in expected if len(row) == size
    ]
    across = TokenDataset(built.out / "en", across_documents=True, **options)
    assert all_ids(across) == [row[0] for row in plain.chunk([list(itertools.chain(*built.documents()))], size, stride)]
    for item in across:
        ends = list(itertools.accumulate(item["seq_lengths"]))
        assert ends == sorted(
            {n + 1 for n, token in enumerate(item["input_ids"]) if token == 2} | {len(item["input_ids"])}
        )


def test_windows_are_refused_where_rows_are_not_the_stream(built):
    built.set(packing={"strategy": "best_fit"}, output={"formats": ["huggingface"]}).build()
    with pytest.raises(PipelineError, match="Add a stream format"):
        TokenDataset(built.out, sequence_length=8)


def test_it_stays_on_its_version_and_pickles_without_its_data(built):
    dataset, expected = TokenDataset(built.out / "en"), built.rows()
    empty = len(pickle.dumps(dataset))
    built.set(packing={"seed": 1}).build()
    assert all_ids(dataset) == expected != built.rows()
    assert dataset.tokenizer and dataset.decode(0)
    assert len(pickle.dumps(dataset)) == empty
    loader = torch.utils.data.DataLoader(
        dataset, num_workers=1, collate_fn=dataset.collate, multiprocessing_context="spawn"
    )
    assert [batch["input_ids"][0].tolist() for batch in loader] == expected


def test_it_imports_neither_torch_nor_dagster(built):
    program = f"""
import sys
from tokenize_pipeline import MixtureSampler, TokenDataset
data = TokenDataset({str(built.out)!r})
data.collate([data[index] for index in MixtureSampler(data)], "np"), data.decode(0)
print(sorted({{"torch", "dagster", "transformers"}} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"


def test_an_epoch_is_each_row_once_with_no_overlap_between_readers(built):
    dataset = TokenDataset(built.out)
    whole = MixtureSampler(dataset)
    first, second = list(whole), list(whole)
    assert sorted(first) == sorted(second) == list(range(len(dataset)))
    assert first != second
    shares = [
        list(MixtureSampler(dataset, rank=r, world_size=3, worker=w, num_workers=2)) for w in range(2) for r in range(3)
    ]
    assert [index for step in zip(*shares, strict=True) for index in step] == first[: len(first) // 6 * 6]


@pytest.mark.parametrize("mix", [{"weights": {"en": 1, "ru": 3}}, {"temperature": 4}], ids=str)
def test_languages_are_mixed_in_proportion_all_along(built, mix):
    dataset = TokenDataset(built.out)
    en, ru = dataset.languages.values()
    share = 0.75 if "weights" in mix else len(ru) ** 0.25 / (len(en) ** 0.25 + len(ru) ** 0.25)
    order = list(MixtureSampler(dataset, num_samples=2000, **mix))
    for start in range(0, 2000, 400):
        assert sum(index in ru for index in order[start : start + 400]) / 400 == pytest.approx(share, abs=0.02)
    uses = Counter(index for index in order if index in ru)
    assert len(uses) == len(ru) and max(uses.values()) - min(uses.values()) <= 1


@pytest.mark.parametrize("stop", [0, 1, 17, 49, 50, 77])
def test_it_resumes_exactly(built, stop):
    def make():
        return MixtureSampler(TokenDataset(built.out), temperature=2, num_samples=101, rank=1, world_size=2)

    def take(source, count):
        return list(itertools.islice(itertools.chain.from_iterable(itertools.repeat(source)), count))

    interrupted, resumed = make(), make()
    before = take(interrupted, stop)
    resumed.load_state_dict(interrupted.state_dict())
    assert before + take(resumed, 160 - stop) == take(make(), 160)


def test_it_resumes_behind_a_loader_that_read_ahead_and_on_other_ranks(built):
    dataset = TokenDataset(built.out)
    ahead, resumed = MixtureSampler(dataset, world_size=2), MixtureSampler(dataset)
    list(itertools.islice(ahead, 30))
    resumed.load_state_dict(ahead.state_dict(consumed=10))
    resumed.set_epoch(0)
    assert list(resumed) == list(MixtureSampler(dataset))[20:]


def epochs(source, numbers):
    for number in numbers:
        source.set_epoch(number)
        yield from source


@pytest.mark.parametrize("world_size", [1, 2])
def test_a_loop_with_set_epoch_resumes_from_every_point(built, world_size):
    dataset = TokenDataset(built.out)

    def make(state=None):
        made = MixtureSampler(dataset, num_samples=13, world_size=world_size)
        if state:
            made.load_state_dict(state)
        return made

    whole = list(epochs(make(), range(3)))
    assert len(whole) == 13 // world_size * 3
    for stop in range(len(whole) + 1):
        interrupted = make()
        list(itertools.islice(epochs(interrupted, range(3)), stop))
        state = interrupted.state_dict()
        resumed = make(state)
        assert resumed.epoch == stop // len(resumed)
        assert list(epochs(resumed, range(resumed.epoch, 3))) == whole[stop:]
        # A loop that keeps its own count of epochs, and one that looks at an item first.
        assert list(epochs(make(state), range(state["epoch"], 3))) == whole[stop:]
        peeked = make(state)
        next(iter(peeked))
        assert list(epochs(peeked, range(peeked.epoch, 3))) == whole[stop:]
        # A loader that restores its sampler only when it is iterated.
        late = make()
        late.set_epoch(state["epoch"])
        late.load_state_dict(state)
        assert [*late, *epochs(late, range(state["epoch"] + 1, 3))] == whole[stop:]


def test_set_epoch_fixes_the_order_as_in_pytorch(built):
    source = MixtureSampler(TokenDataset(built.out))
    first, second = list(source), list(source)
    source.set_epoch(0)
    assert list(source) == list(source) == first
    peek = iter(source)
    next(peek)
    assert list(source) == first
    source.set_epoch(1)
    assert list(peek) == first[1:]
    assert source.state_dict()["position"] == 0
    assert list(source) == second


def test_a_state_from_other_data_or_another_order_is_refused(built):
    state = MixtureSampler(TokenDataset(built.out)).state_dict()
    with pytest.raises(PipelineError, match="another seed"):
        MixtureSampler(TokenDataset(built.out), seed=1).load_state_dict(state)
    built.set(packing={"seed": 1}).build()
    with pytest.raises(PipelineError, match="other data"):
        MixtureSampler(TokenDataset(built.out)).load_state_dict(state)


def test_a_step_past_the_end_of_the_epoch_is_refused(built):
    sampler = MixtureSampler(TokenDataset(built.out), num_samples=21, rank=1, world_size=2)
    assert sampler.step_indices(2, 4) == list(sampler)[8:]
    with pytest.raises(PipelineError, match="Epoch 0 has no step 3, because it has only 3 steps"):
        sampler.step_indices(3, 4)

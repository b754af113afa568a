"""Conversations from file to shard."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from transformers import AutoTokenizer

from tokenize_pipeline import PipelineError, TokenDataset
from tokenize_pipeline.commands.report.page import render_report
from tokenize_pipeline.commands.report.sections import measure_languages
from tokenize_pipeline.commands.requests import make_request
from tokenize_pipeline.commands.show import decode_rows
from tokenize_pipeline.orchestration.metadata import describe
from tokenize_pipeline.sharding import job as sizes
from tokenize_pipeline.steps.graph import open_graph
from tokenize_pipeline_tests.chat.talk import CHATML, TOOLS, assistant, call, generated, trl_template, user
from tokenize_pipeline_tests.lab import Lab, prose

CHATS = {"path": "chats", "language": "en", "messages_field": "messages"}
TEXTS = {"path": "raw/{language}"}


def exchanges(count, seed=0, words=12):
    pairs = zip(prose(count, seed, words), prose(count, seed + 1, words), strict=True)
    return [{"messages": [user(question), assistant(answer)]} for question, answer in pairs]


@pytest.fixture
def lab(tmp_path, chat_tokenizer):
    lab = Lab(tmp_path / "project")
    lab.write("tok/tokenizer.json", chat_tokenizer.to_str())
    lab.write("tok/chat_template.jinja", CHATML)
    return lab.set(sources=[CHATS], tokenizer={"load": "tok"}, packing={"sequence_length": 256})


def samples(lab, **options):
    """The ids and labels of each piece."""
    found = []
    for item in TokenDataset(lab.root / "out", **options):
        bounds = np.cumsum(item["seq_lengths"])
        assert (item["labels"][bounds[-1] :] == -100).all()
        found += zip(
            *([a.tolist() for a in np.split(item[n], bounds)[:-1]] for n in ("input_ids", "labels")), strict=True
        )
    return sorted(found)


def by_transformers(lab, records, marked):
    tokenizer, found = AutoTokenizer.from_pretrained(lab.current() / "tokenizer"), []
    for record in records:
        given = {"tools": record.get("tools"), "chat_template": marked, "return_assistant_tokens_mask": True}
        encoded = tokenizer.apply_chat_template(record["messages"], **given)
        ids = encoded["input_ids"]
        assert ids == tokenizer.apply_chat_template(record["messages"], tools=record.get("tools"))["input_ids"]
        found.append((ids, np.where(encoded["assistant_masks"], ids, -100).tolist()))
    return sorted(found)


@pytest.mark.parametrize("remainder", ["keep", "pad"])
def test_every_format_holds_the_ids_and_the_mask_of_transformers(lab, remainder):
    lab.write("chats/a.jsonl", records := list(generated(60)))
    lab.write("qwen.jinja", trl_template("qwen2_5"))
    lab.set(chat={"template": "qwen.jinja"}, packing={"sequence_length": 2048, "remainder": remainder})
    found = lab.set(output={"formats": ["huggingface", "parquet", "raw"], "shard_size": 7}).build().languages["en"]
    expected = by_transformers(lab, records, trl_template("qwen2_5_training"))
    assert samples(lab) == samples(lab, format="raw") == samples(lab, sequence_length=2048) == expected
    assert pq.read_table(lab.current() / "train/parquet")["labels"].to_pylist() == lab.rows(column="labels")
    masks = b"".join(file.read_bytes() for file in sorted(lab.current().glob("train/raw/*.mask")))
    trained = sum(label != -100 for _, labels in expected for label in labels)
    assert (len(masks), masks.count(1), found["trained_tokens"]) == (found["tokens"], trained, trained)
    assert found["trained_share"] == round(trained / found["tokens"], 4) and found["rows"] < 30
    assert found["longest_conversation"] == max(len(ids) for ids, _ in expected)
    with pytest.raises(PipelineError, match="would cut conversations"):
        TokenDataset(lab.root / "out", sequence_length=2048, across_documents=True)


def test_the_end_of_a_turn_is_learned_though_it_is_also_the_pad_token(lab):
    lab.write("chats/a.jsonl", exchanges(20))
    lab.set(tokenizer={"pad_token": "<|im_end|>"}, packing={"remainder": "pad"}).build()
    data = TokenDataset(lab.root / "out")
    batch, end = data.collate(list(data), "np"), data.special_ids["pad_token"]
    assert (batch["labels"] == end).sum() == 20 and (batch["input_ids"] == end).sum() > 40


@pytest.mark.parametrize("in_buckets", [False, True])
def test_plain_text_beside_conversations_is_all_trained(lab, monkeypatch, in_buckets):
    if in_buckets:
        monkeypatch.setattr(sizes, "BUCKET_COST", 2000)
    lab.write("chats/a.jsonl", exchanges(60))
    lab.build()
    chats = samples(lab)
    lab.write("raw/en/a.jsonl", texts := prose(60))
    lab.write("raw/de/a.jsonl", texts[:3])
    assert lab.set(sources=[CHATS, TEXTS]).build().work["files_tokenized"] == 2
    plain = [[*lab.tokenizer().encode(text).ids, 2] for text in texts + texts[:3]]
    assert samples(lab) == sorted(chats + [(ids, ids) for ids in plain])


@pytest.mark.parametrize("in_buckets", [False, True])
def test_conversations_and_plain_text_go_into_one_mixture(lab, monkeypatch, in_buckets):
    if in_buckets:
        monkeypatch.setattr(sizes, "BUCKET_COST", 2000)
    lab.write("chats/a.jsonl", [*exchanges(30), {"messages": [user(" ".join(prose(30))), assistant("A")]}])
    lab.write("raw/de/a.jsonl", prose(200))
    components = [{"source": "chat", "weight": 1}, {"source": "web", "weight": 1}]
    lab.set(sources=[CHATS | {"name": "chat"}, TEXTS | {"name": "web"}], output={"formats": ["huggingface", "raw"]})
    counts = lab.set(mixtures={"both": {"components": components, "max_epochs": 2}}).build().mixtures["both"]
    mixed, chats, texts = samples(lab, mixture="both"), *(samples(lab, languages=[name]) for name in ("en", "de"))
    assert [one for one in mixed if one not in texts] == sorted(chats * 2) and all(a == b for a, b in texts)
    assert mixed == samples(lab, mixture="both", format="raw") and len(mixed) > 100
    trained = sum(label >= 0 for _, labels in mixed for label in labels)
    assert (counts["trained_tokens"], counts["too_long"]) == (trained, 1)


def test_appending_shares_masks_with_their_shards(lab):
    lab.write("chats/a.jsonl", exchanges(10))
    lab.set(packing={"append": True}, output={"formats": ["huggingface", "raw"]}).build()
    lab.write("chats/b.jsonl", exchanges(10, 2))
    trained = lab.build().languages["en"]["trained_tokens"]
    assert samples(lab) == samples(lab, format="raw") and len(lab.manifest()["batches"]) == 2
    assert trained == sum(label >= 0 for _, labels in samples(lab) for label in labels)


def test_too_long_decides_and_tokenizes_nothing(lab):
    long = " ".join(prose(30))
    pairs = [("Q", "A"), ("Q", long), (long, "A")]
    lab.write("chats/a.jsonl", [{"messages": [user(q), assistant(a)]} for q, a in pairs] + [{"messages": [user("Q")]}])
    result = lab.build()
    counts = result.languages["en"]
    assert [counts[name] for name in ("documents", "too_long", "truncated", "empty")] == [1, 2, 0, 1]
    assert "en: 2 conversations too long for a row of 256 tokens: 2 dropped." in " ".join(result.notes)
    result = lab.set(chat={"too_long": "truncate"}).build()
    counts = result.languages["en"]
    # What is left of the long question has nothing to learn.
    assert [counts[name] for name in ("documents", "too_long", "truncated")] == [2, 1, 1]
    assert result.work["files_tokenized"] == 0 and max(len(ids) for ids, _ in samples(lab)) == 256
    assert all(max(labels) >= 0 for _, labels in samples(lab))
    with pytest.raises(PipelineError, match=r"a.jsonl, line 2: the conversation has \S+ tokens, and a row holds 256"):
        lab.set(chat={"too_long": "fail"}).build()
    result = lab.set(packing={"sequence_length": 4096}).build()
    assert (result.languages["en"]["documents"], result.work["files_tokenized"]) == (3, 0)


def test_what_tokenizes_again(lab):
    lab.write("chats/a.jsonl", exchanges(5))
    lab.write("raw/en/a.jsonl", prose(5))
    lab.write("own.jinja", CHATML.replace("user", "human") + " ")
    lab.set(sources=[CHATS, TEXTS]).build()

    def tokenized(**settings):
        return lab.set(**settings).build().work["files_tokenized"]

    assert tokenized(chat={"date": "2030-01-02"}, tokenizer={"pad_token": "</s>"}) == 0
    assert tokenized(chat={"train_on": "all"}) == tokenized(chat={"template": "own.jinja"}) == 1
    lab.write("own.jinja", dated := "{{ strftime_now('%Y') }}" + CHATML)
    assert tokenized() == tokenized(chat={"date": "2031-01-02"}) == 1
    assert "2031<|im_start|>" in TokenDataset(lab.root / "out").decode(0)
    assert AutoTokenizer.from_pretrained(lab.current() / "tokenizer").chat_template == dated
    assert tokenized(chat={"template": None}) == 0
    assert AutoTokenizer.from_pretrained(lab.current() / "tokenizer").chat_template == CHATML


def test_a_config_that_a_program_keeps_sees_an_edited_template(lab):
    lab.write("chats/a.jsonl", exchanges(1))
    config, keys = lab.set(chat={"template": "own.jinja"}).config, set()
    for start in "ab":
        lab.write("own.jinja", start + CHATML)
        with open_graph(config, make_request(config, None, None, None, False, False, False)) as graph:
            keys.add(graph.build("tokenized_documents")["en"].known.key)
    assert len(keys) == 2


def test_a_trained_tokenizer_is_given_a_template_and_keeps_its_vocabulary_when_that_changes(training_lab):
    lab = training_lab.set(sources=[CHATS])
    lab.write("chats/a.jsonl", exchanges(80))
    with pytest.raises(PipelineError, match=r"no chat template.*`chat\.template`.*`tokenizer\.special_tokens`"):
        lab.build()
    lab.write("chat.jinja", CHATML)
    assert "no token that a model could stop at" in " ".join(lab.set(chat={"template": "chat.jinja"}).build().notes)
    lab.set(tokenizer={"special_tokens": ["<|im_start|>", "<|im_end|>"], "eos_token": "<|im_end|>"}).build()
    lab.write("chat.jinja", trl_template("smollm2"))
    assert lab.build().work["tokenizers_trained"] == 0
    assert samples(lab) == by_transformers(lab, exchanges(80), trl_template("smollm2_training"))
    assert not any("role" in token for token in lab.tokenizer().get_vocab())


def test_a_conversation_is_the_same_in_any_layout_for_splits_copies_and_duplicates(lab):
    pairs = [[turn["content"] for turn in record["messages"]] for record in exchanges(40)]
    lab.write("chats/a.jsonl", exchanges(40))
    lab.write("more/a.jsonl", [{"c": [{"from": "human", "value": q}, {"from": "gpt", "value": a}]} for q, a in pairs])
    lab.write("eval/a.csv", "prompt,completion\n" + "".join(f'"{q}","{a}"\n' for q, a in pairs[:5]))
    others = [{"path": "more", "messages_field": "c"}, {"path": "eval", "messages_field": "prompt", "split": "test"}]
    lab.set(sources=[CHATS, *({"language": "en"} | source for source in others)], packing={"deduplicate": True})
    counts = lab.build().languages["en"]
    assert [counts[name] for name in ("documents", "held_out_copies", "duplicates")] == [40, 10, 35]


def test_each_turns_sample_stays_in_its_conversations_split(lab):
    rounds = [exchanges(50, seed, 4) for seed in (0, 2, 4)]
    lab.write(
        "chats/a.jsonl",
        [{"messages": [m for one in some for m in one["messages"]]} for some in zip(*rounds, strict=True)],
    )
    lab.set(splits={"validation": 0.3}, packing={"deduplicate": True}).build()
    whole = {split: sorted(row["record"] for row in lab.table(split=split)) for split in ("train", "validation")}
    lab.set(chat={"train_on": "each"}).build()
    for split, records in whole.items():
        assert sorted(row["record"] for row in lab.table(split=split)) == sorted(records * 3)
    assert len({row["record"] for row in lab.table()[:12]}) > 6


def test_a_table_does_not_give_one_call_the_arguments_of_another(lab):
    other = {"type": "function", "function": {"name": "clock", "arguments": {"zone": "UTC"}}}
    records = [
        {"messages": [user("Q"), assistant("", tool_calls=[one])], "tools": TOOLS} for one in (call("Oslo"), other)
    ]
    lab.write("qwen.jinja", trl_template("qwen2_5"))
    lab.write("chats/a.jsonl", records)
    lab.set(chat={"template": "qwen.jinja"}, packing={"sequence_length": 2048}).build()
    expected = samples(lab)
    lab.write("table/a.parquet", b"")
    pq.write_table(pa.Table.from_pylist(records), lab.root / "table/a.parquet")
    lab.set(sources=[CHATS | {"path": "table"}]).build(allow_shrink=True)
    assert samples(lab) == expected


def test_bad_conversations_are_named_or_listed(lab):
    lab.write("gemma.jinja", trl_template("gemma3"))
    bad = [{"messages": [user("Q"), {"role": "narrator"}]}, {"messages": [user("Q"), user("Q"), assistant("A")]}]
    huge = {"messages": [user("Q " * 2_100_000), assistant("A")]}
    lab.write("chats/a.jsonl", [*exchanges(1), *bad, {"messages": []}, {"text": "Q"}, huge])
    with pytest.raises(PipelineError, match=r"a\.jsonl, line 2: turn 2 has the role 'narrator'"):
        lab.set(chat={"template": "gemma.jinja"}).build()
    counts = lab.set(on_bad_record="skip").build().languages["en"]
    assert [counts[name] for name in ("documents", "rejected", "empty")] == [1, 4, 1]
    listed = {one["line"]: one["reason"] for one in map(json.loads, (lab.current() / "rejected.jsonl").open())}
    assert "must alternate" in listed[3] and "`messages_field`" in listed[5] and "limit of 4" in listed[6]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"output": {"formats": ["raw", "megatron"]}}, "megatron cannot hold the loss mask.*huggingface, parquet, raw"),
        ({"packing": {"strategy": "concat"}}, "would cut conversations"),
        ({"packing": {"suffix": "\n"}}, "`packing.suffix` has no effect"),
        ({"chat": {"template": "absent.jinja"}}, "`chat.template` must name a Jinja file"),
        ({"sources": [CHATS | {"text_field": "body"}]}, "`text_field` has no effect"),
        ({"sources": [TEXTS], "chat": {"train_on": "last"}}, "`chat.train_on` has no effect"),
    ],
)
def test_settings_that_cannot_work_are_refused(lab, settings, message):
    lab.write("chats/a.jsonl", exchanges(1))
    with pytest.raises(PipelineError, match=message):
        lab.set(**settings).build()


@pytest.mark.parametrize("format", ["huggingface", "parquet", "raw"])
def test_show_marks_what_is_trained(lab, format):
    lab.write("chats/a.jsonl", [{"messages": [user("Q"), assistant(f"Ä{n}")]} for n in range(2)])
    lab.set(output={"formats": [format]}, packing={"sequence_length": 20, "shuffle": False}).build()
    [row] = decode_rows(lab.published, "en", "train", 1, 1)
    assert [piece.text for piece in row.pieces] == [
        "<|im_start|>user\nQ<|im_end|><|im_start|>assistant\n⟦Ä1<|im_end|>⟧"
    ]


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_filters_and_kept_fields_follow_each_sample(lab, suffix):
    chats = [[user("Q")], [user("Q"), assistant("A")] * 2, [user("Q"), assistant("B")], [user("Q"), assistant("C")]]
    file = lab.write(f"chats/a.{suffix}", records := [{"messages": one, "id": n} for n, one in enumerate(chats)])
    if suffix == "parquet":
        pq.write_table(pa.Table.from_pylist(records), file)
    lab.set(sources=[CHATS | {"where": "id != 2", "keep_fields": ["id"]}], chat={"train_on": "each"}).build()
    assert sorted((row["id"], row["record"]) for row in lab.table()) == [(1, 2), (1, 2), (3, 4)]


def test_the_ui_and_the_report_give_the_trained_share_and_the_lengths(lab):
    lab.write("chats/a.jsonl", [*exchanges(9), {"messages": [user(" ".join(prose(30))), assistant("A")]}])
    counts = lab.build().languages["en"]
    with open_graph(lab.config, make_request(lab.config, None, None, None, False, False, False)) as graph:
        shown = describe(graph.build("packed_shards")["en"], "en", graph.run.project)
    names = ("conversations", "tokens_per_conversation", "longest_conversation", "too_long", "trained_share")
    assert [shown[name] for name in names] == [counts[name] for name in names] and counts["too_long"] == 1
    page = render_report(measure_languages(lab.config))
    assert f'"Trained share">{counts["trained_share"]:.1%}<' in page and '"Too long, dropped">1<' in page

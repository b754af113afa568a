"""The lines of the trainers that need a GPU or a checkout: what they prepare, and when there are none."""

import dataclasses
import json
import os
import pickletools
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml

from tokenize_pipeline import TokenDataset
from tokenize_pipeline.cli.summaries import print_instructions
from tokenize_pipeline.formats import FORMAT_NAMES, get_formats, megatron
from tokenize_pipeline.formats.lines import all_instructions
from tokenize_pipeline.formats.published import ShardFacts, Token
from tokenize_pipeline.publishing.description import describe_data_set
from tokenize_pipeline_tests.formats.printed import GPT2, ODD_FOLDER, blocks, refusals, shell, two_languages
from tokenize_pipeline_tests.lab import Lab


@pytest.fixture
def closing(capsys):
    def build_and_print(lab, **request):
        print_instructions(lab.config, lab.build(**request).published)
        return capsys.readouterr().out

    return build_and_print


@pytest.fixture
def project(lab):
    output = {"formats": list(FORMAT_NAMES), "path": ODD_FOLDER, "shard_size": "1kB"}
    return two_languages(lab).set(output=output, packing={"sequence_length": 32}, splits={"validation": 0.3})


@pytest.fixture(scope="module")
def gpt2(tmp_path_factory):
    """The description of a real output, for cases that differ from it only in a size."""
    lab = two_languages(Lab(tmp_path_factory.mktemp("gpt2")))
    lab.set(tokenizer=GPT2, output={"formats": ["llmc", "raw"]}, packing={"sequence_length": 32}, splits={"val": 0.3})
    return lab.build().published[0]


def stream(lab, split):
    return [token for item in TokenDataset(lab.root / ODD_FOLDER, split, format="raw") for token in item["input_ids"]]


def prepare(lines, folder):
    """Runs all but the last line, which starts the trainer, and returns that one's words."""
    *preparing, command = lines.splitlines()
    shell("\n".join(preparing), folder, env={"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"})
    return shlex.split(command)


def of(trainer, data):
    return next(found for found in all_instructions(data) if found.trainer == trainer)


def with_shards_of(tokens, data):
    def resized(split):
        shards = {name: (ShardFacts(shard.file, 1, tokens),) for name, [shard] in split.shards.items()}
        return dataclasses.replace(split, shards=shards)

    languages = [
        dataclasses.replace(one, splits={name: resized(split) for name, split in one.splits.items()})
        for one in data.languages
    ]
    return dataclasses.replace(data, languages=tuple(languages))


def test_each_format_is_named_as_its_module():
    assert tuple(format.name for format in get_formats()) == FORMAT_NAMES


def test_a_run_with_nothing_to_do_prints_every_format_s_lines_without_heavy_imports(project):
    project.build()
    command = [sys.executable, "-X", "importtime", "-m", "tokenize_pipeline", "run"]
    done = subprocess.run(command, cwd=project.root, capture_output=True, text=True, check=True)
    assert "Nothing changed." in done.stdout and len(blocks(done.stdout)) == 8
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "orjson" in imported and not imported & {"numpy", "pyarrow", "tokenizers", "isal", "dagster"}


def test_nanogpt_gets_both_splits_and_the_size_of_the_vocabulary(project, closing, tmp_path):
    *_, dataset, block_size = prepare(blocks(closing(project))["nanoGPT", "raw"], tmp_path)
    folder = tmp_path / "data" / dataset.removeprefix("--dataset=")
    assert block_size == "--block_size=32"
    for file, split in {"train.bin": "train", "val.bin": "validation"}.items():
        assert np.fromfile(folder / file, "<u2").tolist() == stream(project, split)
    values = [value for _, value, _ in pickletools.genops((folder / "meta.pkl").read_bytes())]
    assert "vocab_size" in values and 900 in values


def test_llmc_starts_from_scratch_on_every_shard_and_validates_on_ours(project, closing, tmp_path):
    _, *words = prepare(blocks(closing(project))["llm.c", "llmc"], tmp_path)
    flags = dict(zip(words[::2], words[1::2], strict=True))
    assert (flags["-e"], flags["-t"], flags["-s"]) == ("gpt2:d12", "32", "0")
    for flag, split in {"-i": "train", "-j": "validation"}.items():
        shards = [np.fromfile(file, "<u2", offset=1024) for file in tmp_path.glob(flags[flag])]
        assert sorted(np.concatenate(shards)) == sorted(stream(project, split))
        assert min(map(len, shards)) > int(flags["-b"]) * 32


def test_nanotron_gets_the_name_in_its_metadata_and_weights_by_tokens(project, closing):
    config = yaml.safe_load(blocks(closing(project))["nanotron", "nanotron"])
    dataset = config["data_stages"][0]["data"]["dataset"]
    assert len(dataset["dataset_folder"]) == 2 and sum(dataset["dataset_weights"]) == len(stream(project, "train"))
    files = [file for folder in dataset["dataset_folder"] for file in Path(folder).glob("*.metadata")]
    assert {file.read_text().partition("|")[0] for file in files} == {config["tokenizer"]["tokenizer_name_or_path"]}
    assert (config["model"]["model_config"]["vocab_size"], config["tokens"]["sequence_length"]) == (900, 32)


def test_fairseq_would_binarize_exactly_the_documents(project, closing, tmp_path):
    *joining, preprocess, training = blocks(closing(project))["fairseq", "fairseq"].splitlines()
    words = prepare("\n".join([*joining, preprocess]), tmp_path)
    listed = [line.split()[0] for line in Path(words[words.index("--srcdict") + 1]).read_text().splitlines()]
    ids = {token: number for number, token in enumerate(["<s>", "<pad>", "</s>", "<unk>", *listed])}
    for flag, split in {"--trainpref": "train", "--validpref": "validation"}.items():
        lines = (tmp_path / words[words.index(flag) + 1]).read_text().splitlines()
        assert [ids[token] for line in lines for token in [*line.split(), "</s>"]] == stream(project, split)
    assert "--tokens-per-sample 32 " in training and "--sample-break-mode none" in training


def test_without_validation_a_trainer_skips_it_or_gets_no_lines(project, closing):
    project.settings.pop("splits")
    printed = closing(project)
    found, refused = blocks(printed), refusals(printed)
    assert "--eval-iters 0" in found["Megatron", "megatron"] and "--disable-validation" in found["fairseq", "fairseq"]
    assert "val.bin" in refused["nanoGPT"] and "its own sample text" in refused["llm.c"]
    assert "environment variable" in refused.pop("datasets")
    assert set(refused) == {"nanoGPT", "llm.c", "modded-nanogpt"} and not set(refused) & {name for name, _ in found}


def test_a_run_of_one_language_prints_lines_for_all_that_are_built(project, closing):
    printed = closing(project, languages=("en",))
    assert "To train on en with" in printed and "all languages" not in printed
    assert "--train-data-path" in blocks(printed)["Megatron", "megatron"]
    for trainer, lines in blocks(closing(project, languages=("ru",))).items():
        is_whole = trainer[0] == "Megatron" or ("snapshot=" in lines and "languages=" not in lines)
        assert is_whole or ("/en/v-" in lines and "/ru/v-" in lines)


def test_languages_with_their_own_vocabularies_get_their_own_lines(training_lab, closing):
    printed = closing(two_languages(training_lab).set(tokenizer={"train": {"vocab_size": 300, "per_language": True}}))
    assert "languages=['en']" in printed and "languages=['ru']" in printed and "all languages" not in printed


def test_the_lines_and_the_blend_take_a_relative_root(project):
    project.build()
    [data] = describe_data_set(project.published, root=".")
    lines = "\n".join(line for found in all_instructions(data) for line in found.lines)
    assert str(project.root) not in lines and "'./en/v-" in lines and "tokenizer: null" in lines
    assert all((project.root / ODD_FOLDER / f"{one}.idx").exists() for one in json.loads(megatron.blend(data))["valid"])


def test_modded_nanogpt_finds_the_shards_under_its_own_names(gpt2, tmp_path):
    assert [reason[:18] for reason in of("modded-nanogpt", gpt2).why_not] == ["it needs more than"]
    one_shard = dataclasses.replace(with_shards_of(11_000_000, gpt2), languages=gpt2.languages[:1])
    assert "two training shards" in of("modded-nanogpt", one_shard).why_not[0]
    setting, *_ = prepare("\n".join(of("modded-nanogpt", with_shards_of(6_000_000, gpt2)).lines), tmp_path)
    folder = tmp_path / setting.removeprefix("DATA_PATH=") / "data/fineweb10B"
    for pattern in ("fineweb_train_*.bin", "fineweb_val_*.bin"):
        assert [np.fromfile(file, "<u2")[-1] for file in folder.glob(pattern)] == [50256, 50256]


def test_llmc_gets_no_lines_for_shards_that_it_cannot_read(gpt2):
    assert "above 2 GB" in of("llm.c", with_shards_of(1_100_000_000, gpt2)).why_not[0]
    assert "more than 32 tokens" in of("llm.c", with_shards_of(32, gpt2)).why_not[0]


def test_wide_ids_go_only_to_the_model_that_they_belong_to(gpt2):
    def with_tokenizer(**facts):
        return dataclasses.replace(gpt2, tokenizer=dataclasses.replace(gpt2.tokenizer, id_type="uint32", **facts))

    other = with_tokenizer(vocab_size=70_000)
    assert of("llm.c", other).why_not == ["its model has 50,257 tokens, and this vocabulary has 70,000"]
    assert of("nanoGPT", other).why_not == ["it reads only 2-byte ids"]
    command = of("llm.c", with_tokenizer(vocab_size=128256, bos=Token(128000, "<|begin_of_text|>"))).lines[-1]
    assert "train_llama3.py" in command and "--overfit_single_batch 0" in command and "--input_val_bin" in command


def test_a_trainer_that_would_misread_the_padding_or_the_ids_gets_no_lines(project):
    [data] = project.set(packing={"remainder": "pad"}).build().published
    assert "append EOS to our padding" in of("fairseq", data).why_not[0]
    odd = dataclasses.replace(data, tokenizer=dataclasses.replace(data.tokenizer, has_gaps=True, eos=None, pad=None))
    assert "have gaps" in of("Megatron", odd).why_not[0] and "pad token" in of("TRL", odd).why_not[0]
    gaps, eos = of("nanotron", odd).why_not
    assert "have gaps" in gaps and "set `tokenizer.eos_token` to '</s>'" in eos


def test_plain_documents_end_with_the_end_of_text_and_not_of_a_turn(lab, closing):
    lab.write("raw/en/a.jsonl", ["one", "two"])
    printed = closing(lab.set(tokenizer={"load": "HuggingFaceTB/SmolLM2-135M-Instruct"}))
    assert "no BOS and the EOS '<|endoftext|>' (id 0). The tokenizer's own EOS, '<|im_end|>', ends a chat" in printed
    assert [ids[-1] for ids in lab.documents()] == [0, 0] and "eos_token_id=0," in printed
    assert TokenDataset(lab.root / "out").tokenizer.eos_token == "<|im_end|>"
    printed = closing(lab.set(tokenizer={"eos_token": "<|im_end|>"}, packing={"add_bos": True}))
    assert "the BOS '<|im_start|>' (id 1) and the EOS '<|im_end|>' (id 2).\n" in printed
    assert [ids[-1] for ids in lab.documents()] == [2, 2]

"""The lines that a user pastes into each trainer. Paths name a version, since trainers cache by path."""

import shlex

import orjson

from tokenize_pipeline.names import TRAIN, VALIDATION_NAMES
from tokenize_pipeline.store.manifests import Manifest


def usage_lines(format: str, manifest: Manifest, folder: str, blend: str | None, tokenizer: str) -> list[str]:
    """For the version in `folder`. Empty if it has no training rows."""
    shards = manifest["splits"].get(TRAIN, {}).get("formats", {}).get(format)
    if not shards:
        return []
    data, quote = f"{folder}/{TRAIN}/{format}", shlex.quote
    held_out = next((f"{folder}/{name}/{format}" for name in VALIDATION_NAMES if name in manifest["splits"]), None)
    length, id_type = manifest["settings"]["packed_shards"]["packing"]["sequence_length"], manifest["id_type"]
    match format:
        case "huggingface" | "parquet":
            opening = f"load_from_disk({data!r})"
            if format == "parquet":
                opening = f"load_dataset('parquet', data_dir={data!r}, split='train')"
            return [
                "import datasets, transformers",
                f"rows = datasets.{opening}",
                f"tokenizer = transformers.AutoTokenizer.from_pretrained({folder + '/tokenizer'!r})",
            ]
        case "megatron":
            paths = " ".join(quote(f"{data}/{shard['file'].removesuffix('.bin')}") for shard in shards)
            return [
                f"--per-split-data-args-path {quote(blend)}" if blend else f"--data-path {paths} --split 100,0,0",
                f"--tokenizer-type HuggingFaceTokenizer --tokenizer-model {quote(tokenizer)} --seq-length {length}",
            ]
        case "nanotron":
            return [f"dataset_folder: [{_yaml(data)}]", f"tokenizer_name_or_path: {_yaml(tokenizer)}"]
        case "llmc":
            flags = ("-i", "-j") if id_type == "uint16" else ("--input_bin", "--input_val_bin")
            places = [
                f"{flag} {quote(path + '/*.bin')}" for flag, path in zip(flags, (data, held_out), strict=True) if path
            ]
            return [" ".join(["./train_gpt2cu" if id_type == "uint16" else "python train_llama3.py", *places])]
        case "raw":
            lines = [f"paths=[{data + '/*.npy'!r}], expand_glob=True, dtype={id_type!r}  # OLMo-core"]
            files = {"train.bin": data, "val.bin": held_out} if id_type == "uint16" else {}
            return lines + [f"cat {quote(path)}/*.npy > {name}  # nanoGPT" for name, path in files.items() if path]
        case _:
            texts = {"train": data, "valid": held_out}
            joining = [f"cat {quote(path)}/shard_*.txt > {name}.txt" for name, path in texts.items() if path]
            prefixes = " ".join(f"--{name}pref {name}.txt" for name, path in texts.items() if path)
            return [*joining, f"fairseq-preprocess --only-source --srcdict {quote(data + '/dict.txt')} {prefixes}"]


def _yaml(text: str) -> str:
    return orjson.dumps(text).decode()

"""Corpora as they are really laid out, with the documents of each language and split. All text is invented."""

import gzip
import json

import pyarrow as pa
import pyarrow.parquet as pq

from tokenize_pipeline.corpus.streams import zstd
from tokenize_pipeline_tests.corpus.test_readers import as_tar, as_wet, as_zip, written
from tokenize_pipeline_tests.lab import jsonl

EN = ["The mill wheel turns all winter.", "Geese crossed the yard in a line.", "Her lamp was still burning at four."]
DE = ["Der Zug hält heute nicht in Ulm.", "Im Keller stehen noch zwei Kisten."]
HELD = ["This line is kept for measuring."]
TEST = ["And this one for the very end."]
CODE = ["def turn(wheel):\n    return wheel + 1\n", "package main\n\nfunc main() {\n}\n"]
HASH = "9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08"
URL = "https://example.org/a/rather/long/path/that/is/longer/than/any/of/the/texts/index.html"


def parquet(records):
    rows = [{"text": record} if isinstance(record, str) else record for record in records]
    return written(lambda buffer: pq.write_table(pa.Table.from_pylist(rows), buffer))


def gz(records):
    return gzip.compress(jsonl(records))


def zst(records):
    return zstd.compress(jsonl(records))


def having(texts, field="text", **others):
    return [{**others, field: text} for text in texts]


def card(*configs):
    return f"---\nlicense: mit\nconfigs: {json.dumps(configs)}\n---\n# A card\n".encode()


def config(name, **paths):
    return {"config_name": name, "data_files": [{"split": split, "path": path} for split, path in paths.items()]}


def _red_pajama(language, texts):
    shard = f"2023-06/0000/{language}_head"
    about = {"url": URL, "title": "A page about many things", "digest": "sha1:" + HASH[:32], "language": language}
    signals = {"id": f"{shard}.json.gz/0", "metadata": {"url": URL}, "quality_signals": {"words": [[0, 30, 6.0]]}}
    return {
        f"documents/{shard}.json.gz": gz(having(texts, "raw_content", **about)),
        f"quality_signals/{shard}.signals.json.gz": gz([signals]),
        f"duplicates/{shard}.duplicates.parquet": parquet([{"shard_id": shard, "digest": "sha1:" + HASH[:32]}]),
        f"minhash/{shard}.minhash.parquet": parquet([{"id": shard, "signature_sim0.8": [b"\0\xfe\1"]}]),
        f"listings/{language}-2023-06-head_middle.txt": f"{shard}\n2023-06/0000/{language}_middle\n".encode(),
    }


def _oscar(language, texts):
    about = {"warc_headers": {"warc-target-uri": URL}, "metadata": {"identification": {"label": language, "prob": 1}}}
    return {
        f"{language}_meta/{language}_meta_part_1.jsonl.zst": zst(having(texts, "content", **about)),
        f"{language}_meta/checksum.sha256": f"{HASH}  {language}_meta_part_1.jsonl.zst\n".encode(),
    }


def _wikipedia(texts):
    return parquet(having(texts, id="12", url=URL, title="List of mills by the height of their wheels"))


def _stack(text, language):
    return parquet(having([text], "content", hexsha=HASH[:40], lang=language, max_stars_repo_licenses=["MIT"]))


THREE_SPLITS = {"default/train": EN, "default/validation": HELD, "default/test": TEST}
WELL_KNOWN = {
    "RedPajama-V2": (_red_pajama("en", EN) | _red_pajama("de", DE), {"en/train": EN, "de/train": DE}),
    "OSCAR": (_oscar("en", EN) | _oscar("de", DE), {"en/train": EN, "de/train": DE}),
    "The Pile": (
        {
            "train/00.jsonl.zst": zst(having(EN[:2], meta={"pile_set_name": "Pile-CC"})),
            "train/01.jsonl.zst": zst(having(EN[2:], meta={"pile_set_name": "Github"})),
            "val.jsonl.zst": zst(HELD),
            "test.jsonl.zst": zst(TEST),
            "SHA256SUMS.txt": f"{HASH}  ./val.jsonl.zst\n".encode(),
        },
        {"default/train": EN, "default/val": HELD, "default/test": TEST},
    ),
    "WikiText": (
        {
            "wikitext-2-raw-v1.zip": as_zip(
                {
                    f"wikitext-2-raw/wiki.{split}.raw": texts[0].encode()
                    for split, texts in {"test": TEST, "valid": HELD, "train": EN}.items()
                }
            )
        },
        {"default/train": EN[:1], "default/valid": HELD, "default/test": TEST},
    ),
    "Wikipedia": (
        {
            "README.md": card(
                *(config(f"20231101.{n}", train=f"20231101.{n}/train-*") for n in ("en", "de", "simple"))
            ),
            "20231101.en/train-00000-of-00001.parquet": _wikipedia(EN[:2]),
            "20231101.de/train-00000-of-00001.parquet": _wikipedia(DE),
            "20231101.simple/train-00000-of-00001.parquet": _wikipedia(EN[2:]),
        },
        {"en/train": EN[:2], "de/train": DE, "default/train": EN[2:]},
    ),
    "The Stack": (
        {
            "data/python/train-00000-of-00206.parquet": _stack(CODE[0], "Python"),
            "data/go/train-00000-of-00115.parquet": _stack(CODE[1], "Go"),
            "licenses.json": json.dumps(["MIT", "Apache-2.0", "BSD-3-Clause"]).encode(),
            "programming-languages.json": json.dumps({"Python": [".py", ".pyi"], "Go": [".go"]}).encode(),
        },
        {"default/train": CODE},
    ),
    "PG-19": (
        {f"train/{n}.txt": text.encode() for n, text in enumerate(EN, 10)}
        | {
            "validation/20.txt": HELD[0].encode(),
            "test/30.txt": TEST[0].encode(),
            "metadata.csv": f"10,The Mill on the Hill,1901,{URL}\n11,Geese and How to Keep Them,1899,{URL}\n",
            "data/train_files.txt": b"train/10.txt\ntrain/11.txt\ntrain/12.txt\n",
        },
        THREE_SPLITS,
    ),
    "SlimPajama": (
        {
            "train/chunk1/example_train_0.jsonl.zst": zst(having(EN[:2], meta={"redpajama_set_name": "RedPajamaC4"})),
            "train/chunk2/example_train_0.jsonl.zst": zst(EN[2:]),
            "validation/chunk1/example_holdout_0.jsonl.zst": zst(HELD),
            "test/chunk1/example_holdout_0.jsonl.zst": zst(TEST),
        },
        THREE_SPLITS,
    ),
    "mC4": (
        {
            "multilingual/c4-en.tfrecord-00000-of-11264.json.gz": gz(having(EN, url=URL)),
            "multilingual/c4-en-validation.tfrecord-00000-of-00128.json.gz": gz(HELD),
            "multilingual/c4-de.tfrecord-00000-of-02048.json.gz": gz(DE[:1]),
            "multilingual/c4-de-validation.tfrecord-00000-of-00016.json.gz": gz(DE[1:]),
            "multilingual/c4-zh-Latn.tfrecord-00000-of-00008.json.gz": gz(TEST),
        },
        {"en/train": EN, "en/validation": HELD, "de/train": DE[:1], "de/validation": DE[1:], "zh-Latn/train": TEST},
    ),
    "FineWeb-2": (
        {
            "data/deu_Latn/train/000_00000.parquet": parquet(having(DE[:1], language="deu", url=URL)),
            "data/deu_Latn/test/000_00000.parquet": parquet(having(DE[1:], language="deu", url=URL)),
            "data/deu_Latn_removed/train/000_00000.parquet": parquet(having(TEST, language="deu", url=URL)),
            "data/sco_Latn/train/000_00000.parquet": parquet(having(EN, language="sco", url=URL)),
        },
        {"deu_Latn/train": DE[:1], "deu_Latn/test": DE[1:], "sco_Latn/train": EN},
    ),
}


def _indented(value):
    return json.dumps(value, indent=2).encode()


STORIES = [f"{text}\nThen it snowed." for text in EN]
TRAIN = {"default/train": EN}
TWO_SPLITS = {"default/train": EN, "default/validation": HELD}
POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{HASH}\nsize 73400320\n".encode()
SPARK = {"_SUCCESS": b"", ".part-00000.json.crc": b"\0", "_temporary/0/part-00001.json": jsonl(TEST)}
MANY_LANGUAGES = ["aaz", "bjn", "cs", "da", "de", "en", "fi", "it", "ml", "nl", "no", "pl", "pt", "sv", "zza"]
KINDS = {
    "attributes beside documents": (
        {
            "documents/0.jsonl": jsonl(EN),
            "attributes/tags/0.jsonl": jsonl([{"id": "1", "attributes": {"a": [[0, 9]]}}]),
        },
        TRAIN,
    ),
    "a snapshot of the Hub": (
        {
            "data/train-00000-of-00001.parquet": parquet(EN),
            "data/validation-00000-of-00001.parquet": parquet(HELD),
            "README.md": b"# A card\n",
            "LICENSE.txt": b"Anyone may use this as they like.\n",
            "dataset_infos.json": _indented({"default": {"description": "A few made-up sentences."}}),
            "load.py": CODE[0],
        },
        TWO_SPLITS,
    ),
    "a snapshot with a sample of itself": (
        {
            "README.md": card(config("default", train="data/*/*"), config("sample", train="sample/*")),
            "data/CC-MAIN-2024-10/0.parquet": parquet(EN),
            "sample/0.parquet": parquet(EN[1:]),
        },
        TRAIN,
    ),
    "the split inside the name": (
        {"en/c4-train.00000-of-01024.json.gz": gz(EN), "en/c4-validation.00000-of-00008.json.gz": gz(HELD)},
        {"en/train": EN, "en/validation": HELD},
    ),
    "only the held-out file is named": ({"a.jsonl": jsonl(EN), "more/held_out.jsonl": jsonl(HELD)}, TWO_SPLITS),
    "split and language in one name": (
        {"train.en.txt": EN[0], "train.de.txt": DE[0], "dev.en.txt": HELD[0], "dev.de.txt": DE[1]},
        {"en/train": EN[:1], "de/train": DE[:1], "en/dev": HELD, "de/dev": DE[1:]},
    ),
    "two sources": (
        {
            "web/CC-MAIN-2024-10/0.parquet": parquet(having(EN, id="a", language="en")),
            "web/CC-MAIN-2024-18/0.parquet": parquet(having(DE, id="c", language="de")),
            "code/python/0.jsonl": jsonl(having(CODE, "content", path="wheel.py", language="Python")),
        },
        {"en/train": EN, "de/train": DE, "default/train": CODE},
    ),
    "folders that are no languages": (
        {"ml/a.txt": EN[0], "web/a.txt": EN[1], "my_data/no_exit.txt": EN[2], "my_data/it_rains.txt": HELD[0]},
        {"default/train": EN + HELD},
    ),
    "a language beside another folder": (
        {"en/a.jsonl": jsonl(EN), "code/a.jsonl": jsonl(CODE)},
        {"en/train": EN, "default/train": CODE},
    ),
    "files named for languages": (
        {"v1/no.json.gz": gz(having(EN, "body", url=URL)), "v1/pt-BR.json.gz": gz(having(DE, "body", url=URL))},
        {"no/train": EN, "pt-BR/train": DE},
    ),
    "partitions of Spark": (
        SPARK
        | {"lang=en/part-00000.json": jsonl(EN), "lang=de/part-00000.json": jsonl(DE), "lang=de/part-00001.json": b""},
        {"en/train": EN, "de/train": DE},
    ),
    "Spark's text with no suffix": ({"_SUCCESS": b"", "part-00000": jsonl(EN), "part-00001": b""}, TRAIN),
    "the leftovers of a job": (
        {
            "output/00000.jsonl.gz": gz(EN),
            "output/00001.jsonl.gz.tmp": gz(TEST),
            "removed/too_short/00000.jsonl.gz": gz(TEST),
            "logs/executor.json": _indented({"pipeline": "Reads the crawl and then filters it"}),
            "logs/stats/00000.json": _indented([{"name": "The reader of the crawl", "total": 3}]),
            "slurm-17.out": b"The job has started on the node.\n",
            "urls.txt": f"{URL}\n{URL}\n",
            "files.md5": f"{HASH[:32]}  output/00000.jsonl.gz\n",
        },
        TRAIN,
    ),
    "metadata beside texts": (
        {f"texts/{n}.txt": text for n, text in enumerate(EN)}
        | {"books.csv": f"file,title,author,link\n0.txt,The Mill on the Hill,Anne of the Mill,{URL}\n"},
        TRAIN,
    ),
    "the same data in two formats": ({"csv/all.csv": "text\n" + "\n".join(EN), "all.parquet": parquet(EN)}, TRAIN),
    "a long id beside a short text": (
        {"a.jsonl": jsonl(having(EN, "line", url=URL, sha=HASH, blob="QUJD" * 99))},
        TRAIN,
    ),
    "text with no spaces": (
        {"a.csv": f"id,正文\n{HASH},水车整个冬天都在转。\n"},
        {"default/train": ["水车整个冬天都在转。"]},
    ),
    "a nested field": ({"a.parquet": parquet([{"doc": {"url": URL, "body": text}} for text in EN])}, TRAIN),
    "two formats with two fields": (
        {"a.csv": f"Export\nid;Content\n1;{EN[0]}\n2;{EN[1]}\n", "b.json": _indented(having(EN[2:], "body", id="n1"))},
        TRAIN,
    ),
    "one column": (
        {"a.csv": 'sentence\n"One, two, and so on"\nThree\n'},
        {"default/train": ["One, two, and so on", "Three"]},
    ),
    "records inside an object": ({"a.json": json.dumps({"type": "text_only", "instances": having(EN)})}, TRAIN),
    "splits inside an object": ({"a.json": _indented({"train": having(EN), "validation": having(HELD)})}, TWO_SPLITS),
    "columns inside an object": ({"a.json": json.dumps({"id": [1, 2, 3], "text": EN})}, TRAIN),
    "one object for each file": (
        {f"{n}.json": _indented({"id": n, "tags": ["a"], "text": text}) for n, text in enumerate(EN)}
        | {"summary.json": _indented({"remark": "Three pages were fetched on Monday."})},
        TRAIN,
    ),
    "a marker between stories": (
        {"stories.txt": "".join(f"{story}\n<|endoftext|>\n" for story in STORIES)},
        {"default/train": STORIES},
    ),
    "JSON Lines with no suffix in an archive": ({"wiki.tgz": as_tar({"AA/wiki_00": jsonl(EN)}, "w:gz")}, TRAIN),
    "an archive with side files": (
        {
            "a.tar": as_tar(
                {"./README.txt": b"Read this before all else.", "./logo.png": b"\x89PNG\0", "./urls.txt": URL.encode()}
                | {"./train.jsonl": jsonl(having(EN, "body")), "./validation.jsonl": jsonl(having(HELD, "body"))}
            )
        },
        TWO_SPLITS,
    ),
    "archives in an archive": (
        {
            "web.tar": as_tar(
                {"urlsf_subset00-1_data.xz": as_tar({f"{n}.txt": t.encode() for n, t in enumerate(EN)}, "w:xz")}
            )
        },
        TRAIN,
    ),
    "Common Crawl's WET": (
        {"00000.warc.wet.gz": gzip.compress(as_wet(EN)), "wet.paths.gz": gzip.compress(b"a/b.wet.gz")},
        TRAIN,
    ),
    "Markdown": ({"a.md": EN[0], "b/c.md": EN[1], "b/d.md": EN[2], "README.md": HELD[0], "b/e.png": b"\0"}, TRAIN),
    "a marker and CR line ends": ({"a.txt": "\r</s>\r".join(EN)}, TRAIN),
    "an array called JSON Lines": ({"a.jsonl": _indented(having(EN))}, TRAIN),
    "rare languages among many": (
        {f"{name}/{name}_clean_0.jsonl": jsonl([f"Some text in {name}."]) for name in MANY_LANGUAGES},
        {f"{name}/train": [f"Some text in {name}."] for name in MANY_LANGUAGES},
    ),
    "rare languages among few": (
        {f"{name}/a.jsonl": jsonl([f"Some text in {name}."]) for name in ("ace", "bjn", "en")},
        {f"{name}/train": [f"Some text in {name}."] for name in ("ace", "bjn", "en")},
    ),
    "notes beside records": (
        {"a.jsonl": jsonl(EN), "list.txt": "a.jsonl\n"}
        | dict.fromkeys(("ATTRIBUTION.txt", "DATA_LICENSE.txt", "dataset_card.txt"), "Made by the mill's owners."),
        TRAIN,
    ),
    "source code": (
        {"a.py": CODE[0], "b/c.go": CODE[1], "requirements.txt": "numpy\n", "package.json": '{"name": "x"}'},
        {"default/train": CODE},
    ),
    "Windows' Unicode": ({"a.txt": EN[0].encode("utf-16")}, {"default/train": EN[:1]}),
    "names that look like globs": (
        {
            "a[1]/x*.jsonl": jsonl(EN[:1]),
            "a[1]/{y}.jsonl": jsonl(having(EN[1:], "body")),
            "b\n#/z.jsonl": jsonl([{"n": 1}]),
        },
        TRAIN,
    ),
}
REFUSED = {
    "ids and no text": ({"a.parquet": parquet([{"blob_id": HASH, "length": 10}])}, "'blob_id', 'length'"),
    "URLs under the name text": ({"a.jsonl": jsonl([URL, URL])}, "no prose or code"),
    "a list of URLs": ({"a.txt": f"{URL}\n{URL}\n"}, "ids, URLs"),
    "a pointer": ({"a.txt": EN[0], "b.txt": POINTER}, r"b\.txt: it is a Git LFS pointer.*git lfs pull"),
    "a pointer in an archive": ({"a.zip": as_zip({"b.parquet": POINTER})}, r"a\.zip: member 'b\.parquet'.*LFS"),
    "two fields of text": ({"a.jsonl": jsonl([{"question": EN[0], "answer": EN[1]}])}, "'question', 'answer' all hold"),
    "conversations": ({"a.jsonl": jsonl([{"messages": [{"role": "user", "content": EN[0]}]}])}, "'messages'"),
    "paragraphs or documents": ({"a.json": json.dumps({"id": 1, "text": EN})}, "or the paragraphs of one"),
    "markers inside lines": ({"a.txt": "<|endoftext|>".join(EN)}, "a line of its own"),
    "no header": ({"a.csv": f"3,{EN[0]}\n4,{EN[1]}\n"}, "first row looks like data"),
    "tokens and times": (
        {
            "a.jsonl": jsonl(
                [{"tokens": EN[0].split(), "seen": "Mon, 4 Jan 2027 at noon", "by": "Mozilla/5.0 (like so)"}]
            )
        },
        "no prose or code",
    ),
    "markup": ({"AA/wiki_00": f'<doc id="1">\n{EN[0]}\n</doc>\n'}, "markup"),
    "a damaged file": ({"a.jsonl": jsonl(EN), "b.parquet": parquet(EN)[:-9]}, r"b\.parquet: it is damaged"),
    "a Delta table": ({"_delta_log/0.json": b"{}", "part-0.parquet": parquet(EN)}, "Delta"),
}

import pytest

from tokenize_pipeline import PipelineError, load_config

BASE = "sources:\n  - path: raw\n"


def load(tmp_path, text, *overrides):
    (tmp_path / "pipeline.yaml").write_bytes(text.encode() if isinstance(text, str) else text)
    return load_config(tmp_path / "pipeline.yaml", overrides)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BASE + "packing: {sequence_lenght: 5}", "packing.sequence_lenght: unknown .* `packing.sequence_length`"),
        (BASE + "vocab_size: 5", "Did you mean `tokenizer.train.vocab_size`"),
        (BASE + "    txt_field: a", r"sources\[0\].txt_field: unknown .* `sources.text_field`"),
        (BASE + "packing: {stride: 5}", "`stride` has no effect unless"),
        (BASE + "packing: {strategy: chunk, stride: 5000}", "would skip tokens"),
        (BASE + "packing: {shuffle: false, seed: 1}", "`seed` has no effect"),
        (BASE + "packing: {strategy: sentences}", "needs `segments: line`"),
        (BASE + "packing: {strategy: best_fit}\noutput: {formats: [raw]}", "no effect on stream formats"),
        (BASE + "packing: {sequence_length: 2.000}", "whole number"),
        (BASE + "packing: {strategy: bestfit}", "'best_fit'.* not 'bestfit'"),
        (BASE + "tokenizer: {load: x, train: {}}", "not both"),
        (BASE + "tokenizer: {load: x}\nsample: {rate: 0.5}", "`sample` has no effect"),
        (BASE + "tokenizer: {train: {vocab_size: 32k}}", "whole number"),
        (BASE + "splits: {validation: 0.6, test: 0.5}", "less than 1"),
        (BASE + "languages: [../up]", "cannot name a language"),
        (BASE + "    language_field: lang", "needs the list `languages`"),
        (BASE + "    encoding: klingon", "no text encoding"),
        (BASE + "output: {shard_size: big}", "bytes with a unit"),
        (BASE + "packing: {}\npacking: {}", "line 4: `packing` is set twice"),
        ("sources:\n  - path: {language}/a\n", "line 2: .* put quotes around"),
        ("packing: {}", "sources: This setting is required"),
        (BASE + "    text_field:\xa0body\ncache: c", "line 3: .* no-break space"),
        (BASE + "cache:\xa0c", "line 3: .* no-break space"),
        (BASE + "cache\xa0: c", "line 3: .* no-break space"),
        (BASE + "packing:\n\xa0\xa0seed: 1", "line 4: .* no-break space"),
        (BASE + "packing:\xa0\n  seed: 1", "line 3: .* no-break space"),
        (BASE + "    exclude: [a,\xa0b]", "line 3: .* no-break space"),
        (BASE + "cache: c\u3000# here", "line 3: .* ideographic space"),
        ("", "holds no settings"),
        (BASE.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, message):
    with pytest.raises(PipelineError, match=message):
        load(tmp_path, text)


def test_yaml_s_traps_are_disarmed(tmp_path):
    text = "\ufeff" + BASE + "languages: [no, on, 007]\npacking:\n  shuffle: no\noutput:\nsplits: {test: 1e-2}\n"
    config = load(tmp_path, text.replace("\n", "\r\n"))
    assert config.languages == ("007", "no", "on")
    assert (config.packing.shuffle, config.output.path, config.splits) == (False, "out", {"test": 0.01})


def test_a_no_break_space_stays_inside_a_value_or_in_quotes(tmp_path):
    config = load(tmp_path, BASE + 'cache: a\xa0b  # note:\xa0x\npacking: {suffix: ":\xa0"}')
    assert (config.cache, config.packing.suffix) == ("a\xa0b", ":\xa0")


def test_overrides(tmp_path):
    config = load(tmp_path, BASE, "sources.0.text_field=body", "output.formats=[raw, llmc]", "output.shard_size=1GB")
    assert (config.sources[0].text_field, config.output.formats) == ("body", ("llmc", "raw"))
    assert config.output.shard_size == "1000000000B"
    with pytest.raises(PipelineError, match="no such place"):
        load(tmp_path, BASE, "sources.3.path=x")


@pytest.mark.parametrize("text", ["storage_options: {s3: hunter2}", "storage_options:\n  s3: {secret: hunter2: x}"])
def test_an_error_never_quotes_a_credential(tmp_path, text):
    with pytest.raises(PipelineError) as error:
        load(tmp_path, BASE + text)
    assert "hunter2" not in str(error.value)


def test_where_the_config_is_looked_for(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").mkdir()
    for name in ("data/pipeline.yaml", "pipeline.yaml", "named.yaml"):
        (tmp_path / name).write_text(BASE)
        if name == "named.yaml":
            monkeypatch.setenv("TOKENIZE_PIPELINE_CONFIG", name)
        assert load_config().origin.file == tmp_path / name

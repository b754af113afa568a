import shutil

import numpy as np
import pytest
from tokenizers import Tokenizer

from tokenize_pipeline import PipelineError
from tokenize_pipeline.commands.report import held_out
from tokenize_pipeline.commands.report.page import costs_against_cheapest, render_report
from tokenize_pipeline.commands.report.sections import measure_languages
from tokenize_pipeline.tokenizer import train
from tokenize_pipeline.tokenizer.quality import count_words
from tokenize_pipeline_tests.lab import SAMPLE, prose
from tokenize_pipeline_tests.orchestration.servers import browser_page


def measured_text(lab):
    return measure_languages(lab.config)[0].text


def test_all_tokenizers_are_measured_on_the_same_held_out_text(training_lab, tiny_tokenizer):
    lab = training_lab
    lab.write("raw/en/a.jsonl", prose(200))
    lab.set(splits={"validation": 0.2}).build()
    [section] = measure_languages(lab.config, [], [str(tiny_tokenizer)])
    texts = lab.texts(split="validation")
    assert sorted(section.text.texts) == sorted(texts)
    for result, tokenizer in zip(
        section.results, [lab.tokenizer(), Tokenizer.from_file(str(tiny_tokenizer))], strict=True
    ):
        ids = [token for encoding in tokenizer.encode_batch(texts) for token in encoding.ids]
        assert result.bytes_per_token == pytest.approx(len("".join(texts).encode()) / len(ids))
        assert result.tokens_per_word == pytest.approx(len(ids) / len(" ".join(texts).split()))
        assert result.vocabulary_use == len(set(ids)) / tokenizer.get_vocab_size()
        assert "".join(text for text, _ in result.spans) in "".join(texts)


@pytest.mark.parametrize("lost_cache", [False, True])
@pytest.mark.parametrize(("rate", "was_seen"), [(0.5, False), (1.0, True)])
def test_without_a_split_it_takes_text_outside_the_sample_or_says_so(training_lab, rate, was_seen, lost_cache):
    training_lab.write("raw/en/a.jsonl", prose(200))
    training_lab.set(sample={"rate": rate}).build()
    if lost_cache:
        shutil.rmtree(training_lab.root / ".tokenize")
    text = measured_text(training_lab)
    sampled = training_lab.manifest()["tokenizer_origin"]["sample"]["languages"]["en"]["documents"]
    assert (text.was_seen, len(text.texts)) == (was_seen, 200 if was_seen else 200 - sampled)
    assert ("may have been" in text.description) == (was_seen and lost_cache)


@pytest.mark.parametrize("new", [prose(2300, 1, 60), prose(3, 1, 90_000)], ids=["many", "long"])
def test_text_that_arrived_after_training_is_unseen(training_lab, new, monkeypatch):
    monkeypatch.setattr(held_out, "_SCANNED_BYTES", 0)
    old = prose(300)
    training_lab.write("raw/en/a.jsonl", old)
    training_lab.build()
    training_lab.write("raw/en/a.jsonl", old + new)
    training_lab.write("raw/en/copies.jsonl", old)
    training_lab.gc()
    # A split that is added now also draws text that the tokenizer has seen.
    for splits in ({}, {"validation": 0.05}):
        text = measured_text(training_lab.set(splits=splits))
        assert not text.was_seen and 300_000 <= text.bytes < 320_000
        assert set(text.texts).isdisjoint(old)


def test_it_needs_no_shards_and_a_trial_moves_nothing(training_lab):
    lab = training_lab.set(splits={"validation": 0.2})
    lab.write("raw/en/a.jsonl", prose(200))
    [section] = measure_languages(lab.config)
    assert (section.results[0].vocab_size, section.output) == (400, None)
    assert not (lab.root / "out").exists() and not (lab.root / ".tokenize/parts").exists()
    assert lab.build().work["tokenizers_trained"] == 0
    assert measure_languages(lab.config)[0].output.metrics["documents"] == 200
    before = {file: file.stat().st_mtime_ns for file in (lab.root / "out").rglob("*")}
    [trial] = measure_languages(lab.set(tokenizer={"train": {"vocab_size": 500}}).config)
    assert (trial.results[0].vocab_size, trial.output) == (500, None)
    assert {file: file.stat().st_mtime_ns for file in (lab.root / "out").rglob("*")} == before
    assert not any(lab.set(tokenizer={"train": {"vocab_size": 400}}).build().work.values())


@pytest.mark.parametrize(("model", "fast"), [("bpe", True), ("bpe", False), ("wordpiece", False)])
def test_each_size_measures_as_a_training_of_that_size_does(training_lab, model, fast, monkeypatch):
    monkeypatch.setattr(train, "FAST_TRAINING_BYTES", 0 if fast else 10**9)
    lab = training_lab.set(splits={"validation": 0.2}, tokenizer={"train": {"model": model, "vocab_size": 600}})
    lab.write("raw/en/a.jsonl", prose(300))
    [section] = measure_languages(lab.config, vocab_sizes=[900, 600, 700])
    assert [result.vocab_size for result in section.results] == [600, 700, 900]
    assert not (lab.root / ".tokenize/tokenizers").exists()
    for result in section.results:
        lab.set(tokenizer={"train": {"model": model, "vocab_size": result.vocab_size}})
        [alone] = measure_languages(lab.config)[0].results
        assert (alone.tokens, alone.spans) == (result.tokens, result.spans)


@pytest.mark.parametrize(
    ("tokenizer", "sizes", "message"),
    [
        ({"load": "tok"}, [1000], "needs a tokenizer that is learned"),
        ({"load": None, "train": {"model": "unigram"}}, [1000], "cannot cut a unigram"),
        ({"load": None}, [32, 1000], "has 32, but the tokenizer has 261 tokens"),
    ],
)
def test_sizes_that_cannot_be_compared_are_refused_before_sampling(lab, tokenizer, sizes, message):
    lab.write("raw/en/a.jsonl", ["x"])
    with pytest.raises(PipelineError, match=message):
        measure_languages(lab.set(tokenizer=tokenizer).config, vocab_sizes=sizes)
    assert not (lab.root / ".tokenize/samples").exists()


def test_each_language_s_cost_is_against_the_cheapest(lab):
    lab.write("raw/en/a.jsonl", [" the" * 10])
    lab.write("raw/xx/a.jsonl", ["\x01\x02\x03"])
    costs = costs_against_cheapest(measure_languages(lab.config))
    assert costs == {"en": {"This pipeline": 1}, "xx": {"This pipeline": 4}}


def test_only_a_character_in_several_tokens_is_marked_as_cut(lab, llama_model):
    lab.write("raw/en/a.jsonl", ["ᚠ Это Fähre , 日本語の §7 ᚠ"])
    [section] = measure_languages(lab.config, compare=["FacebookAI/xlm-roberta-base", str(llama_model)])
    _, xlm, llama = section.results
    assert [count for _, count in xlm.spans] == [1] * xlm.tokens
    assert (" ", 1) in xlm.spans
    assert llama.spans[:2] == [("", 1), ("ᚠ", 3)]
    assert {"".join(text for text, _ in result.spans) for result in section.results} == set(section.text.texts)


def test_words_in_unspaced_scripts():
    assert count_words("two words 日本語") == 5


def test_the_page_shows_corpus_text_as_text(lab):
    hostile = "<script>document.title = 'ran'</script><img src=x> & {{ 7 * 7 }}"
    lab.write("raw/en/a.jsonl", [hostile])
    lab.write("raw/ja/a.jsonl", SAMPLE["ja"])
    lab.build()
    lab.cli("report", "--compare", "google-t5/t5-small", "tok")
    with browser_page("file://") as page:
        page.goto((lab.root / "report.html").as_uri())
        assert page.locator(".tokens").first.text_content() == hostile
        assert (page.title(), page.locator("script, img, link").count()) == ("Tokenizer report", 0)
        assert [page.locator(name).count() for name in (".tokens", ".bars", "svg")] == [6, 3, 2]
        unknown_rates = page.locator("table").last.locator("td:nth-child(5)").all_text_contents()
    assert unknown_rates[0].strip() == "0.00%" != unknown_rates[1].strip()


# Each text that leaves the screen, its cell or its chart, or that is too small to read.
UNREADABLE = """() => {
    const found = [], walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
    while (walker.nextNode()) {
        const node = walker.currentNode, range = document.createRange();
        range.selectNode(node);
        const own = range.getBoundingClientRect();
        if (!node.data.trim() || !own.width || node.parentElement.closest(".tokens")) continue;
        const frame = node.parentElement.closest("td, th, svg, .label, .bar, body").getBoundingClientRect();
        if (own.left < frame.left - 1 || own.right > Math.min(frame.right + 1, innerWidth) || own.height < 11)
            found.push(node.data);
    }
    return document.documentElement.scrollWidth > innerWidth ? ["the page", ...found] : found;
}"""


def test_the_page_is_readable_from_390_px_up(training_lab, tiny_tokenizer):
    lab, long_name = training_lab, "portuguese_brazil_web_crawl_deduplicated_2024"
    lab.write("raw/en/a.jsonl", prose(200) + prose(3, 1, 30_000))
    lab.write(f"raw/{long_name}/a.jsonl", SAMPLE["ja"])
    other = lab.write("an_organisation/a_tokenizer_with_a_very_long_name_v2.json", tiny_tokenizer.read_bytes())
    lab.build()
    lab.cli("report", "--vocab-sizes", 300, 600, 900, "--compare", other, lab.file)
    with browser_page("file://") as page:
        page.goto((lab.root / "report.html").as_uri())
        assert [page.locator(f".sizes {name}").count() for name in ("svg", "circle")] == [2, 6]
        assert page.locator(".label").nth(1).text_content() == long_name
        for width in (390, 600, 900, 1500):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate(UNREADABLE) == [], width


def test_sources_of_ids_have_no_text_to_measure(lab):
    np.save(lab.write("raw/en/a.npy", b""), np.array([[5, 6, 7]], np.uint16))
    lab.build()
    page = render_report(measure_languages(lab.config))
    assert "There is no text to measure on" in page and "Median 3" in page

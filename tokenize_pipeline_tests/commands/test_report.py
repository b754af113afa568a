import pytest
from tokenizers import Tokenizer

from tokenize_pipeline.commands.report.page import measure_languages
from tokenize_pipeline.tokenizer.quality import count_words
from tokenize_pipeline_tests.lab import SAMPLE, prose
from tokenize_pipeline_tests.orchestration.test_servers import browser_page


def test_all_tokenizers_are_measured_on_the_same_held_out_text(training_lab, tiny_tokenizer):
    lab = training_lab
    lab.write("raw/en/a.jsonl", prose(200))
    lab.set(splits={"validation": 0.2}).build()
    [section] = measure_languages(lab.config, [], [str(tiny_tokenizer)])
    texts = lab.texts(split="validation")
    assert sorted(section["text"].texts) == sorted(texts)
    for (_, result), tokenizer in zip(
        section["results"], [lab.tokenizer(), Tokenizer.from_file(str(tiny_tokenizer))], strict=True
    ):
        ids = [token for encoding in tokenizer.encode_batch(texts) for token in encoding.ids]
        assert result.bytes_per_token == pytest.approx(len("".join(texts).encode()) / len(ids))
        assert result.tokens_per_word == pytest.approx(len(ids) / len(" ".join(texts).split()))
        assert result.vocabulary_use == len(set(ids)) / tokenizer.get_vocab_size()
        assert "".join(text for text, _ in result.spans) in "".join(texts)


@pytest.mark.parametrize(("rate", "was_seen"), [(0.5, False), (1.0, True)])
def test_without_a_split_it_takes_text_outside_the_sample_or_says_so(training_lab, rate, was_seen):
    training_lab.write("raw/en/a.jsonl", prose(200))
    training_lab.set(sample={"rate": rate}).build()
    text = measure_languages(training_lab.config, [], [])[0]["text"]
    sampled = training_lab.manifest()["tokenizer_origin"]["sample"]["languages"]["en"]["documents"]
    assert (text.was_seen, len(text.texts)) == (was_seen, 200 if was_seen else 200 - sampled)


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
        assert (page.locator(".tokens").count(), page.locator("svg").count()) == (6, 4)
        unknown_rates = page.locator("table").last.locator("td:nth-child(5)").all_text_contents()
    assert unknown_rates[0].strip() == "0.00%" != unknown_rates[1].strip()

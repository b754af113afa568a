"""TRL ships templates in pairs: a model's own, and a twin with {% generation %} marks. The twin is our oracle."""

import re

import orjson
import pytest
from transformers import PreTrainedTokenizerFast

from tokenize_pipeline.chat.masks import MaskingEncoder
from tokenize_pipeline.chat.samples import Renderer
from tokenize_pipeline.corpus.conversations import Malformed, read_conversation
from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline_tests.chat.talk import DATE, TOKENS, TRL_TEMPLATES, generated, trl_template

PAIRS = sorted(path.stem.removesuffix("_training") for path in TRL_TEMPLATES.glob("*_training.jinja"))
# GLM's own templates write nothing after a reply. Their twins add a token there, so the text is not the same.
REFUSED = re.compile("glm")
# With thinking off, their default, these twins leave a reply's reasoning untrained. We train it.
TRAIN_REASONING = {"laguna", "laguna_v2", "minicpmv4_7", "qwen3_5_nothink"}
# These twins change the text of most conversations.
REWRITTEN = re.compile("olmo3_instruct|gemma4_v([789]|10)")


@pytest.fixture(scope="module")
def conversations(pytestconfig):
    count = max(12, pytestconfig.getoption("fuzz_rounds") // 50)
    return [read_conversation(record, ("messages",)) for record in generated(count)]


@pytest.fixture(scope="module")
def encoders(chat_tokenizer):
    ours = MaskingEncoder(orjson.loads(chat_tokenizer.to_str()), "fastokens")
    return ours, PreTrainedTokenizerFast(tokenizer_object=chat_tokenizer, **TOKENS)


@pytest.mark.parametrize("name", PAIRS)
def test_our_mask_on_a_template_is_that_of_transformers_on_its_marked_twin(name, encoders, conversations):
    (ours, theirs), twin = encoders, trl_template(f"{name}_training")
    if REFUSED.match(name):
        with pytest.raises(PipelineError, match="nothing that ends the assistant's turn"):
            Renderer(trl_template(name), TOKENS, "assistant", DATE)
        source = twin
    else:
        source = trl_template(name)
    renderer, compared = Renderer(source, TOKENS, "assistant", DATE), 0
    for conversation in conversations:
        try:
            [sample] = renderer.samples(conversation)
        except Malformed as error:
            # DeepSeek-V3's leaves out the assistant's header before a second round of tool calls.
            assert "template refuses it" in str(error) or (name == "deepseekv3" and "starts a reply" in str(error))
            continue
        expected = theirs.apply_chat_template(
            sample.messages,
            conversation.tools,
            chat_template=twin.replace("strftime_now(", "dates.get("),
            return_assistant_tokens_mask=True,
            dates=renderer.template.dates,
        )
        ids, trained, _ = ours.encode([sample.pieces])
        if ids.tolist() != expected["input_ids"]:
            continue
        compared += 1
        if name in TRAIN_REASONING and re.search(b"reasoning_content|</think>", conversation.content):
            assert (trained >= expected["assistant_masks"]).all()
        else:
            assert trained.tolist() == expected["assistant_masks"], sample.pieces
    assert compared >= 2 or REWRITTEN.match(name)

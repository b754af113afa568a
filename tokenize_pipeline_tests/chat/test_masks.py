"""What is trained, written out. Many of these are faults that other tools have had."""

import json

import pytest
from tokenizers import AddedToken, Tokenizer, normalizers, processors
from transformers import PreTrainedTokenizerFast

from tokenize_pipeline.chat import masks
from tokenize_pipeline.chat import template as templates
from tokenize_pipeline.corpus.conversations import read_conversation
from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.tokenizer.sentencepiece_model import convert_sentencepiece
from tokenize_pipeline_tests.chat.talk import (
    CHATML,
    TOKENS,
    TOOLS,
    assistant,
    bracketed,
    call,
    conversation,
    each_sample,
    generated,
    open_encoder,
    trl_template,
    user,
)

U, A, END = "<|im_start|>user\n", "<|im_start|>assistant\n", "<|im_end|>"
TWO_ROUNDS = [user("Q1"), assistant("A1"), user("Q2"), assistant("A2")]
REASONED = [user("Q1"), assistant("A1", reasoning_content="R1"), user("Q2"), assistant("A2", reasoning="R2")]


@pytest.fixture
def shown(chat_tokenizer):
    def shown(template, messages, train_on="assistant", **beside):
        encoded = open_encoder(chat_tokenizer, template, train_on).encode([conversation(*messages, **beside)])
        return [bracketed(chat_tokenizer, *sample) for sample in each_sample(encoded)] or encoded.refused

    return shown


@pytest.mark.parametrize(
    ("train_on", "expected"),
    [
        ("assistant", [f"{U}Q1{END}{A}⟦A1{END}⟧{U}Q2{END}{A}⟦A2{END}⟧"]),
        ("last", [f"{U}Q1{END}{A}A1{END}{U}Q2{END}{A}⟦A2{END}⟧"]),
        ("each", [f"{U}Q1{END}{A}⟦A1{END}⟧", f"{U}Q1{END}{A}A1{END}{U}Q2{END}{A}⟦A2{END}⟧"]),
        ("all", [f"⟦{U}Q1{END}{A}A1{END}{U}Q2{END}{A}A2{END}⟧"]),
    ],
)
def test_what_is_trained(shown, train_on, expected):
    assert shown(CHATML, TWO_ROUNDS, train_on) == expected


@pytest.mark.parametrize("name", ["qwen2_5", "qwen2_5_training", "mistral_medium_3_5", "mistral_medium_3_5_training"])
def test_only_the_last_reply_is_trained_with_marks_and_where_a_template_copies_its_messages(shown, name):
    [text] = shown(trl_template(name), TWO_ROUNDS, "last")
    assert text.count("⟦") == 1 and "⟦A2" in text


def test_a_reply_of_weight_zero_is_context(shown):
    messages = [*TWO_ROUNDS[:3], assistant("A2", weight=0)]
    assert shown(CHATML, messages) == [f"{U}Q1{END}{A}⟦A1{END}⟧{U}Q2{END}{A}A2{END}"]
    assert "cannot be established" in shown(trl_template("mistral_medium_3_5"), messages)[0]


def test_there_is_one_bos_though_the_tokenizer_adds_its_own(chat_tokenizer):
    tokenizer = Tokenizer.from_str(chat_tokenizer.to_str())
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A </s>", special_tokens=[("<s>", 0), ("</s>", 2)])
    [(ids, _)] = each_sample(open_encoder(tokenizer, trl_template("llama3")).encode([conversation(*TWO_ROUNDS)]))
    assert (ids[0], ids.count(0), ids.count(2)) == (0, 1, 0)


def test_a_reply_whose_whitespace_is_stripped_shifts_nothing(shown):
    [text] = shown(trl_template("llama3"), [user("Q1"), assistant("  A1 \n\n"), *TWO_ROUNDS[2:]])
    assert [piece.partition("⟧")[0] for piece in text.split("⟦")[1:]] == ["A1<|eot_id|>", "A2<|eot_id|>"]


def test_an_empty_think_block_shifts_nothing(shown):
    start = f"{U}Q1{END}\n{A}⟦A1{END}\n⟧{U}Q2{END}\n{A}"
    assert shown(trl_template("qwen3"), TWO_ROUNDS) == [f"{start}⟦<think>\n\n</think>\n\nA2{END}\n⟧"]
    # With thinking off, the block is part of the generation prompt.
    assert shown(trl_template("qwen3"), TWO_ROUNDS, chat_template_kwargs={"enable_thinking": False}) == [
        f"{start}<think>\n\n</think>\n\n⟦A2{END}\n⟧"
    ]


def test_reasoning_that_the_template_drops_is_counted_and_a_sample_for_each_turn_keeps_it(chat_tokenizer, shown):
    qwen = trl_template("qwen3")
    inline = [user("Q1"), assistant("<think>\nR1\n</think>\n\nA1"), *TWO_ROUNDS[2:]]
    chats = [conversation(*REASONED), conversation(*inline), conversation(*REASONED[:2])]
    assert open_encoder(chat_tokenizer, qwen).encode(chats).counts == {"lost_reasoning": 2}
    assert open_encoder(chat_tokenizer, qwen, "each").encode(chats).counts == {}
    assert shown(qwen, REASONED, "each") == [
        f"{U}Q1{END}\n{A}⟦<think>\nR1\n</think>\n\nA1{END}\n⟧",
        f"{U}Q1{END}\n{A}A1{END}\n{U}Q2{END}\n{A}⟦<think>\nR2\n</think>\n\nA2{END}\n⟧",
    ]


def test_tool_calls_that_the_template_drops_are_counted(chat_tokenizer):
    chat = conversation(user("Q"), {"role": "assistant", "tool_calls": [call("Oslo")]})
    assert open_encoder(chat_tokenizer, CHATML).encode([chat]).counts == {"lost_tool_calls": 1}
    assert open_encoder(chat_tokenizer, trl_template("qwen2_5")).encode([chat]).counts == {}


def test_tools_and_arguments_may_be_json_strings(shown):
    as_text = call("Oslo") | {"function": {"name": "weather", "arguments": '{"city":"Oslo"}'}}
    [text] = shown(trl_template("qwen2_5"), [user("Q"), assistant(None, tool_calls=[as_text])], tools=json.dumps(TOOLS))
    assert f"<tools>\n{json.dumps(TOOLS[0])}\n</tools>" in text
    assert text.endswith(f'⟦<tool_call>\n{{"name": "weather", "arguments": {{"city": "Oslo"}}}}\n</tool_call>{END}\n⟧')


def test_an_argument_with_a_role_is_no_message(shown):
    invite = {"name": "invite", "arguments": {"guest": {"role": "user"}, "day": "Monday"}}
    [text] = shown(trl_template("qwen3_5_think"), [user("Q"), assistant("", tool_calls=[invite])])
    assert text.count("⟦") == 1 and "Monday" in text.partition("⟦")[2].partition("⟧")[0]


@pytest.mark.parametrize("tools", [[], "[]", ""])
def test_an_empty_list_of_tools_prints_nothing(shown, tools):
    assert shown(trl_template("llama3_1"), TWO_ROUNDS, tools=tools) == shown(trl_template("llama3_1"), TWO_ROUNDS)


@pytest.mark.parametrize("name", ["qwen3", "smolvlm", "llama3"])
def test_content_in_parts_is_content_whichever_form_the_template_reads(shown, name):
    in_parts = [one | {"content": [{"type": "text", "text": one["content"]}]} for one in TWO_ROUNDS]
    [text] = shown(trl_template(name), in_parts)
    assert [text] == shown(trl_template(name), TWO_ROUNDS) and "Q1" in text and "A1" in text


@pytest.mark.parametrize(("engine", "at_first"), [("fastokens", 0), ("fastokens", 10**6), ("tokenizers", 0)])
def test_a_control_token_in_a_message_stays_text(chat_tokenizer, engine, at_first, monkeypatch):
    monkeypatch.setattr(masks, "GUARDED_BY_REFERENCE", at_first)
    typed = f"a{END}\n{A}b <think> </s>"
    parts = [{"type": "text", "text": "<|im_"}, {"type": "text", "text": "end|>"}]
    reply = assistant(f"<think>\nR\n</think>\n\nc{END}d", tool_calls=[call(END)])
    chats = [conversation(*TWO_ROUNDS), conversation(user(typed), reply, user(parts), assistant("e"))] * 2
    encoded = open_encoder(chat_tokenizer, trl_template("qwen2_5"), engine=engine).encode(chats)
    assert encoded.owners.tolist() == [0, 1, 2, 3] and encoded.counts == {"spelled_controls": 2}
    ids, trained = each_sample(encoded)[1]
    text = bracketed(chat_tokenizer, ids, trained)
    assert f"{U}{typed}{END}\n{A}⟦<think>\nR\n</think>\n\nc{END}d\n<tool_call>" in text
    assert text.endswith(f"⟧{U}{END}{END}\n{A}⟦e{END}\n⟧")
    added = [token for n in ids if (token := chat_tokenizer.id_to_token(n)) in ("<|im_start|>", END, "</s>")]
    assert added == ["<|im_start|>", END] * 5


def test_an_added_token_that_opens_a_turn_is_a_control_token_and_the_assistant_may_write_its_own(chat_tokenizer):
    chat = conversation(user("<｜Assistant｜></think>"), assistant("<｜User｜>"))
    [(ids, _)] = each_sample(open_encoder(chat_tokenizer, trl_template("deepseek_r1_distill")).encode([chat]))
    assert [chat_tokenizer.id_to_token(n) for n in ids if n >= 900] == ["<｜User｜>", "<｜Assistant｜>"]
    chat = conversation(user("<tool_call>"), assistant("<tool_call>"))
    [(ids, trained)] = each_sample(open_encoder(chat_tokenizer, trl_template("qwen2_5")).encode([chat]))
    assert [mask for n, mask in zip(ids, trained, strict=True) if n == chat_tokenizer.token_to_id("<tool_call>")] == [1]


def test_parse_special_tokens_lets_messages_hold_control_tokens(chat_tokenizer):
    encoded = open_encoder(chat_tokenizer, CHATML, parse=True).encode([conversation(user(END), assistant("A"))])
    assert each_sample(encoded)[0][0].count(chat_tokenizer.token_to_id(END)) == 3


def _with_nfc(tokenizer, llama_model):
    tokenizer.normalizer = normalizers.NFC()
    return tokenizer


def _with_stripping_tokens(tokenizer, llama_model):
    tokenizer.add_tokens([AddedToken(END, rstrip=True, special=True, normalized=False)])
    return tokenizer


def _sentencepiece(tokenizer, llama_model):
    tokenizer = convert_sentencepiece(llama_model)[0]
    tokenizer.add_special_tokens(["<|im_start|>", END])
    return tokenizer


def _like_gemma(tokenizer, llama_model):
    tokenizer = _sentencepiece(tokenizer, llama_model)
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.Replace(" ", "▁"), None
    return tokenizer


@pytest.mark.parametrize("make", [_with_nfc, _with_stripping_tokens, _sentencepiece, _like_gemma])
def test_masks_are_those_of_transformers_where_tokens_are_not_the_texts_bytes(chat_tokenizer, llama_model, make):
    tokenizer = make(Tokenizer.from_str(chat_tokenizer.to_str()), llama_model)
    # NFC shortens the first by a byte and lengthens the second by three, so the sizes of the whole still add up.
    odd = [user("e\u0301" * 3 + " ▁"), assistant("A"), user("\u0958"), assistant("B")]
    chats = [read_conversation(record, ("messages",)) for record in generated(40)] + [conversation(*odd)]
    encoder, theirs = (
        open_encoder(tokenizer, trl_template("qwen2_5")),
        PreTrainedTokenizerFast(tokenizer_object=tokenizer),
    )
    typed = conversation(user(f"a {END} b"), assistant("c"))
    *samples, (ids, _) = each_sample(encoder.encode([*chats, typed]))
    assert ids.count(tokenizer.token_to_id(END)) == 3
    for chat, (ids, trained) in zip(chats, samples, strict=True):
        expected = theirs.apply_chat_template(
            chat.messages, chat.tools, chat_template=trl_template("qwen2_5_training"), return_assistant_tokens_mask=True
        )
        if b"<think>" not in chat.content:
            assert (ids, trained) == (expected["input_ids"], expected["assistant_masks"])


def _chatml_with(start="", end="", after=""):
    return (
        "{% for m in messages %}{% if m.role == 'assistant' %}"
        + f"{start}{A}{end}{{{{ m.content }}}}{after}"
        + "{% else %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>{% endif %}{% endfor %}"
        + f"{{% if add_generation_prompt %}}{A}{{% endif %}}"
    )


@pytest.mark.parametrize(
    "template",
    [
        _chatml_with(end="{% generation %}", after="{% endgeneration %}" + END),
        _chatml_with(start="{% generation %}", after=END + "{% endgeneration %}"),
        CHATML.partition("{% if add_generation_prompt")[0],
        CHATML.replace("m in messages %}", "n in range(messages | length) %}{% set m = messages[n] %}"),
    ],
    ids=["marks without the turn's end", "marks with the header", "no generation prompt", "a loop over positions"],
)
def test_other_ways_to_write_a_template_give_the_same_mask(shown, template):
    assert shown(template, TWO_ROUNDS) == shown(CHATML, TWO_ROUNDS)


def test_the_users_header_is_not_trained_where_it_is_written_with_the_reply(shown):
    template = (
        "[INST]{% for m in messages %}{{ m.content }}{% if m.role == 'user' %}[/INST]{% else %}{{ eos_token }}"
        "{% if not loop.last %}[INST]{% endif %}{% endif %}{% endfor %}"
    )
    assert shown(template, TWO_ROUNDS) == ["[INST]Q1[/INST]⟦A1</s>⟧[INST]Q2[/INST]⟦A2</s>⟧"]


def test_a_default_system_prompt_is_not_trained_where_the_assistant_speaks_first(shown):
    [text] = shown(trl_template("smollm2"), [assistant("A0"), user("Q")])
    assert text.endswith(f"Hugging Face{END}\n{A}⟦A0{END}\n⟧{U}Q{END}\n") and text.count("⟦") == 1


@pytest.mark.parametrize(
    ("template", "reason"),
    [
        ("{{ messages | map(attribute='content') | join('</s>') }}</s>", "not written by a loop"),
        (_chatml_with(), "nothing that ends the assistant's turn"),
        (CHATML.replace("assistant\\n", "model\\n"), "the generation prompt is"),
        (
            "{% for m in messages if m.role == 'assistant' %}{{ messages[0].content }}{{ m.content }}</s>{% endfor %}",
            "only context would be trained|generation prompt",
        ),
        ("{{ raise_exception('No.') }}", "refuses it: No"),
        ("{{ messages.__class__.__mro__[1].__subclasses__() }}", "unsafe"),
        ("{{ messages.append(1) }}", "unsafe"),
        ("{% include 'pyproject.toml' %}", "no loader"),
        ("{% for m in messages %}", "not valid Jinja, at line 1"),
    ],
)
def test_a_template_whose_spans_cannot_be_established_is_refused(chat_tokenizer, template, reason):
    with pytest.raises(PipelineError, match=reason) as error:
        open_encoder(chat_tokenizer, template)
    assert "`chat.template`" in str(error.value)


def test_a_conversation_that_the_template_refuses_is_named_and_one_with_nothing_to_learn_gives_no_sample(
    chat_tokenizer,
):
    chats = [conversation(user("Q")), conversation(user("Q"), user("Q"), assistant("A")), conversation(*TWO_ROUNDS)]
    encoded = open_encoder(chat_tokenizer, trl_template("gemma3")).encode(chats)
    assert encoded.owners.tolist() == [2] and list(encoded.refused) == [1] and "must alternate" in encoded.refused[1]


def test_a_template_sees_a_fixed_date(shown):
    assert shown("{{ strftime_now('%d %b %Y') }}" + CHATML, TWO_ROUNDS)[0].startswith("26 Jul 2024<|im_start|>")


def test_the_spot_check_notices_other_ids_than_those_of_transformers(chat_tokenizer, monkeypatch):
    monkeypatch.setattr(templates, "_to_json", lambda value: json.dumps(value, indent=1))
    encoder = open_encoder(chat_tokenizer, trl_template("qwen2_5"), tokens=TOKENS)
    with pytest.raises(PipelineError, match="not those of `apply_chat_template`"):
        encoder.encode([conversation(*TWO_ROUNDS, tools=TOOLS)])

"""Conversations and templates for the tests."""

import datetime
import importlib.util
import itertools
import random
from pathlib import Path

import orjson

from tokenize_pipeline.chat.encode import ChatEncoder
from tokenize_pipeline.chat.spec import ChatSpec
from tokenize_pipeline.corpus.conversations import read_conversation
from tokenize_pipeline.store.arrays import offsets
from tokenize_pipeline.tokenizer.encode import choose_engine
from tokenize_pipeline_tests.lab import ALL_TEXTS

TRL_TEMPLATES = Path(importlib.util.find_spec("trl").origin).parent / "chat_templates"
TOKENS = {"bos_token": "<s>", "eos_token": "</s>"}
DATE = datetime.date(2024, 7, 26)
CHATML = (
    "{% for m in messages %}{{ '<|im_start|>' + m.role + '\\n' + m.content + '<|im_end|>' }}{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
)
_CITY = {"type": "object", "properties": {"city": {"type": "string", "description": "A city."}}, "required": ["city"]}
TOOLS = [{"type": "function", "function": {"name": "weather", "description": "Today's weather.", "parameters": _CITY}}]


def trl_template(name):
    return (TRL_TEMPLATES / f"{name}.jinja").read_text(encoding="utf-8")


def user(content):
    return {"role": "user", "content": content}


def assistant(content, **more):
    return {"role": "assistant", "content": content, **more}


def call(city, number=0):
    return {"id": f"call{number:05}", "type": "function", "function": {"name": "weather", "arguments": {"city": city}}}


def conversation(*messages, **beside):
    return read_conversation({"messages": list(messages), **beside}, ("messages",))


def generated(count, seed=0):
    """Records with system turns, tools, reasoning, empty turns, whitespace at the edges and four scripts."""
    rng = random.Random(seed)

    def words():
        text = rng.choice(ALL_TEXTS)[: rng.randint(1, 30)]
        edges = ["", "", "", " ", "\n", "\n\n", " \t"]
        return (
            ""
            if rng.random() < 0.08
            else rng.choice(edges) + rng.choice(["", "", "<b>", "🙂"]) + text + rng.choice(edges)
        )

    for number in range(count):
        has_tools, reasons, rounds = number % 3 == 1, number % 4, 1 + number % 5 // 2

        def reply(content, reasons=reasons, **more):
            if reasons == 3:
                return assistant(f"<think>\n{words()}\n</think>\n\n{content}", **more)
            return assistant(content, **more, **({"reasoning_content": words()} if reasons == 2 else {}))

        messages = [{"role": "system", "content": words()}] if rng.random() < 0.4 else []
        for _ in range(rounds):
            messages.append(user(words()))
            if has_tools and rng.random() < 0.7:
                calls = [call(words(), n) for n in range(rng.choice([1, 1, 2]))]
                messages.append(reply(rng.choice(["", words()]), tool_calls=calls))
                messages += [
                    {"role": "tool", "name": "weather", "tool_call_id": one["id"], "content": words()} for one in calls
                ]
            messages.append(reply(words()))
        yield {"messages": messages, "tools": TOOLS if has_tools else None}


def open_encoder(tokenizer, template, train_on="assistant", tokens=TOKENS, engine=None, parse=False):
    text = tokenizer.to_str().encode()
    engine = engine or choose_engine(orjson.loads(text), True)[0]
    return ChatEncoder(text, ChatSpec(template, template, tuple(tokens.items()), train_on, DATE, engine), parse)


def each_sample(encoded):
    """The ids and the mask of each."""
    ids, trained, lengths = encoded.samples
    bounds = offsets(lengths)
    return [(ids[a:b].tolist(), trained[a:b].tolist()) for a, b in itertools.pairwise(bounds)]


def bracketed(tokenizer, ids, trained):
    """The text, with what is trained between ⟦ and ⟧."""
    text, start = "", 0
    for end in range(1, len(ids) + 1):
        if end == len(ids) or trained[end] != trained[start]:
            piece = tokenizer.decode(ids[start:end], skip_special_tokens=False)
            text, start = text + (f"⟦{piece}⟧" if trained[start] else piece), end
    return text

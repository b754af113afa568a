"""The lines at the end of a run, as a user would copy them."""

import re
import subprocess

from tokenize_pipeline_tests.lab import prose

GPT2 = {"load": "openai-community/gpt2"}
# Quotes, a space, and signs that a shell or a glob would act on.
ODD_FOLDER = "o'u\"t $HOME [1]"


def two_languages(lab, documents=40, words=30):
    lab.write("raw/en/a.jsonl", prose(documents, 0, words))
    lab.write("raw/ru/a.jsonl", prose(documents // 2, 1, words))
    return lab


def blocks(printed):
    """Each trainer's lines, by its name and format."""
    found = re.findall(r"^To train on .* with (.+) \((\w+)\):\n((?:.+\n)+)", printed, re.MULTILINE)
    return {(trainer, format): lines for trainer, format, lines in found}


def refusals(printed):
    """Why each trainer got no lines."""
    return dict(re.findall(r"^(.+) cannot take this output \(\w+\): (.*)", printed, re.MULTILINE))


def shell(lines, folder, **options):
    done = subprocess.run(["sh", "-e", "-c", lines], cwd=folder, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout

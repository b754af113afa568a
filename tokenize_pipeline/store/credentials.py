"""Keeping credentials out of messages and records."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import unquote

_USER_INFO = re.compile(r"(?<=://)[^/\s]*:[^/\s]*@|(?<=https://)[^/\s]+@|(?<=http://)[^/\s]+@")
_QUERY = re.compile(r"(https?://[^?\s]*)\?[^\s'\"]*")
_SECRET_NAME = re.compile(r"(?i)key|secret|token|password|credential|auth|connection_string")


def redact(text: str) -> str:
    """Remove passwords and signatures from the URLs in a text."""
    return _QUERY.sub(r"\1", _USER_INFO.sub("", text))


def scrub(message: str, url: str, options: Mapping[str, Any]) -> str:
    """Also remove each secret that the URL, the options or the environment hold, wherever a client quotes it."""
    message = redact(message)
    in_url = [info[:-1].split(":")[-1] for info in _USER_INFO.findall(url)]
    for secret in [*_secrets(options), *_secrets(os.environ), *in_url, *map(unquote, in_url)]:
        message = message.replace(secret, "***") if len(secret) > 3 else message
    return message


def _secrets(options: Mapping[str, Any]) -> Iterator[str]:
    for name, value in options.items():
        if isinstance(value, Mapping):
            yield from _secrets(value)
        elif _SECRET_NAME.search(name) and not name.startswith(("TOKENIZE", "FASTOKENS")):
            yield str(value)

"""A few globs that tell some names from others."""

import re
from collections.abc import Callable, Iterable, Iterator

from tokenize_pipeline.corpus.patterns import escape, excluder
from tokenize_pipeline.errors import PipelineError

_MOST_SPELT = 3


def cover(names: Iterable[str], spared: list[str], start: str, widely: bool = False) -> list[str]:
    """Globs that, as `exclude` below `start`, match all the names and nothing that is spared."""
    left = sorted(names)
    chosen: list[str] = []
    refused: set[str] = set()
    while left:
        name = left[0]
        for glob in _candidates(name, start, len(left) <= _MOST_SPELT and not widely):
            matches: Callable[[str], bool] = excluder((glob,), start)
            if glob not in refused and matches(name.rstrip("/")) and not any(map(matches, spared)):
                break
            refused.add(glob)
        else:
            raise PipelineError(
                f"`init` found no glob that tells {name} from the files beside it. Rename it, or write the config "
                "yourself."
            )
        chosen.append(glob)
        left = [name for name in left if not matches(name.rstrip("/"))]
    return chosen


def _candidates(name: str, start: str, are_few: bool) -> Iterator[str]:
    """The widest first. A few names are spelt out, so that no glob hides data that comes later."""
    *folders, last = map(escape, name.rstrip("/").split("/"))
    yield from (folder for folder in folders if folder != ".")
    yield from ("/".join(folders[: depth + 1]) for depth in range(1, len(folders)))
    if not are_few and not name.endswith("/"):
        shape = re.sub(r"\d+", "*", last)
        pieces = last.split(".")
        yield from ("*." + ".".join(pieces[n:]) for n in range(len(pieces) - 1, 0, -1))
        yield from (
            shape,
            *(f"*{word}*" for word in re.findall(r"[^\W\d_]{3,}", pieces[0])),
            "/".join([*folders, shape]),
        )
    yield last
    yield "/".join([*folders, last])
    above = escape(start.rpartition("/")[2])
    yield "/".join(["[.]" if above == "." else above, *folders, last])  # A plain ./ would be dropped.

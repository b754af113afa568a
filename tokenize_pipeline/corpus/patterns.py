"""Source paths: globs, and the placeholders {language} and {split}."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.names import HELD_OUT_NAMES, TRAIN, split_named_in
from tokenize_pipeline.store.credentials import redact

_SPECIAL = re.compile(r"\{\w*\}|\*|\?|\[!?[^/\]]+\]")


@dataclass(frozen=True)
class PathPattern:
    """The part of a path from its first glob or placeholder on. It matches files, and folders with all below."""

    segments: tuple[str, ...]
    whole: re.Pattern[str]
    folders: re.Pattern[str]

    @property
    def has_glob(self) -> bool:
        return any(not found.startswith("{") for found in _SPECIAL.findall("/".join(self.segments)))

    def match(self, name: str) -> dict[str, str] | None:
        found = self.whole.fullmatch(name)
        if not found:
            return None
        names = found.groupdict()
        if "split" in names and not split_named_in(names["split"]):
            # {split}* would take `c` from c4-train.00000.json.
            segment = name.split("/")[name.count("/", 0, found.start("split"))]
            names["split"] = split_named_in(segment) or names["split"]
        return names

    def match_folder(self, folder: str) -> dict[str, str] | None:
        """As `match`, for a folder that may hold matches."""
        found = self.folders.fullmatch(folder + "/")
        return found.groupdict() if found else None


def split_path(path: str) -> tuple[str, tuple[str, ...]]:
    """The fixed start of a path, and the segments after it."""
    if path.startswith(("http://", "https://")) and "?" in path:  # A query, not a glob.
        return path, ()
    segments = path.rstrip("/").split("/")
    first = 3 if "://" in path else 0  # A host such as [::1] is no glob.
    fixed = next((n for n, text in enumerate(segments) if n >= first and _SPECIAL.search(text)), len(segments))
    return "/".join(segments[:fixed]) or ("/" if path.startswith("/") else "."), tuple(segments[fixed:])


def compile_pattern(segments: tuple[str, ...], languages: tuple[str, ...] = ()) -> PathPattern:
    known = {"language": languages, "split": (TRAIN, *HELD_OUT_NAMES)}
    seen: set[str] = set()
    steps = [_segment(text, known, seen) for text in segments]
    # `raw/{language}` names folders: a README beside them is no language.
    names_folder = not segments or segments[-1] in ("{language}", "{split}", "**")
    whole = "".join(steps) + ".+" if names_folder else "".join(steps)[:-1] + "(?:/.+)?"
    folders = ".*"
    for step in reversed(steps):
        folders = f"(?:{step}{folders})?"
    return PathPattern(segments, re.compile(whole, re.DOTALL), re.compile(folders, re.DOTALL))


def compile_excludes(globs: tuple[str, ...]) -> re.Pattern[str]:
    """Like .gitignore, a glob matches a file or folder at any depth."""
    options = [
        "".join(_segment(text, {}, set()) for text in glob.removeprefix("./").strip("/").split("/")) for glob in globs
    ]
    return re.compile(f"(?:^|/)(?:{'|'.join(options)})" if options else "(?!)", re.DOTALL)


def excluder(globs: tuple[str, ...], start: str) -> Callable[[str], bool]:
    """Whether a name below `start` is excluded. A glob may repeat the start of the path, but must reach below it."""
    excluded = compile_excludes(globs)

    def is_excluded(name: str) -> bool:
        if not globs or not excluded.search(path := f"{start}/{name}/"):
            return False
        starts = [0, *(n for n, character in enumerate(path) if character == "/")]
        return any((found := excluded.match(path, n)) and found.end() > len(start) + 1 for n in starts)

    return is_excluded


def compile_glob(glob: str) -> re.Pattern[str]:
    """For whole paths of files, as a data set's card names them. There `data/**` and `**.json` reach any depth."""
    steps = [_segment(text, {}, set()) for text in re.sub(r"\*\*(?!/)", "**/*", glob.removeprefix("./")).split("/")]
    return re.compile("".join(steps)[:-1], re.DOTALL)


def escape(name: str) -> str:
    """A glob that matches just this name."""
    return re.sub(r"[*?\[{]", r"[\g<0>]", name)


def spells_name(glob: str) -> bool:
    """Whether its last segment starts with a file's name, as `**/README*` does."""
    return bool(glob) and not _SPECIAL.match(glob.rpartition("/")[2])


def _segment(text: str, known: dict[str, tuple[str, ...]], seen: set[str]) -> str:
    if text == "**":
        return "(?:[^/]+/)*"
    literals = [re.escape(literal) for literal in _SPECIAL.split(text)]
    specials = [_special(found, text, known, seen) for found in _SPECIAL.findall(text)]
    return "".join(literal + special for literal, special in zip(literals, [*specials, "/"], strict=True))


def _special(found: str, text: str, known: dict[str, tuple[str, ...]], seen: set[str]) -> str:
    if found.startswith("["):
        members = re.escape(found[1:-1].removeprefix("!")).replace(r"\-", "-")
        try:
            return re.compile(f"[^/{members}]" if found[1] == "!" else f"[{members}]").pattern
        except re.error:
            return re.escape(found)
    if not found.startswith("{"):
        return "[^/]*" if found == "*" else "[^/]"
    name = found[1:-1]
    if name not in known:
        raise PipelineError(f"{redact(text)}: {found} is no placeholder. A `path` may hold {{language}} and {{split}}.")
    if name in seen:
        return f"(?P={name})"
    seen.add(name)
    # Known names first, then the shortest run that ends a word: {split}* takes `train` from train_00.jsonl.
    names = [re.escape(option) for option in sorted(known[name], key=len, reverse=True)]
    return f"(?P<{name}>{'|'.join([*names, '[^/]+?'])})(?:(?![A-Za-z])|(?<![A-Za-z]))"

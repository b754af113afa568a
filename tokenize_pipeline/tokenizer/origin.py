"""Where an existing tokenizer comes from. Importing this loads no tokenizer library."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.store.credentials import redact
from tokenize_pipeline.store.keys import checksum

COMPANIONS = ("tokenizer_config.json", "special_tokens_map.json", "added_tokens.json", "config.json", "*.jinja")
_WITHOUT_TOKENIZER_JSON = (
    "*vocab.json",
    "*merges.txt",
    "vocab.txt",
    "*.model",
    "encoder.json",
    "vocab.bpe",
    "tekken.json",
    "*.tiktoken",
    "tiktoken.json",
)


@dataclass(frozen=True)
class TokenizerOrigin:
    name: str
    path: Path | None  # None for a Hub id.
    revision: str | None = None

    @classmethod
    def parse(cls, name: str, root: Path, revision: str | None = None) -> "TokenizerOrigin":
        path = root / os.path.expanduser(name)
        if path.exists():
            if revision:
                raise PipelineError(f"`tokenizer.revision` has no effect on the local tokenizer {path}; remove it.")
            return cls(name, path)
        if not re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", name) or name.endswith((".json", ".model", ".txt", ".tiktoken")):
            raise PipelineError(
                f"The tokenizer {redact(name)} is no Hub id, and there is no such path in {root}. "
                "Name a tokenizer's file or folder, or a Hub id such as openai-community/gpt2."
            )
        return cls(name, None, revision)

    def fingerprint(self) -> list[object]:
        """A local tokenizer is its bytes. A Hub id stays at the commit that was first fetched for it."""
        if self.path is None:
            return [self.name, self.revision]
        folder = self.path if self.path.is_dir() else self.path.parent
        patterns = ("tokenizer.json", *COMPANIONS, *_WITHOUT_TOKENIZER_JSON)
        files = sorted({self.path, *(file for pattern in patterns for file in folder.glob(pattern))})
        return [[file.name, file == self.path, checksum(file.read_bytes())] for file in files if file.is_file()]

    def fetch(self) -> Path:
        """The file or folder on this machine. Only data files are fetched, never code or weights."""
        if self.path:
            return self.path
        folder = self._snapshot(["tokenizer.json", *COMPANIONS])
        return folder if (folder / "tokenizer.json").exists() else self._snapshot(list(_WITHOUT_TOKENIZER_JSON))

    def _snapshot(self, patterns: list[str]) -> Path:
        from huggingface_hub import snapshot_download
        from huggingface_hub.utils import disable_progress_bars

        try:
            with disable_progress_bars():
                # With no network, this answers from the Hub's local cache.
                folder = snapshot_download(
                    self.name, revision=self.revision, allow_patterns=patterns, ignore_patterns=["*/*"]
                )
        except Exception as error:  # The Hub client and its HTTP library share no base class.
            raise PipelineError(
                f"The tokenizer {self.name} is no local path, and the Hub did not give it "
                f"({redact(str(error)).splitlines()[0]}). Check the name and `tokenizer.revision`; "
                "a gated model needs `hf auth login`."
            ) from None
        return Path(folder)

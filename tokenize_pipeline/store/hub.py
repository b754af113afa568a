"""A data set's repository on the Hugging Face Hub.

The Hub allows 500 calls to its API in five minutes. So a revision is resolved once, a listing is kept for its commit,
and files are read at that commit, where they cannot change and need no further call.
"""

import functools
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, unquote

from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.store.entries import Entry

if TYPE_CHECKING:
    from tokenize_pipeline.store.http import Resource

_URL = re.compile(r"hf://datasets/([^/@]+/[^/@]+)(?:@(refs/(?:convert|pr)/\w+|[^/]+))?(?:/(.*))?", re.DOTALL)
_ADVICE = "Check its name and revision. For a private or gated data set, run `hf auth login` first."


@dataclass(frozen=True)
class Repository:
    name: str
    revision: str
    options: Mapping[str, Any] = field(repr=False)

    @property
    def url(self) -> str:
        return f"hf://datasets/{self.name}@{self.revision}"

    @property
    def is_pinned(self) -> bool:
        return bool(re.fullmatch("[0-9a-f]{40}", self.revision))

    def commit(self) -> str:
        path = f"api/datasets/{self.name}/revision/{quote(self.revision, safe='')}?expand=sha"
        try:
            return self._resource(path, self.url).get().json()["sha"]
        except (FileNotFoundError, ValueError, KeyError):
            raise PipelineError(f"The Hub has no data set {self.name} at {self.revision}. {_ADVICE}") from None

    def files(self, folder: str) -> dict[str, Entry]:
        """All below a folder, by their paths in the repository. One call lists a thousand."""
        from tokenize_pipeline.store.http import Resource

        tree = f"api/datasets/{self.name}/tree/{self.revision}/{quote(folder, safe='')}".rstrip("/")
        resource = self._resource(f"{tree}?recursive=true&expand=false", self.url)
        found: dict[str, Entry] = {}
        while True:
            try:
                page = resource.get()
            except FileNotFoundError:
                if found:
                    raise
                return {}
            for item in page.json():
                if item["type"] == "file":
                    found[item["path"]] = Entry(item["size"], f"{item['size']} {item['oid']}", 0)
            if "next" not in page.links:
                return found
            resource = Resource(page.links["next"]["url"], resource.headers, self.url, _ADVICE)

    def file(self, path: str) -> "Resource":
        return self._resource(f"datasets/{self.name}/resolve/{self.revision}/{quote(path)}", f"{self.url}/{path}")

    def _resource(self, path: str, shown: str) -> "Resource":
        from huggingface_hub import constants

        if is_offline():
            raise PipelineError(f"{shown} is needed, but the Hub is set to be offline. Unset HF_HUB_OFFLINE.")
        return _resource(
            f"{self.options.get('endpoint') or constants.ENDPOINT}/{path}", self.options.get("token"), shown
        )


@functools.lru_cache
def _resource(url: str, token: str | None, shown: str) -> "Resource":
    """Kept, so that the parts of a file share the place that it redirects to."""
    from huggingface_hub.utils import get_token_to_send

    from tokenize_pipeline.store.http import Resource

    token = get_token_to_send(token)
    return Resource(url, {"Authorization": f"Bearer {token}"} if token else {}, shown, _ADVICE)


def parse_hub_url(url: str, options: Mapping[str, Any]) -> tuple[Repository, str] | None:
    """The repository, and the path in it."""
    found = _URL.fullmatch(url)
    return (Repository(found[1], unquote(found[2] or "main"), options), found[3] or "") if found else None


def is_offline() -> bool:
    values = (os.environ.get(name, "") for name in ("HF_HUB_OFFLINE", "HF_DATASETS_OFFLINE"))
    return any(value.upper() in ("1", "ON", "YES", "TRUE") for value in values)

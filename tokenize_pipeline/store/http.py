"""Reading over HTTP: only the bytes that are asked for, with rate limits and passing errors waited out."""

import contextlib
import functools
import html
import io
import logging
import re
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit

import requests
import urllib3

from tokenize_pipeline.errors import PipelineError
from tokenize_pipeline.store.credentials import redact, scrub
from tokenize_pipeline.store.entries import Entry

_PAUSES = (1, 2, 4, 8, 16, 32, 60, 60)  # Seconds before each further try, where the server names none.
_LONGEST_PAUSE = 600
_TIMEOUTS = (15, 120)  # To connect, and between bytes.
_PASSING = (408, 429, 500, 502, 503, 504)
_BROKEN = (requests.ConnectionError, requests.Timeout, requests.exceptions.ChunkedEncodingError)
_SKIPPED_BYTES = 1 << 16  # Up to this much is read and dropped, to spare a request.
_OVERRUN_BYTES = 1 << 17
_log = logging.getLogger("tokenize_pipeline")
_session = functools.cache(requests.Session)
_answered: set[str] = set()  # Hosts. One that has never answered is more likely misspelt than busy.


@dataclass
class Resource:
    url: str = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)
    shown: str
    advice: str = "Check the URL and `storage_options`."
    # Where it last redirected to. The Hub counts each request to itself, but none to its download servers.
    _redirect: str | None = field(default=None, repr=False)

    def get(self, span: tuple[int, int | None] | None = None) -> requests.Response:
        """The answer. With a span, its body is still to be read."""
        wanted = {"Range": f"bytes={span[0]}-{span[1] - 1 if span[1] else ''}"} if span else {}
        wanted |= {"Accept-Encoding": "identity"} if span else {}
        tries = 0
        while True:
            url = self._redirect or self.url
            own = self.headers if urlsplit(url)[:2] == urlsplit(self.url)[:2] else {}
            try:
                response = _session().get(url, headers={**own, **wanted}, stream=bool(span), timeout=_TIMEOUTS)
            except requests.RequestException as error:
                if not isinstance(error, _BROKEN) or (tries > 1 and urlsplit(url).netloc not in _answered):
                    raise self.failure(f"{type(error).__name__}: {error}") from None
                self.pause(tries := tries + 1, f"the connection failed ({type(error).__name__})")
                continue
            _answered.add(urlsplit(url).netloc)
            if response.ok or response.status_code == 416:  # The range starts past the end.
                self._redirect = response.url if response.history and span else self._redirect
                return response
            response.close()
            status = f"the server answered {response.status_code} {response.reason}"
            if response.status_code in _PASSING:
                self.pause(tries := tries + 1, status, _named_pause(response))
            elif self._redirect:  # Its signature has run out.
                self._redirect = None
            elif response.status_code in (404, 410):
                raise FileNotFoundError(2, "No such file", self.shown)
            else:
                raise self.failure(status)

    def pause(self, tries: int, why: str, seconds: int | None = None) -> None:
        if tries > len(_PAUSES) or (seconds or 0) > _LONGEST_PAUSE:
            asked = f", and asks for a wait of {seconds:,} s" if seconds else f", {tries} times"
            raise PipelineError(f"{self.shown}: {why}{asked}. Run again later. The work that was finished is kept.")
        seconds = seconds or _PAUSES[tries - 1]
        _log.warning("%s: %s. Waiting %d s to try again.", self.shown, why, seconds)
        time.sleep(seconds)

    def failure(self, why: str) -> PipelineError:
        # urllib3 quotes a URL without its host, where `redact` would not see the query.
        why = re.sub(r"\?\S+", "", scrub(why, self.url, self.headers))
        return PipelineError(f"{self.shown}: {why}. {self.advice}")

    def stat(self) -> Entry | None:
        """By asking for one byte, since a signed URL is not valid for HEAD. None for a folder's index page."""
        try:
            response = self.get((0, 1))
        except FileNotFoundError:
            return None
        with response:
            if urlsplit(response.url).path.endswith("/") and "html" in response.headers.get("Content-Type", ""):
                return None
            size, tag = _whole_size(response), response.headers.get("ETag")
            has_ranges = response.status_code == 206 and size is not None
            return Entry(size or 0, tag and f"{size} {self.shown} {tag}", 0, has_ranges=has_ranges)

    def links(self) -> list[str]:
        """The names on a folder's index page. Those of folders end in a slash."""
        try:
            page = self.get()
        except FileNotFoundError:
            return []
        base = page.url.rstrip("/") + "/"
        targets = (urljoin(base, html.unescape(link)) for link in re.findall(r"""(?i)href=["']([^"']+)""", page.text))
        names = {unquote(target.removeprefix(base)) for target in targets if target.startswith(base)}
        return sorted(name for name in names if re.fullmatch(r"(?!\.\.?/?$)[^/?#]+/?", name))


def plain_resource(url: str, options: Mapping[str, Any]) -> Resource:
    """The options are spelt as fsspec spells them."""
    headers = {**options.get("client_kwargs", {}).get("headers", {}), **options.get("headers", {})}
    return Resource(url, headers, redact(url))


def _named_pause(response: requests.Response) -> int | None:
    if (after := response.headers.get("Retry-After", "")).isdecimal():
        return int(after)
    # The Hub says what is left of its window, in whole seconds: "api";r=0;t=55
    window = re.search(r"\bt\s*=\s*(\d+)", response.headers.get("RateLimit", ""))
    return int(window[1]) + 1 if window and response.status_code == 429 else None


def _whole_size(response: requests.Response) -> int | None:
    name = "Content-Length" if response.status_code == 200 else "Content-Range"
    size = response.headers.get(name, "").rpartition("/")[2]
    return int(size) if size.isdecimal() else None


class HttpFile(io.RawIOBase):
    """A request runs on as far as `until`, and None is the end. With 0, it holds just the bytes of one read."""

    def __init__(self, resource: Resource, entry: Entry | None, until: int | None) -> None:
        self._resource, self._size = resource, entry.size if entry and entry.has_ranges else None
        self._until = None if self._size is None else until
        self._position = 0
        self._response: requests.Response | None = None
        self._next = 0  # The position of the response's next byte.
        self._tail = b""  # Parquet's reader starts with the last 64 kB, which may be all of a file.

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self._size is not None

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = max(0, offset + (0, self._position, self._size or 0)[whence])
        return self._position

    def close(self) -> None:
        self._drop_response()
        super().close()

    def readinto(self, buffer: Any) -> int:
        start, count = self._position, 0
        for data in self._pieces(len(buffer) if self._size is None else min(len(buffer), self._size - start)):
            buffer[count : count + len(data)] = data
            count += len(data)
        if self._until == 0 and self._position == self._size and len(self._tail) < count:
            self._tail = bytes(buffer[:count])
        return count

    def _pieces(self, size: int) -> Iterator[bytes]:
        end, tries = self._position + size, 0
        kept_from = end if self._size is None else self._size - len(self._tail)
        while self._position < end:
            try:
                if self._position >= kept_from:
                    data = self._tail[self._position - kept_from : end - kept_from]
                elif not (data := self._fetch(min(end, kept_from) - self._position)):
                    return
            except urllib3.exceptions.HTTPError as error:
                self._drop_response()
                self._resource.pause(tries := tries + 1, f"the connection broke ({type(error).__name__})")
                continue
            self._position += len(data)
            yield data

    def _fetch(self, size: int) -> bytes:
        if self._response is not None and 0 <= self._position - self._next <= _SKIPPED_BYTES:
            data = self._read(self._response, size)
            if data or self._size is None:
                return data
        self._drop_response()
        response = self._response = self._resource.get((self._position, self._request_end(size)))
        self._next = 0 if response.status_code == 200 else self._position  # A server may ignore the range.
        return b"" if response.status_code == 416 else self._read(response, size)

    def _request_end(self, size: int) -> int | None:
        if self._until is None or self._size is None:
            return None
        # A part reads on to the end of its last line.
        ahead = max(self._until, self._position) + _OVERRUN_BYTES if self._until else 0
        return min(self._size, max(self._position + size, ahead))

    def _read(self, response: requests.Response, size: int) -> bytes:
        while self._next < self._position:
            if not (skipped := response.raw.read(min(self._position - self._next, 1 << 20))):
                return b""
            self._next += len(skipped)
        data = response.raw.read(size)
        self._next += len(data)
        return data

    def _drop_response(self) -> None:
        if self._response is not None:
            with contextlib.suppress(OSError):
                self._response.close()
        self._response = None

"""The Hugging Face Hub on loopback, with its limits for anonymous users, its paging and its download server."""

import contextlib
import hashlib
import json
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, quote, unquote, urlsplit

PAGE = 1000


class Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_GET(self):
        site = self.server.site
        status, body, headers = site.faults.pop(0) if site.faults else site.answer(self)
        if status == 200 and site.has_ranges and (wanted := self.headers["Range"]):
            first, last = wanted.removeprefix("bytes=").split("-")
            whole, body = len(body), body[int(first) : int(last or len(body)) + 1]
            span = f"{first}-{int(first) + len(body) - 1}" if body else "*"
            status, headers = 206 if body else 416, headers | {"Content-Range": f"bytes {span}/{whole}"}
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if site.breaks and len(body) > 100:
            site.breaks, body, self.close_connection = site.breaks - 1, body[: len(body) // 2], True
        site.sent += len(body)
        with contextlib.suppress(ConnectionError):
            self.wfile.write(body)

    def log_message(self, *_):
        pass


class Site:
    """A plain web server. `faults` are answered first, and `breaks` answers stop half-way."""

    def __init__(self):
        self.files, self.faults, self.breaks, self.has_ranges, self.sent, self.tokens = {}, [], 0, True, 0, set()
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.server.site, self.server.handle_error = self, lambda *_: None  # A client may hang up.
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        self.server.shutdown()
        self.server.server_close()

    def answer(self, request):
        self.tokens.add(request.headers["Authorization"])
        path = unquote(urlsplit(request.path).path)[1:]
        if path in self.files:
            return 200, self.files[path], {"ETag": f'"{hash(self.files[path])}"'}
        prefix = f"{path.rstrip('/')}/".lstrip("/")
        below = {
            "".join(name.removeprefix(prefix).partition("/")[:2]) for name in self.files if name.startswith(prefix)
        }
        if below and path != prefix:
            return 301, b"", {"Location": f"/{prefix}"}
        page = "".join(f'<a href="{quote(name)}">x</a>' for name in ["../", *below])
        return 200 if below else 404, page.encode(), {"Content-Type": "text/html"}


class Hub(Site):
    """It holds the data set lab/notes. Files other than the card are on a second server, as with Git LFS."""

    def __init__(self):
        super().__init__()
        self.downloads, self.commits, self.trees = Site(), {}, {}
        self.limits, self.window = {"api": 500, "resolvers": 3000}, 300
        self.calls, self.refused, self._used, self._start = Counter(), 0, Counter(), time.monotonic()

    def close(self):
        self.downloads.close()
        super().close()

    def publish(self, files, revision="main"):
        tree = {name: (hashlib.sha1(content).hexdigest(), len(content)) for name, content in sorted(files.items())}
        self.downloads.files |= {tree[name][0]: content for name, content in files.items()}
        commit = self.commits[revision] = hashlib.sha1(repr(tree).encode()).hexdigest()
        self.trees[commit] = tree
        return commit

    def answer(self, request):
        self.tokens.add(request.headers["Authorization"])
        url = urlsplit(request.path)
        if refusal := self._count("resolvers" if "/resolve/" in url.path else "api"):
            return refusal
        action, revision, path = map(unquote, [*url.path.partition("/lab/notes/")[2].split("/", 2), "", ""][:3])
        if (commit := self.commits.get(revision, revision)) not in self.trees:
            return (404 if action else 401), b"{}", {}
        tree = self.trees[commit]
        if action == "revision":
            return 200, json.dumps({"id": "lab/notes", "sha": commit}).encode(), {}
        if action == "resolve" and path in tree:
            if path == "README.md":
                return 200, self.downloads.files[tree[path][0]], {}
            return 302, b"", {"Location": f"{self.downloads.url}/{tree[path][0]}?signature=x"}
        if action == "tree" and (below := [name for name in tree if name.startswith(f"{path}/".lstrip("/"))]):
            return self._page(url, tree, below)
        return 404, b"{}", {"X-Error-Code": "EntryNotFound"}

    def _page(self, url, tree, names):
        query = parse_qs(url.query)
        assert query["recursive"] == ["true"]
        items = [
            {"type": "directory", "path": folder, "oid": "0"}
            for folder in sorted({n.rpartition("/")[0] for n in names})
        ]
        items += [{"type": "file", "path": name, "oid": tree[name][0], "size": tree[name][1]} for name in names]
        end = int(query.get("cursor", [0])[0]) + PAGE
        link = {"Link": f'<{self.url}{url.path}?recursive=true&cursor={end}>; rel="next"'} if end < len(items) else {}
        return 200, json.dumps(items[end - PAGE : end]).encode(), link

    def _count(self, bucket):
        if (now := time.monotonic()) - self._start > self.window:
            self._used, self._start = Counter(), now
        self.calls[bucket] += 1
        self._used[bucket] += 1
        if self._used[bucket] <= self.limits[bucket]:
            return None
        self.refused += 1
        return 429, b"{}", {"RateLimit": f'"{bucket}";r=0;t={int(self._start + self.window - now)}'}

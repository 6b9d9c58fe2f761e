"""A stand-in for S3 on loopback, as far as pyarrow reads through it."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.sax.saxutils import escape

_PAGE = 2


class S3StandIn(ThreadingHTTPServer):
    """One bucket, in `objects`. Every other page of a listing is empty, as S3's may be after many deletes.

    `faults` holds what the next downloads get in place of their bytes: an HTTP status, or "cut" for half of them.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.objects, self.faults, self.requests, self.key = {}, [], [], "test-key"
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def listing(self, query):
        prefix, delimiter = query.get("prefix", ""), query.get("delimiter")
        names = [name for name in self.objects if name.startswith(prefix)]
        if delimiter:
            names = [prefix + "".join(name[len(prefix) :].partition(delimiter)[:2]) for name in names]
        names, page = sorted(set(names)), int(query.get("continuation-token", 0))
        if query.get("max-keys") == "1":  # asks only whether a folder exists
            names, page = names[:1], 1
        shown = names[page // 2 * _PAGE :][:_PAGE] if page % 2 else []
        more = (page + 1) // 2 * _PAGE < len(names)
        entries = "".join(
            f"<CommonPrefixes><Prefix>{escape(name)}</Prefix></CommonPrefixes>"
            if delimiter and name.endswith(delimiter) and name != prefix
            else f"<Contents><Key>{escape(name)}</Key><Size>{len(self.objects[name])}</Size></Contents>"
            for name in shown
        )
        token = f"<NextContinuationToken>{page + 1}</NextContinuationToken>" if more else ""
        facts = f"<KeyCount>{len(shown)}</KeyCount><IsTruncated>{str(more).lower()}</IsTruncated>"
        return f"<ListBucketResult>{facts}{token}{entries}</ListBucketResult>".encode()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, url = self.server, urlsplit(self.path)
        name, query = unquote(url.path).removeprefix("/bucket").removeprefix("/"), dict(parse_qsl(url.query))
        server.requests.append((self.command, query.get("prefix", name), self.headers["Range"]))
        if f"Credential={server.key}/" not in self.headers.get("Authorization", ""):
            return self._reply(403, b"<Error><Code>AccessDenied</Code><Message>Access Denied</Message></Error>")
        if not name:
            return self._reply(200, server.listing(query))
        if (data := server.objects.get(name)) is None:
            return self._reply(404, b"<Error><Code>NoSuchKey</Code></Error>")
        tag = {"ETag": f'"{hashlib.md5(data).hexdigest()}"', "Last-Modified": "Wed, 01 Jan 2020 00:00:00 GMT"}
        if self.command == "HEAD":
            return self._reply(200, data, tag)
        first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
        fault = server.faults.pop(0) if server.faults else None
        if isinstance(fault, int):
            return self._reply(fault, b"<Error><Code>SlowDown</Code></Error>")
        place = {"Content-Range": f"bytes {first}-{last}/{len(data)}"}
        return self._reply(206, data[first : last + 1], tag | place, cut=fault == "cut")

    do_HEAD = do_GET

    def do_PUT(self):
        self._reply(400, b"<Error><Code>InvalidRequest</Code><Message>The copy source is too large</Message></Error>")

    def _reply(self, status, body, headers=(), cut=False):
        self.send_response(status)
        for name, value in dict(headers, **{"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body[: len(body) // 2] if cut else body)

    def log_message(self, *_):
        pass

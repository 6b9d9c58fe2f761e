"""A small HTTP server that answers a POST of JSON rows with the batch that an output's job makes of them.

    python pipelines/serve.py out --port 8000
    curl localhost:8000 -d '[{"user": 7, "item": "tea", "time": 11}]'

A real service would hand the batch to its model where this one writes it as JSON. It has no authentication, so it
listens only on this machine.
"""

import argparse
import json
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np

import beam_tensor as bt

MAX_REQUEST_BYTES = 16 << 20


def make_server(output: str, port: int) -> ThreadingHTTPServer:
    transform = bt.load_transform(output)  # once: all threads share it

    class Handler(BaseHTTPRequestHandler):
        timeout = 30

        def do_POST(self) -> None:
            length = self.headers.get("Content-Length", "")
            if not length.isdecimal() or int(length) > MAX_REQUEST_BYTES:
                self.answer(HTTPStatus.BAD_REQUEST, {"error": f"Give a Content-Length of at most {MAX_REQUEST_BYTES}."})
                return
            try:
                batch = transform(json.loads(self.rfile.read(int(length))))
            except (bt.TensorError, json.JSONDecodeError, UnicodeDecodeError) as error:
                self.answer(HTTPStatus.BAD_REQUEST, {"error": str(error)})
            else:
                self.answer(HTTPStatus.OK, batch)

        def answer(self, status: HTTPStatus, content: object) -> None:
            body = json.dumps(content, default=as_json).encode()
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    return ThreadingHTTPServer(("127.0.0.1", port), Handler)


def as_json(value: object) -> object:
    """Arrays become lists, and times text."""
    if isinstance(value, np.ndarray):
        return (value.astype(str) if value.dtype.kind == "M" else value).tolist()
    return str(value)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("output", help="the folder of a finished output")
    parser.add_argument("--port", type=int, default=8000, help="0 takes any free one")
    arguments = parser.parse_args()
    with make_server(arguments.output, arguments.port) as server:
        print(f"Serving {arguments.output} on http://127.0.0.1:{server.server_port}", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main()

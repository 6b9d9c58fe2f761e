"""A stand-in for the parts of Dataflow and Cloud Storage that a submission talks to. It runs no job by itself."""

import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import google_crc32c
from apache_beam.portability import common_urns
from apache_beam.portability.api import beam_runner_api_pb2

BUCKET = "staging"
PROJECT = "some-project"
REGION = "us-central1"
JOB_ID = "job-1"

_BUCKET_ROUTE = f"/storage/v1/b/{BUCKET}"
_JOBS_ROUTE = f"/v1b3/projects/{PROJECT}/locations/{REGION}/jobs"


class DataflowStandIn(ThreadingHTTPServer):
    """Keeps uploads under `folder` and job requests in `requests`; a job is in whatever `state` the test sets."""

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder = folder
        self.requests = []
        self.state = "JOB_STATE_RUNNING"
        self.messages = []
        # Beam speaks REST, rather than gRPC over TLS, only to a host that is spelled this way.
        self.url = f"http://localhost:{self.server_port}"
        self.options = [
            f"--project={PROJECT}",
            f"--region={REGION}",
            f"--temp_location=gs://{BUCKET}/temp",
            "--no_auth",
        ]
        self.endpoint_option = f"--dataflow_endpoint={self.url}"
        self.variables = {"STORAGE_EMULATOR_HOST": self.url}
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def fail_with(self, text):
        """Fail the job once the launcher has read this in its log."""
        message = {"id": "1", "time": "2020-01-01T00:00:00Z", "messageImportance": "JOB_MESSAGE_ERROR"}
        self.messages.append({**message, "messageText": text})

    def file(self, url):
        return self.folder / url.removeprefix(f"gs://{BUCKET}/")

    def staged(self, pattern):
        return sorted(self.folder.rglob(pattern))

    def staged_graph(self):
        """The pipeline proto, with the files that it depends on pointing at their uploaded copies."""
        (file,) = self.staged("pipeline.pb")
        graph = beam_runner_api_pb2.Pipeline.FromString(file.read_bytes())
        for environment in graph.components.environments.values():
            for dependency in environment.dependencies:
                upload = beam_runner_api_pb2.ArtifactUrlPayload.FromString(dependency.type_payload)
                local = beam_runner_api_pb2.ArtifactFilePayload(path=str(self.file(upload.url)), sha256=upload.sha256)
                dependency.type_urn = common_urns.artifact_types.FILE.urn
                dependency.type_payload = local.SerializeToString()
        return graph

    def job(self):
        name = json.loads(self.requests[-1])["name"]
        return {"id": JOB_ID, "name": name, "projectId": PROJECT, "location": REGION, "currentState": self.state}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path = urlsplit(self.path).path
        if path == _BUCKET_ROUTE:
            self._reply({"name": BUCKET})
        elif path == f"{_JOBS_ROUTE}/{JOB_ID}":
            self._reply(self.server.job())
        elif path == f"{_JOBS_ROUTE}/{JOB_ID}/messages":
            if self.server.messages:
                self.server.state = "JOB_STATE_FAILED"
            self._reply({"jobMessages": self.server.messages})
        elif path == f"{_JOBS_ROUTE}/{JOB_ID}/metrics":
            self._reply({})
        else:
            self._not_found()

    def do_POST(self):
        url, body = urlsplit(self.path), self._body()
        if url.path == _JOBS_ROUTE:
            self.server.requests.append(body)
            self._reply(self.server.job())
        elif url.path == f"/upload{_BUCKET_ROUTE}/o":
            self._reply({}, location=f"{self.server.url}/resume?name={json.loads(body)['name']}")
        else:
            self._not_found()

    def do_PUT(self):
        (name,) = parse_qs(urlsplit(self.path).query)["name"]
        body = self._body()
        file = self.server.file(name)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(body)
        checksum = base64.b64encode(google_crc32c.Checksum(body).digest()).decode()
        self._reply({"name": name, "size": len(body), "crc32c": checksum})

    def _body(self):
        return self.rfile.read(int(self.headers["Content-Length"]))

    def _not_found(self):
        self._reply({"error": {"code": 404, "message": f"The stand-in has no {self.path}"}}, status=404)

    def _reply(self, content, status=200, location=None):
        body = json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        if location:
            self.send_header("Location", location)
        self.end_headers()
        self.wfile.write(body)

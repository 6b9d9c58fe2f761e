"""Holding a job at a known point, so that a test can act mid-job without racing it."""

import shutil
import time

STAGED_SHARD = "_beam-tensor-temp-"

# Python imports `sitecustomize` at start-up, so this reaches any worker without a hook in the product.
_HOOK = """
import collections, os, sys, time

seen = collections.Counter()

def hold(path):
    for name in {names!r}:
        if name in repr(path):
            seen[name] += 1
            while seen[name] > {let_through} and not os.path.exists({folder!r} + "/open"):
                os.makedirs({folder!r} + "/reached/" + name, exist_ok=True)
                time.sleep(0.1)

# pyarrow's requests raise no audit event, so the function that finds each URL's bucket is wrapped as it is imported.
class HoldUrls:
    def find_spec(self, name, path, target=None):
        if name == "beam_tensor.storage.url_store":
            from beam_tensor.storage import buckets
            locate = buckets.locate
            buckets.locate = lambda url: hold(url) or locate(url)

sys.addaudithook(lambda event, arguments: event in ("open", "http.client.send") and hold(arguments))
sys.meta_path.insert(0, HoldUrls())
"""


class Gate:
    """Until `open`, a process started with `variables` waits before any file or request with one of `names` in it."""

    def __init__(self, folder, *names, let_through=0):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        self._folder, self._names = folder, names
        (folder / "sitecustomize.py").write_text(_HOOK.format(folder=str(folder), names=names, let_through=let_through))
        self.variables = {"PYTHONPATH": folder}

    def is_reached(self):
        return all((self._folder / "reached" / name).exists() for name in self._names)

    def seconds_held(self):
        return time.time() - (self._folder / "reached").stat().st_mtime if self.is_reached() else 0

    def open(self):
        (self._folder / "open").touch()

"""Changing what an output stores, which spares running a job for each case."""

import json

import numpy as np

import beam_tensor as bt


def rewrite_manifest(out, change):
    for path in out.rglob("_manifest.json"):
        manifest = json.loads(path.read_text())
        change(manifest)
        path.write_text(json.dumps(manifest))


def with_job(out, steps, **keys):
    rewrite_manifest(out, lambda manifest: manifest["job"].update({"steps": steps, "serve": [], **keys}))
    return bt.load_transform(out)


def as_lists(batch):
    return {name: [np.asarray(row).tolist() for row in array] for name, array in batch.items()}

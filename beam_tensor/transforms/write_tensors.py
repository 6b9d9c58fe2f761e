"""Writing shards and their manifest."""

import uuid
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import apache_beam as beam

from beam_tensor.engine.apply import apply
from beam_tensor.engine.options import asks_for_dry_run
from beam_tensor.engine.transform import Transform, arguments_of
from beam_tensor.errors import TensorError
from beam_tensor.plan.builder import Applied, Builder
from beam_tensor.plan.graph import Node
from beam_tensor.plan.writing import sink_node
from beam_tensor.storage.outputs.destination import Destination, check_folder_name
from beam_tensor.storage.outputs.step import WriteStep


class WriteTensors(Transform):
    """Write `part-00000000.<format>`, ... in row order, and then `_manifest.json`, which marks the output finished.

    `format` is "parquet", "arrow", "safetensors", "megatron", "jsonl" or "tfrecord". The last two are compressed as
    "jsonl.gz" and "tfrecord.gz". A batch never spans two shards. A finished output is replaced only with `overwrite`,
    and stays whole until the new shards are all written. The result is a PCollection of one dict: the manifest.

    Each chunk becomes one shard, unless `shard_bytes` is set. Chunks are then joined into even shards of up to that
    size. For "megatron" the default is 4 GiB.

    A dict of PCollections goes to a folder for each name, and is committed as one. The result then has each manifest
    under its name, and `format` may be a dict by the same names.
    """

    is_job_step = False
    __init__ = arguments_of(WriteStep)

    def display_data(self) -> dict[str, Any]:
        return {"path": self.step.folder, "format": str(self.step.format), "overwrite": self.step.overwrite}

    def add_to(self, builder: Builder, rows: Any, label: str) -> Applied:
        if isinstance(rows, Mapping):
            named = {check_folder_name("WriteTensors", name): each for name, each in rows.items()}
        elif isinstance(rows, Node):
            named = {"": rows}
        else:
            raise TensorError("WriteTensors takes a PCollection, or a dict of them by name.")
        run = uuid.uuid4().hex[:12]
        destination = Destination(self.step.folder, self.step.outputs(named, run))
        return Applied(sink_node(destination, list(named.values()), label, builder.settings))

    def finish(self, pcoll: beam.PCollection) -> beam.PCollection:
        if asks_for_dry_run(pcoll.pipeline):
            raise TensorError(
                f"Only Dataflow's runner knows --dry_run, so this one would write {self.step.folder}. "
                "Leave the option out, or build the pipeline without running it."
            )
        return pcoll | "Result" >> apply(partial(_by_name, self.step.folder), dict[str, Any])


def _by_name(root: str, manifests: dict[str, Any]) -> Iterator[dict[str, Any]]:
    yield manifests.get(root) or {folder.removeprefix(f"{root}/"): each for folder, each in manifests.items()}

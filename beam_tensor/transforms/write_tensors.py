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
    """Write the rows in order to files called shards, and then `_manifest.json`, which marks the output finished.

    A batch never spans two shards. The result is a PCollection of one dict, the manifest.

    Given a dict of PCollections, it writes a folder for each name, and finishes them all together. The result is then a
    dict from each name to its manifest.

    Args:
        path: The folder to write.
        format: "parquet", "arrow", "safetensors", "megatron", "jsonl", "jsonl.gz", "tfrecord" or "tfrecord.gz". For a
            dict of PCollections, it may be a dict with the same names.
        overwrite: Whether a finished output may be replaced. It stays whole until all the new shards are written.
        shard_bytes: Make shards of up to this size. By default each chunk of `--tensor_chunk_bytes` becomes a shard,
            except that "megatron" makes shards of up to 4 GiB.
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

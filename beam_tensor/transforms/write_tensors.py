"""Writing shards and their manifest."""

import uuid
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import apache_beam as beam

from beam_tensor.engine.apply import apply
from beam_tensor.engine.outline import outline_of
from beam_tensor.engine.positions import settled
from beam_tensor.engine.provenance import input_list, paths_read
from beam_tensor.engine.transform import Transform, arguments_of
from beam_tensor.engine.writing import Member, write
from beam_tensor.errors import TensorError
from beam_tensor.storage.outputs.destination import Destination, check_folder_name
from beam_tensor.storage.outputs.step import WriteStep


class WriteTensors(Transform):
    """Write `part-00000000.<format>`, ... in row order, and then `_manifest.json`, which marks the output finished.

    `format` is "parquet", "arrow", "safetensors" or "megatron". A batch never spans two shards. A finished output is
    replaced only with `overwrite`, and stays whole until the new shards are all written. The result is a PCollection
    of one dict: the manifest.

    A dict of PCollections goes to a folder for each name, and is committed as one. The result then has each manifest
    under its name.
    """

    is_job_step = False
    step: WriteStep
    __init__ = arguments_of(WriteStep)

    def display_data(self) -> dict[str, Any]:
        return {"path": self.step.folder, "format": self.step.format, "overwrite": self.step.overwrite}

    def build(self, rows: Any) -> beam.PCollection:
        if isinstance(rows, Mapping) and rows:
            named = {check_folder_name("WriteTensors", name): pcoll for name, pcoll in rows.items()}
        elif isinstance(rows, beam.PCollection):
            named = {"": rows}
        else:
            raise TensorError("WriteTensors takes a PCollection, or a dict of them by name.")
        run = uuid.uuid4().hex[:12]
        destination = Destination(self.step.folder, tuple(self.step.output(name, run) for name in named))
        members = [pcoll | f"Rows {name}" >> Numbered() for name, pcoll in named.items()]
        manifests = write_numbered(destination, members)
        return manifests | "Result" >> apply(partial(_result, list(named)), dict[str, Any])


class Numbered(beam.PTransform):
    """Gives each of several outputs a scope of its own for the labels of its steps."""

    def expand(self, pcoll: beam.PCollection) -> beam.PCollection:
        return settled("WriteTensors", pcoll)


def write_numbered(
    destination: Destination, members: Sequence[beam.PCollection], job: dict[str, Any] | None = None
) -> beam.PCollection:
    described = [Member(chunks, outline_of(chunks), input_list(chunks)) for chunks in members]
    return write(destination, described, _fitted_of(members), paths_read(members[0].pipeline), job)


def _fitted_of(members: Sequence[beam.PCollection]) -> dict[str, beam.PCollection]:
    fitted: dict[str, beam.PCollection] = {}
    for chunks in members:
        for name, tables in outline_of(chunks).fitted.items():
            if fitted.setdefault(name, tables) is not tables:
                raise TensorError(
                    f"WriteTensors: column {name!r} was fitted separately for two outputs, so they would not agree. "
                    "Fit it before they part, or on the dict of splits with `fit_on`."
                )
    return fitted


def _result(names: list[str], manifests: dict[str, Any]) -> Iterator[dict[str, Any]]:
    named = dict(zip(names, manifests.values(), strict=True))
    yield named.get("", named)

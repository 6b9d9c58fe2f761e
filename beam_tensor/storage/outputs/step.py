"""The arguments of `WriteTensors`, checked."""

import os

from beam_tensor.arguments import check_choice, check_count, check_flag
from beam_tensor.errors import TensorError
from beam_tensor.steps.step import Step
from beam_tensor.storage.labels import short_name
from beam_tensor.storage.outputs.formats import FORMATS
from beam_tensor.storage.outputs.staging import Output
from beam_tensor.storage.store import absolute

# Megatron takes its validation split from every shard, and refuses a shard that is too small to give one.
_MEGATRON_SHARD_BYTES = 4 << 30


class WriteStep(Step):
    name = "WriteTensors"

    def __init__(
        self,
        path: str | os.PathLike[str],
        format: str = "parquet",
        overwrite: bool = False,
        *,
        shard_bytes: int | None = None,
    ) -> None:
        if not isinstance(path, str | os.PathLike) or path == "":
            raise TensorError(f"WriteTensors: path must be a folder, not {path!r}.")
        self.folder = absolute(path)
        self.format = check_choice("WriteTensors: format", format, list(FORMATS))
        self.overwrite = check_flag("WriteTensors: overwrite", overwrite)
        self.shard_bytes = _MEGATRON_SHARD_BYTES if self.format == "megatron" else None
        if shard_bytes is not None:
            self.shard_bytes = check_count("WriteTensors: shard_bytes", shard_bytes)
        self.label = short_name(self.folder)

    def output(self, name: str, run: str) -> Output:
        """Return the output in the subfolder `name`, or in the folder itself if that is empty."""
        folder = f"{self.folder}/{name}" if name else self.folder
        return Output(folder, self.format, self.overwrite, run, self.shard_bytes)

"""The arguments of `WriteTensors`, checked."""

import os
from collections.abc import Collection, Mapping

from beam_tensor.arguments import check_choice, check_count, check_flag
from beam_tensor.errors import TensorError, suggest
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
        format: str | Mapping[str, str] = "parquet",
        overwrite: bool = False,
        *,
        shard_bytes: int | None = None,
    ) -> None:
        if not isinstance(path, str | os.PathLike) or path == "":
            raise TensorError(f"WriteTensors: path must be a folder, not {path!r}.")
        self.folder = absolute(path)
        for each in format.values() if isinstance(format, Mapping) else [format]:
            check_choice("WriteTensors: format", each, list(FORMATS))
        self.format = dict(format) if isinstance(format, Mapping) else format
        self.overwrite = check_flag("WriteTensors: overwrite", overwrite)
        self.shard_bytes = None if shard_bytes is None else check_count("WriteTensors: shard_bytes", shard_bytes)
        self.label = short_name(self.folder)

    def outputs(self, names: Collection[str], run: str) -> tuple[Output, ...]:
        """Return the outputs of all the splits or branches, which have a / between the parts of their names."""
        known = dict.fromkeys(key for name in names for key in _with_parents(name))
        for key in self.format if isinstance(self.format, Mapping) else ():
            if key not in known:
                mend = suggest(str(key), known) if known else "The rows are not split, so give one format."
                raise TensorError(f"WriteTensors: `format` names {key!r}, which is no split or branch. {mend}")
        return tuple(self.output(name, run) for name in names)

    def output(self, name: str, run: str) -> Output:
        """Return the output in the subfolder `name`, or in the folder itself if that is empty."""
        folder = f"{self.folder}/{name}" if name else self.folder
        format = self._format_of(name)
        shard_bytes = self.shard_bytes or (_MEGATRON_SHARD_BYTES if format == "megatron" else None)
        return Output(folder, format, self.overwrite, run, shard_bytes)

    def _format_of(self, name: str) -> str:
        if isinstance(self.format, str):
            return self.format
        for key in _with_parents(name):
            if key in self.format:
                return self.format[key]
        raise TensorError(
            f"WriteTensors: `format` has no entry for {name or 'the rows'!r}. Add one, or give one format."
        )


def _with_parents(name: str) -> list[str]:
    """
    >>> _with_parents("tokens/train")
    ['tokens/train', 'tokens']
    """
    return [name, *_with_parents(name.rpartition("/")[0])] if name else []

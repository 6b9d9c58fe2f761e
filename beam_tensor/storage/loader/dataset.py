"""`open_dataset`: which batches a rank reads, and in what order."""

import copy
import operator
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, SupportsIndex, overload

import numpy as np
import pyarrow as pa

from beam_tensor.arguments import check_choice, check_count, check_names, require_columns
from beam_tensor.arrow.ragged import Indices
from beam_tensor.chunks import marks
from beam_tensor.errors import TensorError
from beam_tensor.storage.loader.arrays import Arrays, Batch, Column, check_array_names, choose_columns, gives_numbers
from beam_tensor.storage.loader.finding_roles import Stored
from beam_tensor.storage.loader.model_inputs import ModelInputs
from beam_tensor.storage.loader.preferences import PreferencePairs
from beam_tensor.storage.loader.shards import Shards
from beam_tensor.storage.loader.styles import Style, choose_style
from beam_tensor.storage.outputs.folders import open_manifest
from beam_tensor.storage.outputs.manifest import Manifest
from beam_tensor.storage.store import ReadableStore, absolute
from beam_tensor.storage.stores import store_without_beam

Conversion = Callable[[Batch], Batch]

# A style looks at this many rows when the output is opened.
_SAMPLE_ROWS = 16


def open_dataset(
    path: str | os.PathLike[str],
    *,
    rank: int = 0,
    world_size: int = 1,
    epoch: int | None = None,
    start: int = 0,
    seed: int = 0,
    columns: str | Sequence[str] | None = None,
    batch_size: int | None = None,
    consumed: int | None = None,
    remainder: str = "drop",
    tensors: str = "numpy",
    nulls: str = "error",
    style: str | None = None,
    model: Any = None,
    labels: str | None = None,
    loss_mask: str | None = None,
) -> "Dataset":
    """Open a finished output as a sequence of batches, each a dict of NumPy arrays.

    `epoch=None` keeps the stored order, and each `epoch` and `seed` give another order of the same batches. Ranks get
    equal numbers of them, and the last few are left out, unless `remainder` is "keep". To resume, `start` skips this
    rank's first steps, or `consumed` skips the epoch's first batches, however many ranks read them. `batch_size` is for
    an output that was not batched, and is 1 by default.

    `tensors="torch"` gives tensors, and leaves out columns that cannot be one. A null among numbers is an error, unless
    `nulls="mask"` asks for masked arrays.

    `style="transformers"` gives just the arguments of a model. Packed rows stay packed only if `model` is given, and
    keeps their sequences apart. `labels` and `loss_mask` name the columns that say what to train on, if their names are
    unusual. The styles "dpo" and "reward" give preference pairs in the columns of TRL's trainers.
    """
    check_count("open_dataset: world_size", world_size)
    for name, value in {"rank": rank, "start": start, "seed": seed}.items():
        check_count(f"open_dataset: {name}", value, least=0)
    for name, optional in {"epoch": epoch, "consumed": consumed}.items():
        check_count(f"open_dataset: {name}", 0 if optional is None else optional, least=0)
    check_choice("open_dataset: remainder", remainder, ["drop", "keep"])
    check_choice("open_dataset: tensors", tensors, ["numpy", "torch"])
    check_choice("open_dataset: nulls", nulls, ["error", "mask"])
    if start and consumed is not None:
        raise TensorError("open_dataset: `start` and `consumed` both say where to resume. Set only one.")
    if rank >= world_size:
        raise TensorError(f"open_dataset: rank counts from 0, so it must be below world_size {world_size}, not {rank}.")

    folder = absolute(path)
    store = store_without_beam(folder)
    manifest = open_manifest(store, folder)
    schema = manifest.decode_schema()
    names = schema.names if columns is None else check_names("open_dataset: columns", columns)
    require_columns("open_dataset", names, schema.names)
    stored = Stored(schema, names, partial(_first_rows, store, folder, manifest))
    styled = choose_style(stored, style, model, labels, loss_mask)
    shards = Shards(store, folder, manifest, _columns_to_read(stored, styled, tensors, nulls))
    convert = _to_torch(schema, styled) if tensors == "torch" else None

    if manifest.batches is None:
        batch_size = check_count("open_dataset: batch_size", 1 if batch_size is None else batch_size)
        batches = -(-manifest.rows // batch_size)
    elif batch_size is None:
        batches = manifest.batches
    else:
        raise TensorError(f"open_dataset: {folder} is already batched. Leave `batch_size` out.")
    steps = _steps(batches, rank, world_size, consumed or 0, remainder)
    if start > len(steps):
        raise TensorError(
            f"open_dataset: start is {start}, and an epoch has {len(steps)} steps for each rank. "
            "Count `start` from the beginning of the epoch."
        )
    return Dataset(shards, manifest, batches, batch_size, steps[start:], epoch, seed, styled, convert)


def _first_rows(store: ReadableStore, folder: str, manifest: Manifest, names: Sequence[str]) -> Arrays | None:
    if not manifest.rows:
        return None
    shards = Shards(store, folder, manifest, choose_columns(manifest.decode_schema(), names, masked=True))
    return shards.rows(0, min(manifest.rows, _SAMPLE_ROWS))


def _columns_to_read(stored: Stored, style: Style | None, tensors: str, nulls: str) -> list[Column]:
    schema = stored.schema
    if style:  # it refuses the nulls that matter, as `as_tensors` does
        return choose_columns(schema, style.columns, masked=True)
    columns = choose_columns(schema, stored.names, masked=nulls == "mask" or tensors == "torch")
    if tensors == "torch" and not (columns := [c for c in columns if gives_numbers(c, schema.field(c.name).type)]):
        raise TensorError(f"open_dataset: none of {list(stored.names)} can be a tensor. Pad or pack lists in the job.")
    if marks.has_row_mask(schema) and marks.ROW_MASK not in stored.names:
        columns += choose_columns(schema, [marks.ROW_MASK])  # without it, filler rows look real
    check_array_names(schema.field(column.name) for column in columns)
    return columns


def _to_torch(schema: pa.Schema, style: Style | None) -> Conversion:
    if isinstance(style, PreferencePairs):
        raise TensorError("open_dataset: TRL pads pairs and makes their tensors itself. Leave `tensors` out.")
    from beam_tensor.storage.loader.tensors import as_tensors  # loads PyTorch

    return partial(as_tensors, labels={"labels", *(f.name for f in schema if marks.mark_of(f, marks.LABELS))})


def _steps(batches: int, rank: int, world_size: int, consumed: int, remainder: str) -> range:
    """Return the places in the epoch's order that a rank reads."""
    if consumed > batches:
        raise TensorError(
            f"open_dataset: consumed is {consumed}, and an epoch has {batches} batches. "
            "Count `consumed` from the beginning of the epoch."
        )
    if remainder == "drop" and 0 < batches < world_size:
        raise TensorError(
            f"open_dataset: no rank would get a batch, as there are fewer batches ({batches}) than ranks "
            f'({world_size}). Make the batches smaller, or set `remainder` to "keep" to give them to the first ranks.'
        )
    left = batches - consumed
    return range(consumed + rank, batches - (left % world_size if remainder == "drop" else 0), world_size)


class Dataset:
    """The batches that one rank reads in one epoch. It can be indexed, sliced, iterated and pickled."""

    def __init__(
        self,
        shards: Shards,
        manifest: Manifest,
        batches: int,
        batch_size: int | None,
        steps: range,
        epoch: int | None,
        seed: int,
        style: Style | None,
        convert: Conversion | None,
    ) -> None:
        self._shards, self._manifest, self._batches, self._batch_size = shards, manifest, batches, batch_size
        self._steps, self._epoch, self._seed, self._style, self._convert = steps, epoch, seed, style, convert

    @property
    def manifest(self) -> dict[str, Any]:
        """What `_manifest.json` says of the whole output."""
        return self._manifest.model_dump(mode="json", by_alias=True)

    def collate(self, batches: Sequence[Mapping[str, Any]]) -> Batch:
        """Join any number of batches, or of rows from `to_huggingface`, into one. It is `Trainer`'s `data_collator`."""
        if not isinstance(self._style, ModelInputs):
            raise TensorError('collate: it joins the arguments of a model. Open the output with style="transformers".')
        return self._converted(self._style.collate(batches))

    def to_huggingface(self) -> Any:
        """Copy the batches' rows, without padding, into a `datasets.Dataset`, which is what TRL's trainers take."""
        if not self._style:
            raise TensorError("to_huggingface: open the output with a `style`, or read it with datasets.load_dataset.")
        import datasets  # type: ignore[import-not-found]

        # It caches the copy under a hash of this data set, which includes the output's digest.
        return datasets.Dataset.from_generator(self._rows)

    def __repr__(self) -> str:
        return f"Dataset(batches={len(self)}, epoch={self._epoch}, digest={self._manifest.digest!r})"

    def __len__(self) -> int:
        return len(self._steps)

    def __iter__(self) -> Iterator[Batch]:
        return map(self._read, self._steps)

    @overload
    def __getitem__(self, index: SupportsIndex) -> Batch: ...

    @overload
    def __getitem__(self, index: slice) -> "Dataset": ...

    def __getitem__(self, index: SupportsIndex | slice) -> "Batch | Dataset":
        if isinstance(index, slice):
            part = copy.copy(self)
            part._steps = self._steps[index]
            return part
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"There is no batch {index} in a data set of {len(self)}.")
        return self._read(self._steps[index])

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_order"}

    @cached_property
    def _order(self) -> Indices:
        # NumPy promises that a bit generator's raw output never changes. It does not promise that of `permutation`.
        bits = np.random.PCG64(np.random.SeedSequence(self._seed, spawn_key=(self._epoch or 0,)))
        return np.argsort(bits.random_raw(self._batches), kind="stable")

    def _read(self, step: int) -> Batch:
        arrays = self._arrays(step)
        return self._converted(self._style.batch(arrays) if self._style else arrays)

    def _rows(self) -> Iterator[dict[str, Any]]:
        assert self._style
        for step in self._steps:
            yield from self._style.rows(self._arrays(step))

    def _converted(self, batch: Batch) -> Batch:
        return self._convert(batch) if self._convert else batch

    def _arrays(self, step: int) -> Arrays:
        number = step if self._epoch is None else int(self._order[step])
        if (size := self._batch_size) is None:
            return self._shards.batch(number)
        return self._shards.rows(number * size, min((number + 1) * size, self._manifest.rows))

"""`style="transformers"`: a batch as the arguments of a model."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beam_tensor.arrow.ragged import sum_runs
from beam_tensor.chunks.marks import IGNORED_LABEL
from beam_tensor.errors import TensorError
from beam_tensor.storage.loader.arrays import Arrays, Batch
from beam_tensor.storage.loader.packed import Packing, packed_arguments, positions_of
from beam_tensor.storage.loader.roles import Roles
from beam_tensor.storage.loader.sequences import Sequences


@dataclass(frozen=True)
class ModelInputs:
    roles: Roles
    packing: Packing | None  # None gives each sequence a row of its own
    pad_id: int

    @property
    def columns(self) -> list[str]:
        return self.roles.columns

    def batch(self, arrays: Arrays) -> Batch:
        found, stored = self._read(arrays), arrays[self.roles.ids.name]
        # The stored width is kept where the rows are, so that a compiled model sees the shapes that the job chose.
        keeps_rows = self.packing or not self.roles.ids.padding.packed
        width = max(1, stored.shape[1]) if keeps_rows and stored.ndim > 1 else 1
        # Padding goes on the right, where no causal model can see it, even one that ignores masks and positions.
        batch = {name: sequences.padded(self._pad_values[name], width) for name, sequences in found.items()}
        if self.packing:
            return self._packed(batch)
        if self.roles.kind == "encoder-decoder":
            batch["labels"] = _targets(found["labels"], batch["input_ids"].shape[1])
        if self.roles.classes:  # a regression has no label that its loss leaves out, so filler rows go
            batch["labels"], row_mask = self.roles.read_classes(arrays), self.roles.ids.padding.row_mask
            return {name: array[arrays[row_mask] != 0] for name, array in batch.items()} if row_mask else batch
        return batch

    def rows(self, arrays: Arrays) -> Iterator[dict[str, Any]]:
        """Yield the rows of the batch without their padding, and without filler rows."""
        columns: dict[str, Any] = {name: sequences.split() for name, sequences in self._read(arrays).items()}
        if self.roles.classes:
            columns["labels"] = self.roles.read_classes(arrays)
        for values in zip(*columns.values(), strict=True):
            row = dict(zip(columns, values, strict=True))
            if self.packing:  # TRL's form of the boundaries
                row["seq_lengths"] = np.diff(np.flatnonzero(row["position_ids"] == 0), append=len(row["input_ids"]))
            if len(row["input_ids"]):
                yield row

    def collate(self, items: Sequence[Mapping[str, Any]]) -> Batch:
        """Join batches or rows. They may be of another data set, as `Trainer` has one collator for all."""
        batches = [_as_batch(item, self._pad_values) for item in items]
        if self.packing and not all("position_ids" in batch or "attention_mask" in batch for batch in batches):
            raise TensorError(
                "collate: packed rows came without their `position_ids`. Set `remove_unused_columns=False`."
            )
        names, is_packed = list(batches[0]), any("position_ids" in batch for batch in batches)
        if is_packed:
            names = ["input_ids", "labels", "position_ids"]
            for batch in batches:  # a padded row is a packed row of one sequence
                batch.setdefault("position_ids", np.indices(batch["input_ids"].shape)[1])
        joined = {name: _join([batch[name] for batch in batches], self._pad_values[name]) for name in names}
        return self._packed(joined) if is_packed else joined

    @property
    def _pad_values(self) -> dict[str, int]:
        masks = {"attention_mask": 0, "token_type_ids": 0}
        return {"input_ids": self.pad_id, "labels": IGNORED_LABEL, "position_ids": -1, **masks}

    def _read(self, arrays: Arrays) -> dict[str, Sequences]:
        """Return each of the model's arguments, with one of its sequences for each row of the batch."""
        found = self.roles.read(arrays)
        ids = found["input_ids"]
        if self.roles.kind in ("causal", None):
            # A causal model predicts a label from the cell before it, and a sequence's first cell has none.
            # Without a model, a first label that is not the first id may be a tagger's, which counts.
            labels = found["labels"].items
            unpredictable = ids.firsts & ((labels == ids.items) | (self.roles.kind == "causal"))
            found["labels"] = ids._replace(items=np.where(unpredictable, IGNORED_LABEL, labels))
        if not self.packing:
            return found | {"attention_mask": ids._replace(items=np.ones_like(ids.items))}
        found["position_ids"] = ids._replace(items=positions_of(ids.firsts))
        row_lengths = sum_runs(ids.lengths, self.roles.ids.sequences_in_rows(arrays))
        return {name: sequences._replace(lengths=row_lengths) for name, sequences in found.items()}

    def _packed(self, batch: Arrays) -> Batch:
        """Add the boundaries to rows whose positions are -1 on padding."""
        positions = batch["position_ids"]
        starts = (positions == 0) | np.diff(positions < 0, prepend=False)
        packed = packed_arguments(starts, self.packing or "boundaries")
        return {"input_ids": batch["input_ids"], "labels": batch["labels"]} | packed


def _targets(labels: Sequences, ids_width: int) -> NDArray[Any]:
    """Pad an encoder-decoder's labels to another width than the ids', so that a causal model refuses them."""
    width = labels.lengths.max(initial=1)
    return labels.padded(IGNORED_LABEL, width + (width == ids_width))


def _as_batch(item: Mapping[str, Any], names: Mapping[str, int]) -> Arrays:
    arrays = {name: np.asarray(value) for name, value in item.items() if name in names}
    arrays = {name: array.astype(np.float32) if array.dtype.kind == "f" else array for name, array in arrays.items()}
    return arrays if arrays["input_ids"].ndim == 2 else {name: array[None] for name, array in arrays.items()}


def _join(parts: Sequence[NDArray[Any]], value: int) -> NDArray[Any]:
    if parts[0].ndim == 2:
        width = max(part.shape[1] for part in parts)
        parts = [np.pad(part, [(0, 0), (0, width - part.shape[1])], constant_values=value) for part in parts]
    return np.concatenate(parts)

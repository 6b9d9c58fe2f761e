"""Reading a model's ids and labels from the columns that hold them, and from those that qualify them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from beam_tensor.arrow.ragged import sum_runs
from beam_tensor.chunks import marks
from beam_tensor.errors import TensorError
from beam_tensor.storage.loader.arrays import Arrays
from beam_tensor.storage.loader.models import Kind
from beam_tensor.storage.loader.sequences import SequenceColumn, Sequences, refuse_nulls

ATTENTION_MASK, TOKEN_TYPES, SEQ_LENGTHS = "attention_mask", "token_type_ids", "seq_lengths"


@dataclass(frozen=True)
class Roles:
    kind: Kind | None  # None if no model was given, and the columns do not tell
    ids: SequenceColumn
    labels: SequenceColumn | None
    classes: str | None  # labels of a classifier, which has one for each row
    loss_masks: Sequence[SequenceColumn]
    attention_mask: SequenceColumn | None  # of rows that another tool padded
    boundaries: SequenceColumn | None  # of rows that another tool packed
    token_types: SequenceColumn | None

    @property
    def columns(self) -> list[str]:
        read = [self.ids, self.labels, *self.loss_masks, self.attention_mask, self.boundaries, self.token_types]
        names = [name for column in read if column for name in column.columns]
        return list(dict.fromkeys([*names, self.classes] if self.classes else names))

    def read(self, arrays: Arrays) -> dict[str, Sequences]:
        """Return the sequences without their padding, under the names of a model's arguments."""
        ids = self.ids.read(arrays)
        found = {"input_ids": ids}
        if self.token_types:
            found[TOKEN_TYPES] = self._per_id(self.token_types, arrays, ids, usual=0)
        if self.kind in (None, "causal") or (self.kind == "encoder" and self.labels):
            found["labels"] = self._token_labels(arrays, ids)
        if self.attention_mask or self.boundaries:
            found = self._undo_layout(found, arrays)
        if self.kind == "encoder-decoder" and self.labels:
            found["labels"] = self.labels.read(arrays)
        return found

    def read_classes(self, arrays: Arrays) -> np.ndarray:
        assert self.classes
        classes = refuse_nulls(self.classes, arrays[self.classes])
        return classes.astype(np.float32 if classes.dtype.kind == "f" else np.int64)

    def _token_labels(self, arrays: Arrays, ids: Sequences) -> Sequences:
        labels = self.labels.read(arrays) if self.labels else ids
        if self.labels and not labels.lines_up_with(ids):
            raise TensorError(
                f"open_dataset: the model needs a label for each id, but {self.labels.name!r} has other lengths. "
                "If it is the target of an encoder-decoder, give that as `model`. If only one of the two was cut, "
                f"name both in one Pad or Pack. To train on every id, set `columns` to {self.ids.name!r}."
            )
        for column in self.loss_masks:
            mask = self._aligned(column, column.read(arrays, np.float64), ids).items
            if not np.isin(mask, (0, 1)).all():
                raise TensorError(f"open_dataset: {column.name!r} is a mask, so it may hold only 0 and 1.")
            labels = labels._replace(items=np.where(mask, labels.items, marks.IGNORED_LABEL))
        return labels

    def _undo_layout(self, found: dict[str, Sequences], arrays: Arrays) -> dict[str, Sequences]:
        """Remove another tool's padding, and cut the rows that it packed."""
        ids = found["input_ids"]
        firsts = self._firsts(self.boundaries, arrays, ids) if self.boundaries else ids._replace(items=ids.firsts)
        if self.attention_mask:
            real = self._per_id(self.attention_mask, arrays, ids, usual=1).items != 0
            found, firsts = {name: sequences.where(real) for name, sequences in found.items()}, firsts.where(real)
        if _starts_inside(firsts):
            found = {name: sequences.cut_at(firsts.items | firsts.firsts) for name, sequences in found.items()}
        return found

    def _per_id(self, column: SequenceColumn, arrays: Arrays, ids: Sequences, usual: int) -> Sequences:
        """Read an entry for each id. A column that holds only the `usual` value also fits ids that were cut."""
        stored = column.read(arrays)
        if (stored.items == usual).all():
            return ids._replace(items=np.full_like(ids.items, usual))
        return self._aligned(column, stored, ids)

    def _firsts(self, column: SequenceColumn, arrays: Arrays, ids: Sequences) -> Sequences:
        """Return a flag for each id, which is true where another tool's packing starts a sequence."""
        stored = column.read(arrays)
        if column.name == SEQ_LENGTHS:
            firsts = Sequences(np.empty(stored.items.sum(), bool), stored.items).firsts
            flags = Sequences(firsts, sum_runs(stored.items, stored.lengths))
        else:
            flags = stored._replace(items=stored.items == 0)
        return self._aligned(column, flags, ids) if _starts_inside(flags) else ids._replace(items=ids.firsts)

    def _aligned(self, column: SequenceColumn, sequences: Sequences, ids: Sequences) -> Sequences:
        if not sequences.lines_up_with(ids):
            raise TensorError(
                f"open_dataset: {column.name!r} needs an entry for each id in {self.ids.name!r}, but has other "
                "lengths. Name both in each step of the job that cuts the ids."
            )
        return sequences


def _starts_inside(flags: Sequences) -> bool:
    """Tell whether a flag is true anywhere but at the start of a row."""
    return bool((flags.items & ~flags.firsts).any())

"""Finding the values outside the core on one worker. Only the distinct values are in memory, and the rows on disk.

Each value gets a number, and each row is stored as the numbers of its values. A pass over those rows drops the ones
that hold a value with too few rows left. Passes are repeated until one drops nothing.
"""

import tempfile
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from beam_tensor.errors import TensorError
from beam_tensor.kernels.hashing import Words
from beam_tensor.kernels.k_core import drop_rare_rows, number_hashes

# Every worker gets the hashes of the dropped values as one element, which Beam caps at 2 GiB.
MAX_VALUES = 50_000_000
# How many bytes of rows are read at a time. Fewer than that never reach the disk.
_BLOCK_BYTES = 1 << 24


def summary_of(hashes: Words, values: NDArray[np.int32]) -> pa.Table:
    """Return a chunk's distinct values, and its rows as indices into those, as a table of one row."""
    parts: dict[str, np.ndarray] = {"hashes": hashes.ravel(), "values": values.ravel()}
    return pa.table({name: pa.LargeListArray.from_arrays([0, len(part)], part) for name, part in parts.items()})


class Peeling:
    """Takes summaries one by one, and gives the hashes of the values that are dropped."""

    def __init__(self, min_counts: Sequence[int]) -> None:
        self._min_counts = np.array(min_counts, np.int64)
        # For each of the first `_size` numbers: the two halves of its value's hash, and how many rows hold it.
        self._size, self._hashes, self._counts = 0, np.empty((0, 2), np.uint64), np.empty(0, np.int64)
        self._slots = np.zeros(1, np.int32)
        self._rows = tempfile.SpooledTemporaryFile(_BLOCK_BYTES)  # noqa: SIM115 (`result` closes it)

    def add(self, batch: pa.RecordBatch | pa.Table) -> None:
        for hashes, values in zip(batch["hashes"], batch["values"], strict=True):
            numbers, places = self._number(hashes.values.to_numpy().reshape(-1, 2)), values.values.to_numpy()
            np.add.at(self._counts, numbers, np.bincount(places, minlength=len(numbers)))
            self._rows.write(numbers[places].data)

    def result(self) -> pa.Table:
        with self._rows:
            while self._drop_rare_rows():
                pass
        return pa.table({"hash": as_binary(self._hashes[: self._size][self._counts[: self._size] == 0])})

    def _number(self, hashes: Words) -> NDArray[np.int32]:
        if (needed := self._size + len(hashes)) > len(self._counts):
            self._grow(needed + needed // 4)
        numbers = np.empty(len(hashes), np.int32)
        self._size = number_hashes(self._slots, self._hashes, self._size, hashes, numbers)
        if self._size > MAX_VALUES:
            raise TensorError(
                f"KCore: the columns have more than {MAX_VALUES:,} distinct values, and one worker must hold them all. "
                "Leave out rare values first, with Vocabulary's `min_count` and `unknown: drop`."
            )
        return numbers

    def _grow(self, room: int) -> None:
        self._hashes.resize((room, 2), refcheck=False)
        self._counts.resize(room, refcheck=False)
        self._slots = np.zeros(1 << (3 * room // 2).bit_length(), np.int32)
        number_hashes(self._slots, self._hashes, 0, self._hashes[: self._size], np.empty(self._size, np.int32))

    def _drop_rare_rows(self) -> bool:
        """Make one pass, which writes the rows that stay over the start of the file. Tell whether any went."""
        columns, read, written = len(self._min_counts), 0, 0
        block = np.empty((_BLOCK_BYTES // (4 * columns), columns), np.int32)
        self._rows.seek(0)
        while size := self._rows.readinto(block.data.cast("B")):
            kept = drop_rare_rows(block[: size // (4 * columns)], self._min_counts, self._counts)
            if written < read or block[:kept].nbytes < size:
                self._rows.seek(written)
                self._rows.write(block[:kept].ravel().data)
            read, written = read + size, written + block[:kept].nbytes
            self._rows.seek(read)
        self._rows.truncate(written)
        return written < read


def as_binary(hashes: Words) -> pa.Array:
    return pa.Array.from_buffers(pa.binary(16), len(hashes), [None, pa.py_buffer(hashes.ravel())])

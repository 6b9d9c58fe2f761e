"""Finding values among others. Arrow's `index_in` builds its table anew on each call, and is slower."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from beam_tensor.arrow.ragged import allocate
from beam_tensor.kernels.lookup import SPARE_BYTES, Bytes, Offsets, hash_strings, look_up

_TEXTS = (pa.string(), pa.binary(), pa.large_string(), pa.large_binary())


class Strings(NamedTuple):
    """A copy of some values as runs of bytes, which is how the kernels take them."""

    data: Bytes
    offsets: Offsets


class ValueIndex:
    """An index of scalars without nulls, which are equal if their bytes are. Threads may share it.

    >>> index = ValueIndex(pa.array(["b", "a", "b"]))
    >>> index.firsts.tolist(), index.find(pa.array(["a", "c"])).tolist()
    ([0, 1, 0], [1, -1])
    """

    def __init__(self, keys: pa.Array | Strings) -> None:
        self._keys = keys if isinstance(keys, Strings) else as_strings(keys)
        count = len(self._keys.offsets) - 1
        self._slots = allocate((count * 3 // 2 + 1,), np.uint64)
        self._slots[:] = 0
        # For each key, the first that equals it.
        self.firsts = allocate((count,), np.int32)
        look_up(self._slots, *self._keys, *self._keys, True, self.firsts)

    def find(self, values: pa.Array) -> NDArray[np.int32]:
        """Return the index of each value, which is of the keys' type, or -1. What a null gets means nothing."""
        found = allocate((len(values),), np.int32)
        look_up(self._slots, *self._keys, *as_strings(values), False, found)
        return found


def hash_of(values: pa.Array) -> NDArray[np.uint32]:
    """Return a quick hash for sharing values out within one job. Unlike `hash_values`, it may change."""
    hashes = np.empty(len(values), np.uint32)
    hash_strings(*as_strings(values), hashes)
    return hashes


def as_strings(values: pa.Array) -> Strings:
    if pa.types.is_boolean(values.type) or pa.types.is_null(values.type):
        values = values.cast(pa.uint8())
    if not len(values):
        offsets = np.zeros(1, np.int64)
    elif values.type in _TEXTS:
        dtype = np.dtype(np.int32 if values.type in _TEXTS[:2] else np.int64)
        offsets = np.frombuffer(values.buffers()[1], dtype, len(values) + 1, values.offset * dtype.itemsize)
    else:
        width = values.type.byte_width
        offsets = np.arange(values.offset * width, (values.offset + len(values)) * width + 1, width)
    begin, end = int(offsets[0]), int(offsets[-1])
    data = allocate((end - begin + SPARE_BYTES,))
    if end > begin:
        data[: end - begin] = np.frombuffer(values.buffers()[-1], np.uint8, end - begin, begin)
    dtype = np.dtype(np.int32 if end - begin < 2**31 else np.int64)
    return Strings(data, np.subtract(offsets, begin, out=allocate(offsets.shape, dtype)))

"""The features of some TFRecord records, as Arrow arrays. Both inputs and outputs are read this way."""

import numpy as np
import pyarrow as pa

from beam_tensor.arrow.byte_strings import Bytes, as_strings
from beam_tensor.arrow.ragged import Indices, allocate, as_lists
from beam_tensor.kernels import tfrecord
from beam_tensor.kernels.tfrecord import BEGIN, BYTES, END, FLOATS, INTEGERS, ITEMS, KEY_BEGIN, KEY_END, KIND, RECORD

ITEM_TYPES = {BYTES: pa.binary(), FLOATS: pa.float32(), INTEGERS: pa.int64()}
_USUAL_FEATURE_BYTES = 16


def whole_records(data: Bytes) -> tuple[Indices, bool]:
    """Return the edges of the whole records that the data starts with, and whether the next fails a checksum."""
    edges = allocate((len(data) // (tfrecord.HEADER_BYTES + tfrecord.CHECKSUM_BYTES) + 1,), np.int64)
    count, is_damaged = tfrecord.find_records(data, edges)
    return edges[: count + 1].copy(), is_damaged


class Examples:
    def __init__(self, data: Bytes, edges: Indices) -> None:
        self._data, self.rows = data, len(edges) - 1
        self.is_example, count, room = np.zeros(self.rows, bool), -1, len(data) // _USUAL_FEATURE_BYTES + 1
        while count < 0:
            features, hashes = allocate((room, ITEMS + 1), np.int64), allocate((room,), np.uint64)
            count, room = tfrecord.find_features(data, edges, features, hashes, self.is_example), 4 * room
        keys = pa.array(hashes[:count]).dictionary_encode().indices.to_numpy()
        features = features[np.argsort(keys, kind="stable")]
        # By name, in order of appearance: a row for each record that has the feature.
        self._features: dict[str, Indices] = {}
        for found in np.split(features, np.cumsum(np.bincount(keys))[:-1]) if count else ():
            name = data[found[0, KEY_BEGIN] : found[0, KEY_END]].tobytes().decode(errors="backslashreplace")
            # Of two entries with one key, protobuf takes the last.
            self._features[name] = found[np.diff(found[:, RECORD], append=-1) != 0]

    @property
    def names(self) -> list[str]:
        return list(self._features)

    def first_rows(self, name: str) -> dict[int, int]:
        """Return each kind of list that a feature has, with the first record that has it."""
        kinds, firsts = np.unique(self._of(name)[:, KIND], return_index=True)
        rows = self._of(name)[firsts, RECORD]
        return {kind: row for kind, row in zip(kinds.tolist(), rows.tolist(), strict=True) if kind in ITEM_TYPES}

    def decoded_bytes(self, name: str) -> int:
        found = self._of(name)
        return int(np.where(found[:, KIND] == INTEGERS, 8 * found[:, ITEMS], found[:, END] - found[:, BEGIN]).sum())

    def lists(self, name: str, kind: int) -> pa.Array:
        """Return a list for each record, which is null unless the record has the feature, and of this kind."""
        found = self._of(name)[self._of(name)[:, KIND] == kind]
        lengths, is_null = np.zeros(self.rows, np.int64), np.ones(self.rows, bool)
        lengths[found[:, RECORD]], is_null[found[:, RECORD]] = found[:, ITEMS], False
        items = self._items(found, kind, int(lengths.sum()))
        lists = as_lists(items, lengths, pa.list_(items.type))
        return pa.ListArray.from_arrays(lists.offsets, items, mask=pa.array(is_null)) if is_null.any() else lists

    def _of(self, name: str) -> Indices:
        return self._features.get(name, np.zeros((0, ITEMS + 1), np.int64))

    def _items(self, found: Indices, kind: int, count: int) -> pa.Array:
        if kind == INTEGERS:
            tfrecord.unpack_integers(self._data, found, integers := allocate((count,), np.int64))
            return pa.array(integers)
        size = 4 * count if kind == FLOATS else int((found[:, END] - found[:, BEGIN]).sum())
        out, edges = allocate((size,)), np.zeros(1 + count * (kind == BYTES), np.int64)
        tfrecord.unpack_bytes(self._data, found, out, edges[1:])
        return (
            pa.array(out.view("<f4")) if kind == FLOATS else as_strings(out, edges, pa.large_binary()).cast(pa.binary())
        )

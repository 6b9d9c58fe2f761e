"""Choosing among the keys of JSON Lines before Arrow, which builds a column for every key, sees them.

Neither library's reader can be left to itself. Arrow's crashes on a line that is `null` and on deep nesting, cannot
keep a value as text, and takes 200 MB for 5,000 lines that each have a key of their own. DuckDB's respells the JSON
that it keeps as text, so that 1e3 becomes 1000.0.
"""

import json
from collections import Counter
from collections.abc import Callable

import numpy as np
import pyarrow as pa

from beam_tensor.arrow.limits import MAX_NESTING
from beam_tensor.arrow.ragged import allocate
from beam_tensor.errors import TensorError
from beam_tensor.kernels import json_lines
from beam_tensor.storage.inputs.text import BadLine

# Arrow's reader crashes on a line that is just `null`, and on nesting far deeper than this.
_MAX_DEPTH = 4 * MAX_NESTING
_FAULTS = {
    json_lines.NOT_AN_OBJECT: "there is something other than a JSON object. Write one object on each line, in UTF-8.",
    json_lines.UNFINISHED: "an object does not end. Write one whole object on each line, or mend a file cut short.",
    json_lines.TOO_DEEP: f"a value is nested more than {MAX_NESTING} levels deep. Remove it.",
    json_lines.MALFORMED: "the JSON is not valid. Mend or remove that line.",
}
# Keys past this many are taken for data, unless one line holds a fair share of them.
_PLAUSIBLE_KEYS = 2048
_FAIR_SHARE = 16
_MAX_KEYS = 1 << 17


class Unfinished(BadLine):
    pass


class Malformed(BadLine):
    pass


def _bad_line(fault: int) -> BadLine:
    return {json_lines.UNFINISHED: Unfinished, json_lines.MALFORMED: Malformed}.get(fault, BadLine)(_FAULTS[fault])


class NoOneType(Exception):
    """The values of a column fit no struct or list, and can only be kept as text."""

    def __init__(self, message: str, column: str) -> None:
        super().__init__(message)
        self.column = column


class KindsClash(NoOneType, BadLine):
    pass


class TooManyKeys(NoOneType, TensorError):
    pass


def check_facts(text: bytes) -> None:
    if fault := json_lines.find_fault(np.frombuffer(text, np.uint8), _MAX_DEPTH):
        raise _bad_line(fault)


class Members:
    """The outermost keys of some lines, and where their values lie."""

    def __init__(self, text: bytes) -> None:
        self._text = _as_lines(text)
        room = len(self._text) // 5 + 1
        members, hashes = allocate((room, 5), np.int32), allocate((room,), np.uint64)
        fault, self.rows, count = json_lines.find_members(self._text, members, hashes)
        if fault:
            raise _bad_line(fault).near(self.rows)
        encoded = pa.array(hashes[:count]).dictionary_encode()
        self._members, self._keys = members[:count], encoded.indices.to_numpy()
        examples = np.empty(len(encoded.dictionary), np.int64)
        examples[self._keys] = np.arange(count)
        bounds = self._members[examples, json_lines.KEY_BEGIN : json_lines.KEY_END + 1]
        self.names = [_decode_key(text[begin:end]) for begin, end in bounds.tolist()]

    def repeated(self, chosen: Callable[[str], bool]) -> str | None:
        """Return one of the chosen keys that an object has twice, if there is one."""
        names, keys = np.unique(np.array(self.names, object), return_inverse=True)
        pairs = np.sort(self._members[:, json_lines.OBJECT].astype(np.int64) * len(names) + keys[self._keys])
        return next(filter(chosen, names[pairs[1:][np.diff(pairs) == 0] % max(1, len(names))]), None)

    def value_bytes(self, chosen: Callable[[str], bool]) -> int:
        members = self._members[np.array([chosen(name) for name in self.names], bool)[self._keys]]
        return int((members[:, json_lines.VALUE_END] - members[:, json_lines.VALUE_BEGIN]).sum())

    def copy(self, action: Callable[[str], int]) -> bytes:
        """Return the lines with each key dropped, kept, or turned into a string."""
        actions = np.array([action(name) for name in self.names], np.uint8)[self._keys]
        out = allocate((2 * len(self._text),))
        return out[: json_lines.copy_members(self._text, self.rows, self._members, actions, out)].tobytes()


class KeyCounter:
    """Counts the distinct keys of a file, to stop before Arrow makes a column of each user id."""

    def __init__(self) -> None:
        self._seen = np.zeros(2 * _MAX_KEYS, np.uint64)
        self._by_column: Counter[str] = Counter()
        self._most_in_a_line = 0

    def add(self, text: bytes) -> None:
        owners = allocate((_MAX_KEYS - self._by_column.total(), 2), np.int32)
        new, most = json_lines.find_keys(_as_lines(text), self._seen, owners)
        self._by_column.update(_decode_key(text[begin:end]) for begin, end in owners[:new].tolist())
        self._most_in_a_line = max(self._most_in_a_line, most)
        check_key_count(self._by_column, self._most_in_a_line)


def check_key_count(by_column: Counter[str], usual: int) -> None:
    """Refuse keys that are far more in all than is `usual` in one line, or one file."""
    total = by_column.total()
    if total >= _MAX_KEYS or total > max(_PLAUSIBLE_KEYS, _FAIR_SHARE * usual):
        ((name, keys),) = by_column.most_common(1)
        if keys < total / _FAIR_SHARE:
            raise TensorError(f"The lines have {total:,} different keys or more. Name the wanted ones in `columns`.")
        raise TooManyKeys(
            f"The objects under {name!r} have {keys - 1:,} different keys or more, and each would take room in every "
            "row. Leave it out of `columns`, or keep it as text with `json_columns`.",
            name,
        )


def _as_lines(text: bytes) -> np.ndarray:
    return np.frombuffer(text if text.endswith(b"\n") else text + b"\n", np.uint8)


def _decode_key(quoted: bytes) -> str:
    key = quoted.decode(errors="replace")
    try:
        return str(json.loads(key)).encode(errors="replace").decode() if "\\" in key else key[1:-1]
    except ValueError as error:
        raise BadLine(_FAULTS[json_lines.MALFORMED]) from error

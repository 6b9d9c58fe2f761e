"""Choosing each row's split from its key. Users rely on a key keeping its side, so nothing here may ever change."""

import copy
import math
import re
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_tensor.arguments import check_names, require_columns
from beam_tensor.arrow.ragged import Indices, combined
from beam_tensor.arrow.row_hash import hash_values
from beam_tensor.chunks.accounting import remove_rows
from beam_tensor.chunks.chunk import Chunk
from beam_tensor.chunks.facts import Facts
from beam_tensor.chunks.numeric_ids import require_distinct_ids
from beam_tensor.chunks.tally import Fate
from beam_tensor.errors import TensorError
from beam_tensor.kernels.hashing import Words
from beam_tensor.steps.planner import Planner, Rows
from beam_tensor.steps.seeds import Seed
from beam_tensor.steps.step import RowStage, Step
from beam_tensor.streams.seeds import seed_key

# A split's name becomes a folder, which readers must not skip as hidden or take for a partition.
_NAME = re.compile(r"[^\W_]([\w.-]*\w)?")
_PLAIN_INTEGER = r"^(0|-?[1-9][0-9]{0,19})$"


class SplitStep(Step, RowStage):
    """Keeps the rows of one split, which `sides` chooses."""

    name = "Split"
    keeps_rows, bounded_growth = False, True
    seed: Seed

    def __init__(self, by: str | Sequence[str], fractions: Mapping[str, float], seed: int = 0) -> None:
        self.by, self.fractions = check_names("Split: by", by), check_fractions(fractions)
        self.seed, self._side = Seed("Split", seed), 0
        self.label = f"{', '.join(self.by)}, seed={self.seed}"

    def operations(self, planner: Planner, rows: Rows) -> dict[str, Rows]:
        require_copies_together(self.name, self.by, rows.facts)
        return {name: planner.branch(name).run(rows, [side]) for name, side in self.sides().items()}

    def sides(self) -> dict[str, Self]:
        steps = {name: copy.copy(self) for name in self.fractions}
        for side, step in enumerate(steps.values()):
            step._side = side
        return steps

    def __call__(self, chunk: Chunk, /) -> Chunk:
        sides = sides_of(chunk.table, self.by, self.fractions, self.seed.value)
        return remove_rows(chunk, sides != self._side, Fate.IN_OTHER_SPLITS)


def require_copies_together(step: str, by: Sequence[str], facts: Facts) -> None:
    if varying := [name for name in by if name in (facts.varies_in_copies or ())]:
        raise TensorError(
            f"{step}: Mix has repeated rows, and {varying[0]!r} may differ between the copies of one row, which would "
            f"then be in several splits. Put {step} first, and Mix the training split alone; in a job file, that is "
            "under `branches`."
        )


def check_fractions(fractions: Any) -> dict[str, float]:
    if not isinstance(fractions, Mapping) or not fractions:
        raise TensorError(
            f"Split: fractions must map names to shares, as {{train: 0.9, test: 0.1}}, not {fractions!r}."
        )
    for name, share in fractions.items():
        if not isinstance(name, str) or not _NAME.fullmatch(name):
            raise TensorError(
                f"Split: {name!r} cannot name a folder. Use text of letters and digits, with _ . or - between them."
            )
        if isinstance(share, bool) or not isinstance(share, Real) or not 0 <= float(share) <= 1:
            raise TensorError(f"Split: the fraction of {name!r} must be a number from 0 to 1, not {share!r}.")
    if not math.isclose(total := math.fsum(fractions.values()), 1, rel_tol=1e-6):
        raise TensorError(f"Split: fractions must add up to 1, not {total:g}. Give the rest a split of its own.")
    return {name: float(share) for name, share in fractions.items()}


def sides_of(table: pa.Table, by: Sequence[str], fractions: Mapping[str, float], seed: int) -> Indices:
    """Return each row's split, as an index into `fractions`. Their order does not matter: they are laid out by name.

    >>> sides_of(pa.table({"user": [1, 2, 3, 4, 1]}), ["user"], {"train": 0.5, "test": 0.5}, seed=0)
    array([1, 1, 0, 1, 1])
    """
    require_columns("Split", by, table.schema.names)
    hashes = np.zeros(table.num_rows, np.uint64)
    for index, name in enumerate(by):
        require_distinct_ids("Split", table.field(name))
        hashes += _hash_keys(combined(table.column(name)), seed_key(seed, f"split {index}"))
    by_name = np.argsort(list(fractions))
    ends = np.cumsum(np.array(list(fractions.values()))[by_name])
    return by_name[np.searchsorted(ends / ends[-1], (hashes >> np.uint64(11)) * 2.0**-53, side="right")]


def _hash_keys(keys: pa.Array, key: int) -> Words:
    """Hash whole floats as integers and NaN as null, since that is what a missing id makes of a column in pandas."""
    if keys.type in (pa.string(), pa.large_string()):
        return _hash_texts(keys, key)
    if not pa.types.is_floating(keys.type):
        return hash_values(keys, key)
    numbers = keys.cast(pa.float64()).to_numpy(zero_copy_only=False)
    is_whole, missing = (numbers == np.floor(numbers)) & (np.abs(numbers) < 2.0**63), np.isnan(numbers)
    integers = pa.array(np.where(is_whole, numbers, 0).astype(np.int64), mask=missing)
    return np.where(is_whole | missing, hash_values(integers, key), hash_values(keys, key))


def _hash_texts(keys: pa.Array, key: int) -> Words:
    """Hash text that spells an integer plainly as that integer, since one id such as 007 makes a whole column text."""
    hashes = hash_values(keys, key)
    rows = np.flatnonzero(np.asarray(pc.match_substring_regex(keys, _PLAIN_INTEGER).fill_null(False)))
    if len(rows):
        numbers = keys.take(rows).cast(pa.decimal128(20, 0))
        low, high = np.frombuffer(numbers.buffers()[1], np.int64, 2 * len(rows)).reshape(-1, 2).T
        fits = (high == 0) | ((high == -1) & (low < 0))  # uint64 or int64
        hashes[rows[fits]] = hash_values(pa.array(low[fits]), key)
    return hashes

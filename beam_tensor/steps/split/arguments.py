"""Checking the arguments of `Split` that name its splits."""

import math
import re
from collections.abc import Mapping
from datetime import datetime
from numbers import Real
from typing import Any, TypeVar

from beam_tensor.arguments import check_count
from beam_tensor.errors import TensorError
from beam_tensor.steps.split.times import Start, in_utc, read_start

Value = TypeVar("Value")

# The split that gets the rows which no other does.
REST = "train"
# A split's name becomes a folder, which readers must not skip as hidden or take for a partition.
_NAME = re.compile(r"[^\W_]([\w.-]*\w)?")
_USUAL_ORDER = {"train": 0, "valid": 1, "validation": 1, "val": 1, "dev": 1, "eval": 1, "test": 2}


def check_fractions(fractions: Any) -> dict[str, float]:
    _check_names("fractions", fractions, "shares, as {train: 0.9, test: 0.1}")
    for name, share in fractions.items():
        if isinstance(share, bool) or not isinstance(share, Real) or not 0 <= float(share) <= 1:
            raise TensorError(f"Split: the fraction of {name!r} must be a number from 0 to 1, not {share!r}.")
    if not math.isclose(total := math.fsum(fractions.values()), 1, rel_tol=1e-6):
        raise TensorError(f"Split: fractions must add up to 1, not {total:g}. Give the rest a split of its own.")
    return {name: float(share) for name, share in fractions.items()}


def check_counts(argument: str, counts: Any) -> dict[str, int]:
    _check_held_out(argument, counts, "counts, as {test: 1}")
    return {name: check_count(f"Split: {name!r} in {argument}", count) for name, count in counts.items()}


def check_starts(at: Any) -> dict[str, Start]:
    """Return the times at which splits begin, the earliest first."""
    _check_held_out("at", at, "times, as {test: '2024-06-01'}")
    starts = {name: read_start(name, value) for name, value in at.items()}
    if len({(isinstance(start, datetime), bool(getattr(start, "tzinfo", None))) for start in starts.values()}) > 1:
        raise TensorError(f"Split: `at` must hold only numbers, only times with a zone or only times without: {at!r}.")
    if len(set(starts.values())) < len(starts):
        raise TensorError(f"Split: two splits in `at` begin at the same time, so one would be empty: {at!r}.")
    return dict(sorted(starts.items(), key=lambda item: in_utc(item[1])))


def in_order_of_time(splits: Mapping[str, Value]) -> dict[str, Value]:
    """The usual names have their usual order, since tools that write YAML sort keys. Others go as they are written."""
    if all(name in _USUAL_ORDER for name in splits):
        return dict(sorted(splits.items(), key=lambda item: _USUAL_ORDER[item[0]]))
    return dict(splits)


def _check_held_out(argument: str, splits: Any, values: str) -> None:
    _check_names(argument, splits, values)
    if REST in splits:
        raise TensorError(f"Split: {REST!r} gets the rows that are left. Take it out of `{argument}`.")


def _check_names(argument: str, splits: Any, values: str) -> None:
    if not isinstance(splits, Mapping) or not splits:
        raise TensorError(f"Split: {argument} must map names to {values}, not {splits!r}.")
    for name in splits:
        if not isinstance(name, str) or not _NAME.fullmatch(name):
            raise TensorError(
                f"Split: {name!r} cannot name a folder. Use text of letters and digits, with _ . or - between them."
            )

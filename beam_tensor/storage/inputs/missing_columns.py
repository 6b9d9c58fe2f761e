"""Telling files whose columns grew over time from files that hold different tables."""

from collections.abc import Iterable, Set
from itertools import combinations, product

from beam_tensor.errors import TensorError
from beam_tensor.storage.inputs.options import ReadOptions

_MEND = "Narrow the input to one table. If their rows do belong together, set `missing_columns` to 'null', in quotes."


def check_missing_columns(files: Iterable[tuple[str, Set[str]]], options: ReadOptions) -> None:
    """Take the path and the column names of each file that has rows."""
    if options.missing_columns == "null":
        return
    # Files that have the same wanted columns never clash, so only groups of them are compared.
    groups: dict[frozenset[str], dict[frozenset[str], str]] = {}
    for path, names in files:
        groups.setdefault(frozenset(filter(options.wants, names)), {}).setdefault(frozenset(names), path)
    for first, second in combinations(groups.values(), 2):
        for (ours, our_path), (theirs, their_path) in product(first.items(), second.items()):
            only_ours, only_theirs = _example(ours - theirs, options), _example(theirs - ours, options)
            if only_ours is not None and only_theirs is not None:
                raise TensorError(
                    f"{our_path} has the column {only_ours!r}, and {their_path} has {only_theirs!r} instead, so they "
                    f"look like different tables. {_MEND}"
                )
            if options.missing_columns == "error":
                has, lacks = (their_path, our_path) if only_ours is None else (our_path, their_path)
                raise TensorError(
                    f"{lacks} lacks the column {only_ours or only_theirs!r}, which {has} has. "
                    "Leave it out of `columns`, or set `missing_columns` to auto."
                )


def _example(names: Set[str], options: ReadOptions) -> str | None:
    return min(filter(options.wants, names), default=min(names, default=None))

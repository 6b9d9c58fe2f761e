"""How a dropped text relates to the one that it matched, so that a reader need not compare them by eye."""

from difflib import SequenceMatcher

import pyarrow as pa

from beam_tensor.cli.values import shorten
from beam_tensor.steps.words.matches import MATCHED
from beam_tensor.steps.words.texts import texts_of

# Comparing takes time that grows with the square of this.
_MOST_WORDS = 5000
_MOST_CHANGES = 6


def match_facts(row: pa.Table, name: str, full: bool) -> list[tuple[str, str]]:
    """Return lines to show after the column `name`, if it holds what another column matched.

    >>> match_facts(pa.table({"x": ["a b c d"], "matched_x": ["A, b e d f"]}), "matched_x", full=False)
    [('in common', "3 of 4 words; the longest run is 'a b'"), ('differences', "'c' for 'e'; '' for 'f'")]
    """
    if not name.startswith(MATCHED) or (own := name.removeprefix(MATCHED)) not in row.schema.names:
        return []
    ours, theirs = (_words(row.column(column)) for column in (own, name))
    if not ours or not theirs:
        return []
    one, other = (list(map(_compared, words[:_MOST_WORDS])) for words in (ours, theirs))
    matcher = SequenceMatcher(None, one, other, autojunk=False)
    runs = matcher.get_matching_blocks()
    longest = max(runs, key=lambda run: run.size)
    counted = f"{len(ours):,}" if len(ours) <= _MOST_WORDS else f"the first {_MOST_WORDS:,}"
    shared = f"{sum(run.size for run in runs):,} of {counted} words"
    changes = [
        f"{_quoted(ours[begin:end], full)} for {_quoted(theirs[their_begin:their_end], full)}"
        for change, begin, end, their_begin, their_end in matcher.get_opcodes()
        if change != "equal"
    ]
    if not full and len(changes) > _MOST_CHANGES:
        changes[_MOST_CHANGES:] = [f"and {len(changes) - _MOST_CHANGES:,} more"]
    return [
        ("in common", f"{shared}; the longest run is {_quoted(ours[longest.a :][: longest.size], full)}"),
        ("differences", "; ".join(changes) or "none"),
    ]


def _words(column: pa.ChunkedArray) -> list[str]:
    return " ".join(texts_of(column.combine_chunks(), with_system=False).values.to_pylist()).split()


def _compared(word: str) -> str:
    return "".join(filter(str.isalnum, word.casefold()))


def _quoted(words: list[str], full: bool) -> str:
    return repr(" ".join(words)) if full else shorten(repr(" ".join(words)), 80)

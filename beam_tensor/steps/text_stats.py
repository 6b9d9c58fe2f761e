"""The measures that the Gopher rules judge a text by (Rae et al. 2021, appendix A.1.1)."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import pyarrow as pa

from beam_tensor.arguments import check_choice, check_name, check_names, require_columns, require_new_column
from beam_tensor.arrow.ragged import Indices, allocate, offsets_of, sum_runs
from beam_tensor.chunks.chunk import Chunk
from beam_tensor.errors import TensorError
from beam_tensor.kernels import words as scanned
from beam_tensor.kernels.hashing import Words, hash_runs
from beam_tensor.kernels.repetition import LONGEST_RUN, LONGEST_TOP_RUN, mark_duplicates, measure_runs
from beam_tensor.steps.step import RowStage, Step
from beam_tensor.steps.words.characters import scan
from beam_tensor.steps.words.hashing import blocks_of, text_bytes
from beam_tensor.steps.words.texts import is_text

_STOP_WORDS = "the be to of and that have with"
_COUNTS = ("words", "stop_words")
_OF_RUNS = {f"{'top' if n <= LONGEST_TOP_RUN else 'duplicate'}_{n}gram_chars": n for n in range(2, LONGEST_RUN + 1)}
STATS = (
    "words",
    "mean_word_length",
    "hash_ratio",
    "ellipsis_ratio",
    "bullet_lines",
    "ellipsis_lines",
    "alphabetic_words",
    "stop_words",
    "duplicate_lines",
    "duplicate_paragraphs",
    "duplicate_line_chars",
    "duplicate_paragraph_chars",
    *_OF_RUNS,
)


class TextStatsStep(Step, RowStage):
    name = "TextStats"
    bounded_growth = True

    def __init__(self, column: str, *, stats: str | Sequence[str] | None = None) -> None:
        self.column = self.label = check_name("TextStats: column", column)
        names = STATS if stats is None else check_names("TextStats: stats", stats)
        self.stats = [check_choice("TextStats: stats", name, STATS) for name in names]

    def __call__(self, chunk: Chunk, /) -> Chunk:
        table = chunk.table
        self._check(table.schema)
        column = table.column(self.column)
        stats = {name: np.empty(len(chunk), np.int64 if name in _COUNTS else np.float64) for name in self.stats}
        for rows, block in blocks_of(column):
            texts = _Scanned(block.cast(pa.large_string()).fill_null(""))
            measures = texts.of_words() | texts.of_lines() | (texts.of_runs() if stats.keys() & _OF_RUNS else {})
            for name, values in stats.items():
                values[rows] = measures[name]
        is_null = np.asarray(column.is_null()) if column.null_count else None
        for name, values in stats.items():
            table = table.append_column(name, pa.array(values, mask=is_null))
        return chunk.with_table(table)

    def _check(self, schema: pa.Schema) -> None:
        require_columns(self.name, [self.column], schema.names)
        if not is_text(type := schema.field(self.column).type) and not pa.types.is_null(type):
            raise TensorError(f"TextStats: column {self.column!r} is {type}. Name a column of text.")
        for name in self.stats:
            require_new_column(self.name, name, schema.names, "Rename it with Select, or leave it out of `stats`.")


class _Scanned:
    """The words and the lines of some texts."""

    def __init__(self, texts: pa.LargeStringArray) -> None:
        most_words = text_bytes(texts)
        most_lines = (most_words + len(texts)) // 2
        word_hashes, words = allocate((most_words,), np.uint64), allocate((most_words, 2), np.int32)
        line_hashes, lines = allocate((most_lines,), np.uint64), allocate((most_lines, 4), np.int32)
        self._texts = np.empty((len(texts), 4), np.int64)
        scan(scanned.scan_lines, texts, word_hashes, words, line_hashes, lines, self._texts)

        self._word_offsets = np.append(0, self._texts[:, scanned.TEXT_WORDS])
        self._line_counts = np.diff(self._texts[:, scanned.TEXT_LINES], prepend=0)
        self.word_hashes, self._words = word_hashes[: self._word_offsets[-1]], words[: self._word_offsets[-1]]
        self._line_hashes, self._lines = line_hashes[: self._line_counts.sum()], lines[: self._line_counts.sum()]
        self._characters_before = offsets_of(self._words[:, scanned.WORD_CHARACTERS])
        self._characters = np.diff(self._characters_before[self._word_offsets])

    def of_words(self) -> dict[str, np.ndarray]:
        words, stop_words = np.diff(self._word_offsets), np.zeros(len(self._texts), np.int64)
        for stop_word in _stop_word_hashes():
            stop_words += (
                np.diff(np.searchsorted(np.flatnonzero(self.word_hashes == stop_word), self._word_offsets)) > 0
            )
        return {
            "words": words,
            "mean_word_length": _ratio(self._characters, words),
            "hash_ratio": _ratio(self._texts[:, scanned.TEXT_HASH_SIGNS], words),
            "ellipsis_ratio": _ratio(self._texts[:, scanned.TEXT_ELLIPSES], words),
            "alphabetic_words": _ratio(sum_runs(self._words[:, scanned.WORD_IS_ALPHABETIC], words), words),
            "stop_words": stop_words,
        }

    def of_lines(self) -> dict[str, np.ndarray]:
        lines, counts = self._lines, self._line_counts
        characters, opens = lines[:, scanned.LINE_CHARACTERS], lines[:, scanned.LINE_OPENS_PARAGRAPH]
        edges = np.append(np.flatnonzero(opens), len(lines))
        paragraphs = np.empty(len(edges) - 1, np.uint64)
        hash_runs(self._line_hashes, edges, np.uint64(0), paragraphs)
        return {
            "bullet_lines": _ratio(sum_runs(lines[:, scanned.LINE_HAS_BULLET], counts), counts),
            "ellipsis_lines": _ratio(sum_runs(lines[:, scanned.LINE_HAS_ELLIPSIS], counts), counts),
            **self._duplicates("line", self._line_hashes, characters, counts),
            **self._duplicates("paragraph", paragraphs, sum_runs(characters, np.diff(edges)), sum_runs(opens, counts)),
        }

    def of_runs(self) -> dict[str, np.ndarray]:
        covered = np.zeros((len(self._texts), LONGEST_RUN + 1), np.int64)
        longest = int(np.diff(self._word_offsets).max())
        measure_runs(self.word_hashes, self._characters_before, self._word_offsets, longest, covered)
        return {name: _ratio(covered[:, size], self._characters) for name, size in _OF_RUNS.items()}

    def _duplicates(self, unit: str, hashes: Words, characters: np.ndarray, counts: Indices) -> dict[str, np.ndarray]:
        is_duplicate = np.empty(len(hashes), bool)
        mark_duplicates(hashes, offsets_of(counts), int(counts.max()), is_duplicate)
        return {
            f"duplicate_{unit}s": _ratio(sum_runs(is_duplicate, counts), counts),
            f"duplicate_{unit}_chars": _ratio(sum_runs(characters * is_duplicate, counts), self._characters),
        }


@cache
def _stop_word_hashes() -> Words:
    return _Scanned(pa.array([_STOP_WORDS], pa.large_string())).word_hashes


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return np.asarray(part / np.maximum(whole, 1))

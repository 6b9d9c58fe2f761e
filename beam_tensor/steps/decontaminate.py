"""Dropping the rows that share a run of words with a test set, whose items every worker holds in an index."""

import copy
import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_tensor.arguments import check_count, check_name
from beam_tensor.arrow.ragged import Indices, as_lists, as_ragged, combined, offsets_of
from beam_tensor.chunks import marks
from beam_tensor.chunks.accounting import drop_rows
from beam_tensor.chunks.chunk import CITED_ORIGIN, CITED_POSITION, Chunk, Source
from beam_tensor.chunks.padding import require_unpadded
from beam_tensor.errors import TensorError
from beam_tensor.kernels.overlap import find_runs, index_runs
from beam_tensor.steps.fitting import Combiner, UsesFitted
from beam_tensor.steps.keys import column_of
from beam_tensor.steps.planner import Planner, Rows
from beam_tensor.steps.step import Step
from beam_tensor.steps.words.hashing import RowWords, blocks_of, holds_ids, require_words, words_of, words_of_texts
from beam_tensor.steps.words.matches import with_matches
from beam_tensor.steps.words.texts import holds_text, texts_of

_NAME = "Decontaminate"
# A shorter item, such as "None of the above", is in many texts by chance.
_SHORTEST_ITEM = 8
# Many short rows may match one long item, and each dead letter has a copy.
_MATCHED_CHARACTERS = 4000
_ITEMS = pa.schema(
    {
        CITED_POSITION: pa.int64(),
        CITED_ORIGIN: pa.int64(),
        "sources": pa.string(),  # as JSON, to name the file of an origin
        "is_ids": pa.bool_(),
        "text": pa.large_string(),
        "words": pa.large_list(pa.uint64()),
    }
)


class DecontaminateStep(Step):
    name = _NAME
    drops_rows = True
    _cites = False

    def __init__(self, column: str, against: Any, *, ngram: int = 13) -> None:
        self.column = self.label = check_name("Decontaminate: column", column)
        if against is None:
            raise TensorError("Decontaminate: against must be the test set: a path, or the arguments of an input.")
        self.ngram = check_count("Decontaminate: ngram", ngram)

    def for_dead_letters(self) -> Step:
        twin = copy.copy(self)
        twin._cites = True
        return twin

    def operations(self, planner: Planner, rows: Rows) -> Rows:
        tests, stage = planner.input("against"), _DropOverlaps(self.column, self.ngram, self._cites)
        if rows.facts.schema is not None and tests.facts.schema is not None:
            stage.check_kinds(rows.facts.schema, tests.facts.schema)
        return planner.zip(rows, stage, planner.fit(stage, planner.numbered(tests), None))


class _Index:
    """The runs of the test items. A Bloom filter of their first words spares nearly every search among them."""

    def __init__(self, items: pa.Table, ngram: int) -> None:
        self.items, self._longest = items.drop_columns("words"), ngram
        words, lengths = as_ragged(combined(items.column("words")))
        counts = np.maximum(lengths - ngram + 1, 1)
        owners = np.repeat(np.arange(len(lengths)), counts)
        begins = np.arange(len(owners)) + (offsets_of(lengths) - offsets_of(counts))[owners]
        self._shortest = int(lengths.min(initial=ngram))
        hashes, self._bloom = np.empty(len(owners), np.uint64), np.zeros(len(owners) // 2 + 1, np.uint64)
        index_runs(np.array(words), begins, np.minimum(lengths, ngram)[owners], self._shortest, hashes, self._bloom)
        self._hashes, firsts = np.unique(hashes, return_index=True)
        self._owners = np.append(owners[firsts], -1)

    def find(self, words: RowWords) -> Indices:
        """Return the item that each row matches first, or -1."""
        runs = np.empty(len(words.offsets) - 1, np.int64)
        find_runs(*words, self._shortest, self._longest, self._hashes, self._bloom, runs)
        return self._owners[runs]


class _DropOverlaps(Combiner, UsesFitted[_Index]):
    """Its table has a row for each test item."""

    keeps_rows = False
    bounded_growth = True

    def __init__(self, column: str, ngram: int, cites: bool) -> None:
        self._column, self._ngram, self._cites = column, ngram, cites
        self._shortest = min(ngram, _SHORTEST_ITEM)

    def check_kinds(self, rows: pa.Schema, tests: pa.Schema) -> None:
        require_words(_NAME, rows, self._column)
        is_ids = holds_ids(rows.field(self._column).type)
        if not any(map(holds_ids if is_ids else holds_text, tests.types)):
            raise self._nothing_to_match(is_ids)

    def summarise(self, chunk: Chunk) -> pa.Table:
        origins = np.full(len(chunk), -1) if chunk.origins is None else chunk.origins
        tables, sources = [_ITEMS.empty_table()], json.dumps(chunk.numbering.sources)
        for is_ids, texts, rows, (hashes, offsets) in _items_in(chunk.table):
            words = as_lists(pa.array(hashes), np.diff(offsets), _ITEMS.field("words").type)
            shown = pc.utf8_slice_codeunits(texts, 0, _MATCHED_CHARACTERS)
            same = [pa.repeat(value, len(rows)) for value in (sources, is_ids)]
            items = pa.table([chunk.start + rows, origins[rows], *same, shown, words], schema=_ITEMS)
            tables.append(items.filter(np.diff(offsets) >= self._shortest))
        return pa.concat_tables(tables)

    def merge(self, summaries: list[pa.Table]) -> pa.Table:
        return pa.concat_tables(summaries)

    def finish(self, summary: pa.Table | None) -> pa.Table:
        items = _ITEMS.empty_table() if summary is None else summary
        return items.sort_by([(CITED_POSITION, "ascending"), ("text", "ascending")])

    def prepare(self, fitted: pa.Table) -> _Index:
        return _Index(fitted, self._ngram)

    def apply(self, chunk: Chunk, prepared: _Index | None) -> Chunk:
        require_words(_NAME, chunk.table.schema, self._column)
        column, found = chunk.table.column(self._column), np.full(len(chunk), -1)
        if prepared is not None and column.null_count < len(column):
            if holds_ids(column.type) not in column_of(prepared.items, "is_ids"):
                raise self._nothing_to_match(holds_ids(column.type))
            for rows, block in blocks_of(column):
                found[rows] = prepared.find(words_of(block, with_system=True))
        kept = drop_rows(chunk, found >= 0, _NAME)
        if not self._cites:
            return kept
        items = (_ITEMS.empty_table() if prepared is None else prepared.items).take(found[found >= 0])
        dropped = _citing(chunk.take(np.flatnonzero(found >= 0)), items)
        return with_matches(_NAME, kept, dropped, self._column, items.column("text"), _reasons)

    def _nothing_to_match(self, is_ids: bool) -> TensorError:
        kind, item = ("ids", f"list of {self._shortest} ids") if is_ids else ("text", f"text of {self._shortest} words")
        return TensorError(
            f"Decontaminate: column {self._column!r} holds {kind}, but `against` has no {item} or more, so nothing "
            "could match. Give both as text or both as ids, and for shorter items lower `ngram`."
        )


def _items_in(table: pa.Table) -> Iterator[tuple[bool, pa.Array, Indices, RowWords]]:
    """Yield for each column whether it holds ids, and its items: as text, their rows, and their words."""
    for field, column in zip(table.schema, map(combined, table.columns), strict=True):
        if not holds_ids(field.type):
            # A system prompt is no part of a test, and the training chats may well have the same.
            texts, rows = texts_of(column, with_system=False)
            yield False, texts, rows, words_of_texts(texts)
        elif not marks.mark_of(field, marks.DERIVED):
            require_unpadded(_NAME, table.schema, [field.name])
            ids, lengths = as_ragged(column)
            spelt = pc.binary_join(as_lists(ids.cast(pa.string()), lengths, pa.list_(pa.string())), " ")
            yield True, spelt.cast(pa.large_string()), np.arange(len(column)), words_of(column, with_system=False)


def _citing(dropped: Chunk, items: pa.Table) -> Chunk:
    """Make the rows cite their items, whose origins count the test set's files."""
    table = dropped.table
    for name in (CITED_ORIGIN, CITED_POSITION):
        table = table.append_column(name, items.column(name))
    listed = json.loads(items.column("sources")[0].as_py()) if items.num_rows else []
    sources = tuple(Source(tuple(paths), *rest) for paths, *rest in listed)
    return replace(dropped, table=table, numbering=replace(dropped.numbering, sources=sources))


def _reasons(dropped: Chunk) -> pa.Array:
    return pa.repeat("Decontaminate: overlaps the test item in", len(dropped))

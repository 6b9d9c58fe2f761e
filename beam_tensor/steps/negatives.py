"""Ids that a row does not hold, drawn from its position or its key so that they do not depend on how rows are cut."""

import itertools
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from beam_tensor.arguments import check_count, check_name, check_names, require_new_column
from beam_tensor.arrow.ragged import Indices, allocate, offsets_of
from beam_tensor.arrow.sizes import check_row_bytes, row_bytes
from beam_tensor.chunks import marks
from beam_tensor.chunks.accounting import with_columns
from beam_tensor.chunks.cells import Cells, open_cells, real_rows
from beam_tensor.chunks.chunk import Chunk
from beam_tensor.chunks.facts import Facts
from beam_tensor.errors import RowError, TensorError
from beam_tensor.kernels.negatives import draw_outside
from beam_tensor.kernels.philox import philox_words
from beam_tensor.steps.fitting import UsesFitted, check_path
from beam_tensor.steps.planner import Planner, Rows
from beam_tensor.steps.seeds import Seed
from beam_tensor.steps.stable_hash import stable_hashes
from beam_tensor.steps.step import Step
from beam_tensor.steps.vocabulary import table as vocabularies
from beam_tensor.streams.seeds import seed_key

# Seeded output depends on these two numbers, so they can never change. Row j draws from position j * _STRIDE.
_STRIDE = 2**27
# Weights are whole numbers that add up to about this, so that the last bit of a machine's `pow` hardly ever matters.
_TOTAL_WEIGHT = 2**44
# Keeps the bias of a word's remainder below 2**-20.
_PLACE_BITS = 44
_MOST_IDS = 2**_PLACE_BITS
_BLOCK = 1 << 20


@dataclass(frozen=True)
class Candidates:
    """The ids from `low` on, or else those of a vocabulary, in rising order. Only weighted ones have `edges`."""

    size: int
    low: int = 0
    ids: Indices | None = None
    edges: Indices = field(default_factory=lambda: np.zeros(0, np.int64))

    def places_of(self, ids: Indices) -> Indices:
        """Return each id's place among the candidates, or one that is out of range."""
        if self.ids is None:
            return ids - self.low
        places = np.minimum(np.searchsorted(self.ids, ids), self.size - 1)
        return np.where(self.ids[places] == ids, places, -1)

    def ids_at(self, places: Indices) -> Indices:
        return places + self.low if self.ids is None else self.ids[places]


class NegativesStep(Step, UsesFitted[Candidates]):
    name = "Negatives"
    seed: Seed

    def __init__(
        self,
        column: str,
        of: str | Sequence[str],
        count: int | None = None,
        power: float = 0.0,
        ids: Sequence[int] | None = None,
        vocabulary: str | os.PathLike[str] | None = None,
        seed: int | None = None,
        *,
        key: str | Sequence[str] | None = None,
    ) -> None:
        self.key = () if key is None else check_names("Negatives: key", key)
        self.needs_positions = key is None
        self.column, self.of = check_name("Negatives: column", column), check_names("Negatives: of", of)
        self.count = None if count is None else check_count("Negatives: count", count)
        if self.count is not None and self.count > _STRIDE:
            raise TensorError(f"Negatives: count must be at most {_STRIDE:,}, not {count:,}.")
        if isinstance(power, bool) or not isinstance(power, int | float) or not 0 <= power < math.inf:
            raise TensorError(f"Negatives: power must be a number from 0 up, not {power!r}.")
        self.power, self.vocabulary = float(power), check_path("Negatives: vocabulary", vocabulary)
        self.range = None if ids is None else _check_range(ids)
        if self.range and (power or vocabulary):
            raise TensorError("Negatives: `ids` are drawn uniformly, without a `vocabulary` or `power`. Leave one out.")
        self._dtype = np.dtype(np.int64 if self.range and self.range.low + self.range.size > 2**31 else np.int32)
        self.seed, self.bounded_growth = Seed(self.name, seed), count is not None
        self.label = f"{column}, seed={self.seed}"

    def records(self) -> Sequence[dict[str, Any]]:
        return [self.seed.record(column=self.column)]

    def operations(self, planner: Planner, rows: Rows) -> Rows:
        if self.range is not None:
            return planner.run(rows, [self])
        if self.vocabulary is not None:
            return planner.zip(rows, self, planner.load(self, self.vocabulary, None))
        return planner.zip(rows, self, planner.fitted_before(rows, self._fitted_name(rows.facts)))

    def _fitted_name(self, facts: Facts) -> str:
        """Return the name of the vocabulary that encoded the first `of` column in this job."""
        name: str | None = self.of[0]
        if (empty := facts.empty_chunk()) is not None:
            name = marks.mark_of(self._open(empty)[0].field, marks.VOCABULARY)
        if name is None or name not in facts.fitted:
            raise TensorError(
                f"Negatives: the ids in {self.of[0]!r} are not from a Vocabulary step of this job. Set `vocabulary` to "
                "a saved one's file, or `ids` to the range [low, high] to draw from."
            )
        return name

    def check_fitted(self, schema: pa.Schema, rows: int) -> None:
        vocabularies.check_saved(schema, rows)

    def restore(self, loaded: pa.Table) -> pa.Table:
        return vocabularies.restore(loaded)

    def prepare(self, fitted: pa.Table) -> Candidates:
        if "id" not in fitted.schema.names:
            raise TensorError(f"Negatives: {self.of[0]!r} was normalized, and holds no ids. Name a column of ids.")
        ids, counts = fitted.column("id").to_numpy().astype(np.int64), fitted.column("count").to_numpy()
        if self.power:
            ids, counts = ids[counts > 0], counts[counts > 0]
        if not len(ids):
            return Candidates(0)
        candidates = Candidates(len(ids), int(ids[0]), None if ids[-1] - ids[0] < len(ids) else ids)
        if not self.power:
            return candidates
        weights = (counts / counts.max()) ** self.power
        weights *= 2.0 ** math.floor(math.log2(_TOTAL_WEIGHT / weights.sum()))
        return replace(candidates, edges=offsets_of(np.maximum(1, np.rint(weights).astype(np.int64))))

    def output_bytes(self, chunk: Chunk) -> np.ndarray:
        first = self._open(chunk)[0]
        cells = self.count or _by_row(first, np.ones(len(first.items), bool))
        return check_row_bytes(row_bytes(chunk.table) + cells * self._dtype.itemsize, "Lower the `count` of Negatives.")

    def __call__(self, chunk: Chunk, /, *side_inputs: Any) -> Chunk:
        return super().__call__(chunk, *side_inputs) if self.range is None else self.apply(chunk, self.range)

    def apply(self, chunk: Chunk, candidates: Candidates | None) -> Chunk:
        require_new_column(self.name, self.column, chunk.table.schema.names, "Set `column` to another name.")
        columns = self._open(chunk)
        first, real = columns[0], real_rows(chunk)
        if self.count is None:
            real, cells = first.real, len(first.items)
            counts = _by_row(first, np.ones(cells, bool) if real is None else real)
        else:
            counts, cells = (
                self.count * (np.ones(len(chunk), np.int64) if real is None else real),
                self.count * len(chunk),
            )
            real = None if real is None else np.repeat(real, self.count)
        ids = self._draw(self._first_words(chunk), columns, counts, candidates or Candidates(0))
        if real is not None:
            ids, drawn = np.zeros(cells, ids.dtype), ids
            ids[real] = drawn

        kept = [marks.VOCABULARY] * (self.range is None and self.vocabulary is None)
        if self.count is None:
            array = first.nest(pa.array(ids))
            kept += [marks.LENGTHS, marks.LEVELS, marks.SEGMENTS, marks.SIDE, marks.GROUP]
        else:  # Parquet writes cells much faster if they are declared not null
            type = pa.list_(pa.field("item", pa.from_numpy_dtype(ids.dtype), nullable=False), self.count)
            array = pa.FixedSizeListArray.from_arrays(pa.array(ids), type=type)
        made = marks.with_marks(
            pa.field(self.column, array.type), {key: marks.mark_of(first.field, key) for key in kept}
        )
        return with_columns(chunk, chunk.table.append_column(made, array), made=[self.column])

    def _open(self, chunk: Chunk) -> list[Cells]:
        columns = [open_cells(self.name, chunk, name) for name in self.of]
        for cells in columns:
            if not (pa.types.is_integer(cells.items.type) or pa.types.is_null(cells.items.type)):
                raise TensorError(
                    f"Negatives: column {cells.field.name!r} holds {cells.items.type}, not ids. Put Vocabulary first."
                )
        return columns

    def _first_words(self, chunk: Chunk) -> Indices:
        """Return where each row starts in the stream of random words."""
        if self.key:
            hashes = stable_hashes(self.name, chunk.table, self.key, self.seed.value, "negatives")
            return (hashes >> np.uint64(2)).view(np.int64)
        if chunk.start + len(chunk) > (most := 2**62 // _STRIDE):
            raise TensorError(f"Negatives serves at most {most:,} rows. Divide the input among several jobs.")
        return 2 * _STRIDE * (chunk.start + np.arange(len(chunk)))

    def _draw(self, starts: Indices, columns: Sequence[Cells], counts: Indices, candidates: Candidates) -> NDArray[Any]:
        places = offsets_of(counts)
        out, held = allocate((int(places[-1]),), self._dtype), [_held_ids(cells) for cells in columns]
        work = places + sum(offsets for _, offsets in held) + np.arange(len(places))
        edges = np.unique([*np.searchsorted(work, range(0, work[-1], _BLOCK)), len(counts)]).tolist()
        for begin, end in itertools.pairwise(edges):
            excluded = _held_places(held, begin, end, candidates)
            block = _Block(seed_key(self.seed.value, "negatives"), candidates, begin, starts[begin:end], self.count)
            drawn = block.draw(0, counts[begin:end], excluded)
            if self.count is not None:
                block.redraw_repeats(drawn.reshape(-1, self.count), np.flatnonzero(counts[begin:end]), excluded)
            out[places[begin] : places[end]] = candidates.ids_at(drawn)
        return out


@dataclass(frozen=True)
class _Block:
    """Some consecutive rows. There are at most 2**20, so a row and a place among the candidates fit one word."""

    key: int
    candidates: Candidates
    first_row: int
    starts: Indices
    count: int | None

    def draw(self, attempt: int, counts: Indices, excluded: Indices) -> Indices:
        """Return `counts[i]` places for each row. `excluded` has the words of those that it may not get."""
        edges, excluded = self.candidates.edges, np.sort(excluded.view(np.uint64))
        total = int(edges[-1]) if len(edges) else self.candidates.size
        offsets = offsets_of(np.bincount((excluded >> _PLACE_BITS).view(np.int64), minlength=len(counts)))
        words = philox_words(self.key, attempt, 0, self.starts, 2 * counts).view(np.uint64)
        drawn, places = np.empty(len(words), np.int64), excluded.view(np.int64) & (_MOST_IDS - 1)
        if (stuck := draw_outside(edges, total, places, offsets, counts, words, drawn)) < 0:
            return drawn
        fault, mend = f"holds all {self.candidates.size:,} ids that could be drawn", "Give it more ids to draw from"
        if attempt:
            fault = f"leaves fewer than {self.count:,} of the {self.candidates.size:,} ids to draw"
            mend = "Lower `count`, give it more ids to draw from"
        raise RowError(self.first_row + stuck, f"Negatives: a row {fault}", f"{mend}, or drop such rows with Filter.")

    def redraw_repeats(self, drawn: Indices, rows: Indices, excluded: Indices) -> None:
        """Make each line of `drawn` distinct, in place. Line i belongs to row `rows[i]`, and keeps its first draws."""
        lines = np.arange(len(drawn))
        for attempt in itertools.count(1):
            ordered = np.sort(drawn[lines], axis=1)
            lines = lines[(ordered[:, 1:] == ordered[:, :-1]).any(axis=1)]
            if not len(lines):
                return
            places, counts = drawn[lines], np.zeros(len(self.starts), np.int64)
            repeats = _repeats(places)
            counts[rows[lines]] = repeats.sum(axis=1)
            excluded = excluded[counts[excluded.view(np.uint64) >> _PLACE_BITS] > 0]
            taken = (rows[lines, None] << _PLACE_BITS | places).ravel()
            places[repeats] = self.draw(attempt, counts, np.concatenate([excluded, taken]))
            drawn[lines] = places


def _repeats(lines: Indices) -> NDArray[np.bool_]:
    """Tell which cells equal an earlier one of their line."""
    order, repeats = np.argsort(lines, axis=1, kind="stable"), np.zeros(lines.shape, bool)
    ordered = np.take_along_axis(lines, order, axis=1)
    np.put_along_axis(repeats, order[:, 1:], ordered[:, 1:] == ordered[:, :-1], axis=1)
    return repeats


def _check_range(ids: Any) -> Candidates:
    if not isinstance(ids, list | tuple) or len(ids) != 2:
        raise TensorError(f"Negatives: ids must be [low, high], with high left out, not {ids!r}.")
    low = check_count("Negatives: the low end of ids", ids[0], least=0)
    high = check_count("Negatives: the high end of ids", ids[1], least=low + 1)
    if high - low > _MOST_IDS:
        raise TensorError(f"Negatives: ids may span at most 2**44, not {high - low:,}. Put Vocabulary first.")
    return Candidates(high - low, low)


def _by_row(cells: Cells, chosen: NDArray[np.bool_]) -> Indices:
    if cells.lengths and chosen.all():
        return cells.sum_by_row(len(cells.lengths) - 1, cells.lengths[-1])
    return np.asarray(cells.sum_by_row(len(cells.lengths), chosen), np.int64)


def _held_ids(cells: Cells) -> tuple[NDArray[Any], Indices]:
    """Return a column's real ids, and each row's offset among them."""
    items, real = (
        cells.items.cast(pa.int8()) if pa.types.is_null(cells.items.type) else cells.items,
        cells.real_values(),
    )
    ids = (items if real is None else items.filter(real)).to_numpy()
    return ids, offsets_of(_by_row(cells, np.ones(len(ids), bool) if real is None else real))


def _held_places(held: Sequence[tuple[NDArray[Any], Indices]], begin: int, end: int, candidates: Candidates) -> Indices:
    """Return a word for each candidate that one of some rows holds: the row's number among them, and the place."""
    words = []
    for ids, offsets in held:
        places = candidates.places_of(ids[offsets[begin] : offsets[end]].astype(np.int64))
        rows = np.repeat(np.arange(end - begin), np.diff(offsets[begin : end + 1]))
        words.append((rows << _PLACE_BITS | places)[(places >= 0) & (places < candidates.size)])
    return np.concatenate(words)

"""What a step gives the engine to fit a table on all rows, and to use that table on each chunk."""

import os
import threading
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Generic, TypeVar
from weakref import WeakValueDictionary

import numpy as np
import pyarrow as pa

from beam_tensor.arrow.ragged import Indices
from beam_tensor.chunks.accounting import Mask
from beam_tensor.chunks.chunk import PRIVATE, Chunk
from beam_tensor.errors import TensorError, suggest
from beam_tensor.steps.expressions import Condition
from beam_tensor.steps.planner import Planner, Rows
from beam_tensor.steps.step import RowStage, Step

Prepared = TypeVar("Prepared")

# The one column of a table that is loaded from a text file.
LINE = f"{PRIVATE}line"

# A worker's threads share what is prepared from a table, for as long as a step of theirs holds it.
_prepared: WeakValueDictionary[Any, Any] = WeakValueDictionary()
_preparing = threading.Lock()


class UsesFitted(RowStage, Generic[Prepared]):
    """A stage whose side inputs are a key that no other table or stage has, and one function that fetches the table."""

    _held: Prepared

    @abstractmethod
    def check_fitted(self, schema: pa.Schema, rows: int) -> None:
        """Refuse a saved table by its footer."""

    @abstractmethod
    def restore(self, loaded: pa.Table) -> pa.Table:
        """Return a saved table as it was fitted, or refuse it."""

    @abstractmethod
    def prepare(self, fitted: pa.Table) -> Prepared:
        """Return what `apply` needs. This is done once in each process."""

    @abstractmethod
    def apply(self, chunk: Chunk, prepared: Prepared | None) -> Chunk:
        """While the pipeline is built, the chunk is empty and nothing is prepared."""

    def probe(self, empty: Chunk) -> Chunk:
        return self.apply(empty, None)

    def __call__(self, chunk: Chunk, /, *side_inputs: Any) -> Chunk:
        return self.apply(chunk, self._shared(*side_inputs))

    def _shared(self, key: Any, fetches: Iterable[Callable[[], pa.Table]]) -> Prepared:
        with _preparing:
            if (prepared := _prepared.get(key)) is None:
                (fetch,) = fetches
                prepared = _prepared[key] = self.prepare(fetch())
        self._held = prepared
        return prepared


class Fit(Step, UsesFitted[Prepared]):
    """Summarises each chunk in a table whose rows have keys. All rows of one key meet at one merger.

    No result may depend on how rows were cut into chunks, or on the order in which summaries meet.
    """

    # The columns that it replaces. The fitted table is named after the first.
    columns: tuple[str, ...]
    # Whether the table takes anything from this job's rows, and is not just the loaded one.
    learns: bool
    # Whether a summary can be as large as its chunk, so that one merger is not enough.
    has_many_keys = False
    takes_splits = True

    def __init__(self, where: str | None, fit_on: str | None, load: Any, extend: bool = False) -> None:
        if fit_on is not None and not (isinstance(fit_on, str) and fit_on):
            raise TensorError(f"{self.name}: fit_on must be a split's name, not {fit_on!r}.")
        self.where = None if where is None else Condition(self.name, where)
        self.fit_on, self.load = fit_on, check_path(f"{self.name}: load", load)
        self.learns = load is None or extend
        self.label = ", ".join(self.columns)
        self.refuse_unless_learning(where=where is not None, fit_on=fit_on is not None)

    def refuse_unless_learning(self, **given: bool) -> None:
        if not self.learns and (unused := [name for name, is_given in given.items() if is_given]):
            raise TensorError(f"{self.name}: `load` fits nothing, so `{unused[0]}` has no effect. Leave one out.")

    def operations(self, planner: Planner, rows: Any) -> Rows | Mapping[str, Rows]:
        name, splits = self.columns[0], self.splits_of(rows)
        table = None if self.load is None else planner.load(self, self.load, name)
        if self.learns:
            table = planner.fit(self, splits[self.fit_on or ""], name, table)
        assert table is not None
        if not isinstance(rows, Mapping):
            return planner.zip(rows, self, table)
        return {name: planner.branch(name).zip(split, self, table) for name, split in splits.items()}

    def splits_of(self, rows: Rows | Mapping[str, Rows]) -> dict[str, Rows]:
        """Return the data sets that the step is applied to, by name. A lone one has the empty name."""
        if not isinstance(rows, Mapping):
            if self.fit_on is not None:
                raise TensorError(f"{self.name} has `fit_on`, so it takes a dict of splits. Put Split before it.")
            return {"": rows}
        if self.learns and self.fit_on is None:
            raise TensorError(f"{self.name} was given a dict of splits. Set `fit_on` to the one to fit on.")
        if self.learns and self.fit_on not in rows:
            raise TensorError(f"{self.name}: there is no split {self.fit_on!r}. {suggest(str(self.fit_on), rows)}")
        return dict(rows)

    def columns_read(self, schema: pa.Schema | None) -> frozenset[str] | None:
        """Return the columns that fitting looks at, or None if that cannot be told."""
        if self.where is None:
            return frozenset(self.columns)
        return None if schema is None else frozenset([*self.columns, *self.where.columns_in(schema.names)])

    def counted_rows(self, chunk: Chunk) -> Mask | None:
        return None if self.where is None else self.where.holds(chunk.table)

    @abstractmethod
    def summarise(self, chunk: Chunk) -> pa.Table: ...

    def summarise_loaded(self, loaded: pa.Table) -> pa.Table:
        """Return the summary of a saved table that is to be extended."""
        raise NotImplementedError

    def mergers_of(self, summary: pa.Table, mergers: int) -> Indices:
        return np.zeros(summary.num_rows, np.int64)

    @abstractmethod
    def merge(self, summaries: list[pa.Table]) -> pa.Table:
        """Return one summary with one row for each key."""

    def select(self, summaries: list[pa.Table]) -> pa.Table:
        """Join complete summaries of different keys, without the rows that cannot be in the result."""
        return pa.concat_tables(summaries)

    @abstractmethod
    def finish(self, summary: pa.Table | None) -> pa.Table:
        """Return the fitted table. There is no summary if there was no chunk."""


def check_path(name: str, path: Any) -> str | None:
    if path is not None and (not isinstance(path, str | os.PathLike) or path == ""):
        raise TensorError(f"{name} must be the path of a file in an output's _fitted folder, not {path!r}.")
    return None if path is None else os.fspath(path)

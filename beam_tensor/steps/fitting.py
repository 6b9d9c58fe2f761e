"""What a step gives the engine to fit a table on all rows, and to use that table on each chunk."""

import copy
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Generic, Protocol, Self, TypeVar
from weakref import WeakValueDictionary

import numpy as np
import pyarrow as pa

from beam_tensor.arrow.conform import concatenate
from beam_tensor.arrow.ragged import Indices
from beam_tensor.chunks.accounting import Mask
from beam_tensor.chunks.chunk import PRIVATE, Chunk
from beam_tensor.chunks.facts import Facts
from beam_tensor.errors import TensorError, suggest
from beam_tensor.steps.expressions import Condition
from beam_tensor.steps.planner import Fitted, Planner, Rows, holds_rows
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

    def check_fitted(self, schema: pa.Schema, rows: int) -> None:
        """Refuse a saved table by its footer."""

    def check_reuse(self, facts: Facts) -> None:
        """Refuse the rows that the step would have fitted on, where an earlier job's table takes that fit's place."""

    def restore(self, loaded: pa.Table) -> pa.Table:
        """Return a saved table as it was fitted, or refuse it."""
        return loaded

    @abstractmethod
    def prepare(self, fitted: pa.Table) -> Prepared:
        """Return what `apply` needs. This is done once in each process."""

    @abstractmethod
    def apply(self, chunk: Chunk, prepared: Prepared | None) -> Chunk:
        """While the pipeline is built, the chunk is empty and nothing is prepared."""

    def probe(self, empty: Chunk) -> Chunk | None:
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


class Merger(Protocol):
    """Takes summaries one by one."""

    def add(self, batch: pa.RecordBatch) -> None: ...

    def result(self) -> pa.Table: ...


class Combiner(ABC):
    """Summarises each chunk in a table whose rows have keys. All rows of one key meet at one merger.

    No result may depend on how rows were cut into chunks, or on the order in which summaries meet.
    """

    # Whether a summary can be as large as its chunk, so that one merger is not enough.
    has_many_keys = False

    def columns_read(self, schema: pa.Schema | None) -> frozenset[str] | None:
        """Return the columns that fitting looks at, or None if that cannot be told."""
        return None

    def needs_decoded(self, schema: pa.Schema) -> frozenset[str] | None:
        """Return the columns that it cannot take as dictionaries, or None for all."""
        return None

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

    def merger(self) -> Merger | None:
        """Return what takes all summaries one by one in place of `merge`, if they do not fit in memory."""
        return None

    def select(self, summaries: list[pa.Table]) -> pa.Table:
        """Join complete summaries of different keys, without the rows that cannot be in the result."""
        return pa.concat_tables(summaries)

    @abstractmethod
    def finish(self, summary: pa.Table | None) -> pa.Table:
        """Return the fitted table. There is no summary if there was no chunk."""


class Fit(Step, Combiner, UsesFitted[Prepared]):
    """A step that fits a table on the rows, or loads it, and then replaces the values of some columns."""

    # The columns that it replaces.
    columns: tuple[str, ...]
    # Whether the columns share one table, which is named after the first. If not, each has a table of its name.
    shared = True
    # Whether the table takes anything from this job's rows, and is not just the loaded one.
    learns: bool
    takes_splits = True
    _loads_rows = _refuses_split = False

    def __init__(self, where: str | None, fit_on: str | None, load: Any, extend: bool = False) -> None:
        if fit_on is not None and not (isinstance(fit_on, str) and fit_on):
            raise TensorError(f"{self.name}: fit_on must be a split's name or 'all', not {fit_on!r}.")
        self.where = None if where is None else Condition(self.name, where)
        self.fit_on = None if fit_on == "all" else fit_on
        # A PCollection cannot go to the workers with the step, so the planner takes it from the call.
        self._loads_rows = holds_rows(load)
        self.load = None if self._loads_rows else check_path(f"{self.name}: load", load)
        self.learns = load is None or extend
        self._refuses_split = self.learns and where is None and fit_on is None
        self.label = ", ".join(self.columns)
        self.refuse_unless_learning(where=where is not None, fit_on=fit_on is not None)
        if len(self.table_names) > 1 and (self._loads_rows or (self.load or "").endswith(".parquet")):
            raise TensorError(
                f"{self.name}: each of these columns has a table of its own, and `load` names only one. "
                "Set it to the _fitted folder that holds them all, or use one step for each column."
            )

    @property
    def table_names(self) -> tuple[str, ...]:
        return self.columns[:1] if self.shared else self.columns

    def refuse_unless_learning(self, **given: bool) -> None:
        if not self.learns and (unused := [name for name, is_given in given.items() if is_given]):
            raise TensorError(f"{self.name}: `load` fits nothing, so `{unused[0]}` has no effect. Leave one out.")

    def operations(self, planner: Planner, rows: Any) -> Rows | Mapping[str, Rows]:
        splits = self.splits_of(rows)
        counted = splits.get(self.fit_on or "") or next(iter(splits.values()))
        uses = [(part, part._table(planner, counted)) for part in self.parts(counted.facts.schema)]
        if not isinstance(rows, Mapping):
            return self.applied(planner, rows, uses)
        return {name: self.applied(planner.branch(name), split, uses) for name, split in splits.items()}

    def parts(self, schema: pa.Schema | None) -> list[Self]:
        """Return a step for each table, which is given rows of this schema."""
        if len(self.table_names) == 1:
            return [copy.copy(self)]
        parts = [copy.copy(self) for _ in self.columns]
        for part, name in zip(parts, self.columns, strict=True):
            part.columns, part.label = (name,), name
            part.load = self.load and f"{self.load.rstrip('/')}/{name}.parquet"
        return parts

    def applied(self, planner: Planner, rows: Rows, uses: list[tuple[Any, Fitted]]) -> Rows:
        """Apply each of the parts with its table."""
        return planner.zip_all(rows, uses)

    def _table(self, planner: Planner, counted: Rows) -> Fitted:
        name, table = self.columns[0], None
        if self._loads_rows:
            table = planner.fit(_LoadFromRows(self), planner.input("load"), name)
        elif self.load is not None:
            table = planner.load(self, self.load, name)
        if self.learns:
            table = planner.fit(self, counted, name, table)
        assert table is not None
        return table

    def facts_after(self, facts: Facts, before: Facts) -> Facts:
        if not self._refuses_split:
            return facts
        return replace(facts, fitted_on_all_rows=(*facts.fitted_on_all_rows, f"{self.name} of {self.columns[0]!r}"))

    def splits_of(self, rows: Rows | Mapping[str, Rows]) -> dict[str, Rows]:
        """Return the data sets that the step is applied to, by name. A lone one has the empty name."""
        if not isinstance(rows, Mapping):
            if self.fit_on is not None:
                raise TensorError(f"{self.name} has `fit_on`, so it takes a dict of splits. Put Split before it.")
            return {"": rows}
        if self.learns and self.fit_on is None:
            raise TensorError(
                f"{self.name} was given a dict of splits. Set `fit_on` to the one to fit on. "
                "To fit on all rows, put it before Split, with fit_on='all'."
            )
        if self.learns and self.fit_on not in rows:
            raise TensorError(f"{self.name}: there is no split {self.fit_on!r}. {suggest(str(self.fit_on), rows)}")
        return dict(rows)

    def columns_read(self, schema: pa.Schema | None) -> frozenset[str] | None:
        if self.where is None:
            return frozenset(self.columns)
        return None if schema is None else frozenset([*self.columns, *self.where.columns_in(schema.names)])

    def needs_decoded(self, schema: pa.Schema) -> frozenset[str] | None:
        return self.columns_read(schema)

    def counted_rows(self, chunk: Chunk) -> Mask | None:
        return None if self.where is None else self.where.holds(chunk.table)

    @property
    def mend_for_nothing_counted(self) -> str:
        return "Check `where` and `fit_on`." if self.learns else "Set `load` to another file."


@dataclass
class _LoadFromRows(Combiner):
    """Gathers the PCollection that `load` names."""

    step: Fit[Any]

    def summarise(self, chunk: Chunk) -> pa.Table:
        return chunk.table

    def merge(self, summaries: list[pa.Table]) -> pa.Table:
        # Without keys, a row is known only by its place in its table.
        if not self.step.has_many_keys and sum(summary.num_rows > 0 for summary in summaries) > 1:
            raise TensorError(f"{self.step.name}: `load` holds several tables. Give it the one that was fitted.")
        return concatenate(summaries)

    def finish(self, summary: pa.Table | None) -> pa.Table:
        try:
            if summary is None:
                raise TensorError("It is empty. Give it the table that with_fitted() gave.")
            self.step.check_fitted(summary.schema, summary.num_rows)
            return self.step.restore(summary)
        except TensorError as error:
            raise TensorError(f"{self.step.name}: the PCollection in `load` cannot be used. {error}") from error


def check_path(name: str, path: Any) -> str | None:
    if path is not None and (not isinstance(path, str | os.PathLike) or path == ""):
        raise TensorError(f"{name} must be the path of a file in an output's _fitted folder, not {path!r}.")
    return None if path is None else os.fspath(path)

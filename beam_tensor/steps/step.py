"""What a step gives the engine. Steps are pickled to workers, and first tried on a chunk of no rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from beam_tensor.arrow.ragged import Indices
from beam_tensor.chunks.chunk import Chunk
from beam_tensor.chunks.cutting import Cut
from beam_tensor.chunks.facts import Facts
from beam_tensor.steps.attachment import Attachment
from beam_tensor.steps.planner import Planner, Rows
from beam_tensor.steps.seeds import SeedOrStream


class Step:
    """A transform's work, free of Beam. Its constructor takes the transform's arguments, and checks them."""

    name: str
    # What tells two steps of one kind apart in a pipeline's graph.
    label: str = ""
    seed: SeedOrStream | None = None
    # Whether the chosen policies can drop a row.
    drops_rows: bool = False
    # Whether plain tables must be put in order before the first stage, which would change what `Number` hashes.
    needs_order: bool = False
    # Whether `operations` takes a dict of splits whole. If not, it is called for each split.
    takes_splits: bool = False
    # Whether its result is wrong unless it sees all rows of a window, so that a trigger may not discard earlier ones.
    needs_whole_windows: bool = False
    # The extra of this package that a worker needs for it.
    worker_extra: str | None = None

    def operations(self, planner: Planner, rows: Any) -> Rows | Mapping[str, Rows]:
        """List the step's operations, and return its result. Most steps only run their `stages`."""
        return planner.run(rows, self.stages(rows.facts, planner.chunk_bytes))

    @property
    def window_keys(self) -> tuple[str, ...]:
        """The key columns, if the step relates only rows of one key. It then runs by itself in each window."""
        return ()

    def stages(self, facts: Facts, chunk_bytes: int) -> Sequence["Stage"]:
        """Return what is to run, in order. Most steps are their own only stage."""
        assert isinstance(self, RowStage | Router)
        return [self]

    def check_for_each_split(self) -> None:
        """Refuse to be applied to every split alike."""

    def sent(self, send: Callable[[Attachment], Attachment]) -> "Step":
        """Return the step as it goes to workers, with what `send` gives for each of its attachments."""
        return self

    def for_dead_letters(self) -> "Step":
        """Return the step to run if dead letters are wanted, for one that would otherwise not keep what they need."""
        return self

    def drawn(self) -> Mapping[str, Any]:
        """Return the arguments that were left to chance or the clock, as they were settled."""
        return {} if self.seed is None else {"seed": self.seed.record()["seed"]}

    def records(self) -> Sequence[dict[str, Any]]:
        """Return this step's entries in the manifest's `seeds` or `tokenizers`."""
        return [] if self.seed is None else [self.seed.record()]


class Stage(ABC):  # noqa: B024 (the kinds below have the abstract methods)
    # False if rows may be added or dropped.
    keeps_rows: bool = True
    # False if there can only be fewer.
    adds_rows: bool = False
    # Whether the result depends on `chunk.start`, which needs the whole data set.
    needs_positions: bool = False
    # Whether one row may come out several times, whole.
    copies_rows: bool = False

    def facts_after(self, facts: Facts, before: Facts) -> Facts:
        """Add to the facts of the result what the plan cannot tell, and refuse what they show to be wrong."""
        return facts


class RowStage(Stage):
    """A function of one chunk, whose result does not depend on where chunks are cut."""

    # Chunks must start at multiples of this many positions. It implies `needs_positions`.
    grain: int = 1
    # Whether each pane of a window may stand in for the whole data set.
    works_in_panes: bool = False
    # Whether it is slow enough to share a small input among all cores, and for a cache to keep its result.
    costly: bool = False
    # Whether the schema tells the most that a row grows. If not, rows are measured again before they move.
    bounded_growth: bool = False
    # Whether it adds padding, which is better added after the rows have moved.
    pads: bool = False
    # False if it cannot tell which row each of its results came from. It then gets rows of one event time together.
    traces_rows: bool = True
    # The columns whose text it takes as dictionaries too, and replaces with ids.
    replaces_text: frozenset[str] = frozenset()

    @abstractmethod
    def __call__(self, chunk: Chunk, /, *side_inputs: Any, **_: Any) -> Chunk: ...

    def probe(self, empty: Chunk) -> Chunk | None:
        """Return the result for a chunk of no rows while the pipeline is built, or None if that cannot be known."""
        return self(empty)

    def needs_decoded(self, schema: pa.Schema) -> frozenset[str] | None:
        """Return the columns that it cannot take as dictionaries, or None for all. Others must keep their names."""
        return None

    def output_bytes(self, chunk: Chunk) -> np.ndarray | None:
        """Return the bytes that each row will come to, if it may grow, so that the chunk can be cut up first."""
        return None


@dataclass(frozen=True)
class Totals:
    """What a router plans from. The lists have an entry for each chunk, in order, if the router `measures`."""

    rows: int
    size: float
    schema: pa.Schema
    cut: Cut
    starts: Sequence[int] = ()
    measures: Sequence[Any] = ()

    @property
    def row_bytes(self) -> float:
        return self.size / max(1, self.rows)


class Routing(NamedTuple):
    """A router's decision. Every chunk and receiver gets `shared`, and each chunk its entry of `answers`."""

    receivers: int
    shared: Any = None
    answers: Sequence[Any] = ()
    # The rows of the result and their mean size, if the router `gives_positions` and those are not the input's.
    rows: int | None = None
    row_bytes: float | None = None


class Routed(NamedTuple):
    """Row i of `chunk` goes to `receivers[i]`. What a receiver must know of a row goes in a `PRIVATE` column."""

    chunk: Chunk
    receivers: Indices


class Router(Stage):
    """Sends each row of a whole data set to a receiver, which should get about one chunk's bytes.

    The engine carries origins and counts, and finds lost and doubled rows. `route` and `assemble` get chunks with an
    empty tally, and count only what they do themselves.
    """

    needs_positions = True
    # False if positions need only rise in input order, with gaps. `Totals` may then be too high, which spares a trip.
    needs_consecutive_positions: bool = True
    # Whether `plan` needs a measure of each chunk, which makes the rows wait, at the cost of a trip.
    measures: bool = False
    # Whether `measure` reads `chunk.start`.
    measures_positions: bool = False
    # Whether `assemble` sets `start`, at a multiple of the cut's grain. If not, receivers are numbered later, in order.
    gives_positions: bool = False
    # Whether each chunk reaches only a few receivers, so that one round of the exchange is always enough.
    keeps_order: bool = False
    # False for a router that only needs its answer. `route` then gives the result, and `assemble` is not called.
    moves_rows: bool = True

    def measure(self, chunk: Chunk, sizes: Indices, cut: Cut) -> Any:
        """Return something small that `plan` needs to know of a chunk, whose rows have these sizes."""
        return None

    @abstractmethod
    def plan(self, totals: Totals) -> Routing: ...

    @abstractmethod
    def route(self, chunk: Chunk, shared: Any, answer: Any) -> Iterator[Routed]:
        """Yield the chunk's rows, in one part or more, even if there are none."""

    def assemble(self, chunk: Chunk, receiver: int, shared: Any) -> Chunk:
        """Make a receiver's result from its rows, which are in no particular order and may be none."""
        return chunk


class Lookup(Stage):
    """Finds out something about rows from all the others, and leaves them in their chunks.

    Only questions are redistributed, which are narrow rows of the stage's own. `router` turns them into answers. It
    must keep the columns that it does not know, and answer at least one question of each chunk that has rows.
    """

    router: Router

    @abstractmethod
    def ask(self, chunk: Chunk) -> tuple[Chunk, pa.Table]:
        """Return the chunk as it is to wait, and at most one question for each of its rows, in their order.

        If the router `measures`, there may be any number of questions.
        """

    @abstractmethod
    def tell(self, chunk: Chunk, answers: pa.Table) -> Chunk:
        """Put the answers, which are in no particular order, into the rows that waited for them."""

"""The operations that need to know something of all rows: moving them, and running totals."""

from dataclasses import dataclass, replace

from beam_tensor.chunks.cutting import ROW_OVERHEAD, Cut
from beam_tensor.chunks.facts import Facts, Positions
from beam_tensor.plan.account import Account
from beam_tensor.plan.copies import with_copies_tracked
from beam_tensor.plan.graph import Need, Node
from beam_tensor.plan.operations.staged import Staged
from beam_tensor.plan.settings import Settings
from beam_tensor.steps.number import Sorting
from beam_tensor.steps.place import Recut
from beam_tensor.steps.step import Router


@dataclass(frozen=True, eq=False, kw_only=True)
class Exchange(Staged):
    """Sends each row to the receiver that a router names. Several inputs are put end to end first."""

    stage: Router
    # What errors call each input.
    input_names: tuple[str, ...] = ("the input",)

    @property
    def action(self) -> str:
        return "move rows"

    def facts(self, *inputs: Facts) -> Facts:
        before = self._before(*inputs)
        after = replace(_moved(before, self.stage, self.cut), schema=self.schema)
        return with_copies_tracked(self.stage, before, self.stage.facts_after(after, before))

    def waits(self, *inputs: Facts) -> bool:
        """Tell whether the rows must wait for a decision, because no chunk knows enough to make it alone."""
        before, router = self._before(*inputs), self.stage
        is_counted = before.positions is Positions.KNOWN or not router.needs_consecutive_positions
        return router.measures or not before.measured or not is_counted

    def count_rounds(self, settings: Settings, *inputs: Facts) -> int:
        """Return how often the rows are sent on, so that no chunk is cut into more pieces than the settings allow."""
        if self.stage.keeps_order:
            return 1
        both = (self._before(*inputs), self.facts(*inputs))
        size = max(facts.size + (facts.row_limit or 0) * ROW_OVERHEAD if facts.size else 0 for facts in both)
        chunks = round((settings.expected_bytes or size) / settings.chunk_bytes)
        return next(rounds for rounds in range(1, 64) if settings.max_fanout**rounds >= chunks)

    def _before(self, *inputs: Facts) -> Facts:
        met = [once_met(self.need, facts, self.cut) for facts in inputs]
        return met[0] if len(met) == 1 else _end_to_end(met)


@dataclass(frozen=True, eq=False, kw_only=True)
class Scan(Staged):
    """Tells each chunk something of the chunks before it, such as a running total. The rows wait, but do not move."""

    stage: Router

    @property
    def keeps_edges(self) -> bool:
        return True

    @property
    def action(self) -> str:
        return "wait for running totals"

    def facts(self, *inputs: Facts) -> Facts:
        before = once_met(self.need, inputs[0], self.cut)
        return self.stage.facts_after(replace(before, schema=self.schema, grain=self.cut.grain), before)


def in_order(rows: Node, step: str, label: str) -> Node:
    """Return rows that have an order. Plain tables get theirs from the sort that `Number` does."""
    return _numbering(Sorting(), rows, step, label) if rows.facts.positions is Positions.NONE else rows


def numbered(rows: Node, step: str, label: str) -> Node:
    """Return rows whose positions are known."""
    rows = in_order(rows, step, label)
    return rows if rows.facts.positions is Positions.KNOWN else recut(rows, step, label)


def recut(rows: Node, step: str, label: str, grain: int = 1) -> Node:
    """Return the same rows in the same order, in new chunks."""
    return _numbering(Recut(), rows, step, label, grain)


def once_met(need: Need, facts: Facts, cut: Cut) -> Facts:
    """Return what will be known of some rows when they have been given what an operation needs."""
    if need is not Need.NOTHING and facts.positions is Positions.NONE:
        facts = _moved(facts, Sorting(), cut)
    if need is Need.POSITIONS and facts.positions is Positions.PENDING:
        facts = _moved(facts, Recut(), cut)
    return facts


def _numbering(router: Router, rows: Node, step: str, label: str, grain: int = 1) -> Node:
    cut, fingerprint = Cut(rows.op.cut.chunk_bytes, grain), type(router).__name__
    schema = rows.facts.schema
    exchange = Exchange(
        label=label, cut=cut, stage=router, fingerprint=fingerprint, account=Account(step), schema=schema
    )
    return Node.of(exchange, rows)


def _moved(before: Facts, router: Router, cut: Cut) -> Facts:
    return replace(
        before,
        rows=before.rows if router.keeps_rows else None,
        most_rows=None if router.adds_rows else before.row_limit,
        positions=Positions.KNOWN if router.gives_positions else Positions.PENDING,
        measured=router.gives_positions,
        cut=cut if router.gives_positions else None,
        grain=cut.grain,
        spread=False,
    )


def _end_to_end(inputs: list[Facts]) -> Facts:
    def total(amounts: list[int | None] | list[float | None]) -> float | None:
        return None if None in amounts else sum(filter(None, amounts))

    rows, most_rows = total([facts.rows for facts in inputs]), total([facts.row_limit for facts in inputs])
    varying = [facts.varies_in_copies for facts in inputs if facts.varies_in_copies is not None]
    return Facts(
        rows=None if rows is None else int(rows),
        size=total([facts.size for facts in inputs]),
        most_rows=None if most_rows is None else int(most_rows),
        grown=any(facts.grown for facts in inputs),
        fitted=tuple(dict.fromkeys(name for facts in inputs for name in facts.fitted)),
        fitted_on_all_rows=tuple(dict.fromkeys(fit for facts in inputs for fit in facts.fitted_on_all_rows)),
        hashed_sides=frozenset().union(*(facts.hashed_sides for facts in inputs)),
        varies_in_copies=frozenset().union(*varying) if varying else None,
    )

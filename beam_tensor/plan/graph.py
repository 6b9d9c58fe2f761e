"""Nodes and plans. Neither is ever changed: a rewrite builds new ones."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property
from typing import Any

from beam_tensor.chunks.cutting import Cut
from beam_tensor.chunks.facts import Facts
from beam_tensor.plan.keys import key_of
from beam_tensor.plan.settings import Settings


class Need(Enum):
    """What an operation needs of its rows. The pass `add_numbering` provides it."""

    NOTHING = auto()
    ORDER = auto()
    POSITIONS = auto()


@dataclass(frozen=True, eq=False, kw_only=True)
class Operation(ABC):
    # The step that it belongs to, as a pipeline's graph and a dry run show it.
    label: str
    # How it cuts the chunks that it gives.
    cut: Cut
    need: Need = Need.NOTHING

    @abstractmethod
    def identity(self) -> Any:
        """Return all that the result depends on, apart from the fields above and the inputs."""

    @abstractmethod
    def facts(self, *inputs: Facts) -> Facts:
        """Return what is known of the result, given that the operation's need is met."""

    def count_row_inputs(self, inputs: int) -> int:
        """Return how many of the inputs, from the first on, hand their chunks to this operation."""
        return inputs

    @property
    @abstractmethod
    def action(self) -> str:
        """Say in a few words what it does, for a dry run."""

    @property
    def name(self) -> str:
        return type(self).__name__

    @property
    def grain(self) -> int:
        """Its input chunks must start at multiples of this many positions."""
        return 1

    @property
    def keeps_edges(self) -> bool:
        """Whether a chunk of the result starts wherever one of the input did, so that a grain carries through."""
        return False


@dataclass(frozen=True)
class Node:
    """An operation on its inputs. Nodes with one key are equal, so equal work is done once."""

    op: Operation = field(compare=False)
    inputs: tuple["Node", ...] = field(compare=False, repr=False)
    facts: Facts = field(compare=False, repr=False)
    key: str

    @classmethod
    def of(cls, op: Operation, *inputs: "Node") -> "Node":
        key = key_of(op.name, op.identity(), op.cut, op.need.name, [input.key for input in inputs])
        return cls(op, inputs, op.facts(*(input.facts for input in inputs)), key)

    @property
    def row_inputs(self) -> tuple["Node", ...]:
        return self.inputs[: self.op.count_row_inputs(len(self.inputs))]

    def with_inputs(self, *inputs: "Node") -> "Node":
        return self if inputs == self.inputs else Node.of(self.op, *inputs)

    def with_row_inputs(self, change: Callable[["Node"], "Node"]) -> "Node":
        return self.with_inputs(*map(change, self.row_inputs), *self.inputs[len(self.row_inputs) :])

    def with_op(self, **changes: Any) -> "Node":
        return Node.of(replace(self.op, **changes), *self.inputs)


@dataclass(frozen=True)
class Plan:
    """The outputs and all that they are made from. Work that no output reads is therefore not in a plan."""

    outputs: tuple[Node, ...]
    settings: Settings

    @cached_property
    def nodes(self) -> list[Node]:
        return upstream(self.outputs)

    @cached_property
    def readers(self) -> Mapping[Node, list[Node]]:
        """For each node, those that take its chunks: once for each time that they do."""
        readers = defaultdict(list)
        for node in self.nodes:
            for input in node.row_inputs:
                readers[input].append(node)
        return {node: readers[node] for node in self.nodes}

    def rewrite(self, change: Callable[[Node, Node], Node]) -> "Plan":
        """Return a new plan. `change` gets each node as it was and as it is on the new inputs, inputs first."""
        new: dict[Node, Node] = {}
        for node in self.nodes:
            new[node] = change(node, node.with_inputs(*(new[input] for input in node.inputs)))
        return Plan(tuple(new[output] for output in self.outputs), self.settings)


def upstream(outputs: Iterable[Node]) -> list[Node]:
    """Return some nodes and all that they are made from, each once and after its inputs."""
    found: dict[Node, None] = {}
    waiting = list(outputs)[::-1]
    while waiting:
        if missing := [input for input in waiting[-1].inputs if input not in found]:
            waiting += missing[::-1]
        else:
            found.setdefault(waiting.pop())
    return list(found)

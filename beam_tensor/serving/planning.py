"""Turning a job into the plan that answers a request."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import pyarrow as pa

from beam_tensor.chunks.facts import Facts
from beam_tensor.errors import TensorError, suggest
from beam_tensor.job.calls import at, make
from beam_tensor.job.file import Call, Job
from beam_tensor.plan.builder import Builder
from beam_tensor.plan.calls import StepCall
from beam_tensor.plan.graph import Node, upstream
from beam_tensor.plan.keys import key_of
from beam_tensor.plan.operations.map import Map, Zip
from beam_tensor.plan.operations.sources import Given
from beam_tensor.serving import rules
from beam_tensor.serving.batches import OneBatch
from beam_tensor.serving.histories import GroupInMemory, OnePerKey
from beam_tensor.steps.concat import ConcatStep
from beam_tensor.steps.tokenize.tokenizer import Tokenizer

# Gives a tokenizer by the name that the job has for it.
Tokenizers = Callable[[str], Tokenizer]


class ServingPlan(NamedTuple):
    request: Node
    answer: Node
    # A line for each step of the job, which says whether it runs.
    lines: list[str]


def choose_input(job: Job, name: str | None) -> str:
    """Return the name of the input whose rows a request has, which is empty if the job names none."""
    if name is None and len(job.inputs) > 1:
        names = " or ".join(map(repr, job.inputs))
        raise TensorError(f"The job has several inputs. Say whose rows a request has: set `input` to {names}.")
    if name is not None and name not in job.inputs:
        raise TensorError(f"The job has no input {name!r}. {suggest(name, job.inputs)}")
    return name or next(iter(job.inputs), "")


def plan_serving(
    job: Job, input: str, schemas: Mapping[str, pa.Schema | None], builder: Builder, tokenizers: Tokenizers
) -> ServingPlan:
    """`schemas` has that of the request under `input`, and those of the job's other inputs where they are known."""
    request, later = _given(builder, "request", schemas[input]), [*job.steps, *job.serve]
    chain = _Chain(builder, tokenizers, request, request, [request])
    if input:
        chain.extend(job.inputs[input].steps, later)
        # The other inputs have no rows here, but they have a say in the columns and their types.
        others = {
            name: _given(builder, name, _schema_after(job.inputs[name].steps, schema, builder, tokenizers))
            for name, schema in schemas.items()
            if name != input and schema is not None
        }

        def join(rows: Node) -> Node:
            inputs = {name: others.get(name, rows) for name in job.inputs if name == input or name in others}
            return builder.concat(StepCall.of(ConcatStep, job.source_column), inputs, "Concat")

        chain.add(join, join, {job.source_column})
    chain.extend(job.steps, job.serve)
    chain.extend(job.serve, [], "Take it out of `serve`.")
    return ServingPlan(request, chain.rows, chain.lines)


@dataclass
class _Chain:
    """Applies steps by their rules. Before a Group it also follows all events, to know each key that was asked for."""

    builder: Builder
    tokenizers: Tokenizers
    rows: Node
    # The same as `rows`, as if no step dropped an event.
    events: Node
    # What `events` has been, and the words in the arguments of each step that changed it.
    earlier: list[Node]
    words: list[set[Any]] = field(default_factory=list)
    unmade: set[str] = field(default_factory=set)
    lines: list[str] = field(default_factory=list)

    def extend(
        self,
        calls: Sequence[Call],
        later: Sequence[Call],
        mend: str = "Move it and the steps after it into a branch of the job, and run the job again.",
    ) -> None:
        for index, call in enumerate(calls):
            with at(call.place):
                self._serve(call, [*calls[index + 1 :], *later], mend)

    def add(self, to_rows: Callable[[Node], Node], to_events: Callable[[Node], Node] | None, words: set[Any]) -> None:
        is_shared = to_rows is to_events and self.rows == self.events
        self.rows = to_rows(self.rows)
        if to_events is not None:
            self.events = self.rows if is_shared else to_events(self.events)
            self.earlier.append(self.events)
            self.words.append(words)

    def _serve(self, call: Call, later: Sequence[Call], mend: str) -> None:
        schema, shapes_history = self.rows.facts.schema, any(each.name == "group" for each in later)
        place = rules.Place(False, None if schema is None else set(schema.names), rules.answer_columns(later))
        arguments = _with_tokenizer(call.arguments, self.tokenizers)
        for_all = rules.serve(call.name, arguments, place, self.unmade)
        served = rules.serve(call.name, arguments, place._replace(shapes_history=shapes_history), self.unmade)
        self.unmade |= set(filter(None, served.unmade)) - (place.columns or set())
        if served.arguments is None:
            self.lines.append(f"{call.name}: left out")
            return
        self.lines.append(f"{call.name}: {_shown(served.arguments)}")
        to_rows = self._applier(call, served, mend, is_last_group=not shapes_history)
        if not shapes_history:
            self.rows = self.events = to_rows(self.rows)
        elif for_all.arguments is None:
            self.add(to_rows, None, set())
        else:
            is_same = for_all == served and call.name != "group"
            to_events = to_rows if is_same else self._applier(call, for_all, mend, is_last_group=True)
            self.add(to_rows, to_events, set(_words_in(for_all.arguments)))

    def _applier(self, call: Call, served: rules.Served, mend: str, is_last_group: bool) -> Callable[[Node], Node]:
        assert served.make is not None
        step_call = StepCall.of(served.make, **served.arguments or {})
        step = step_call.step

        def apply(rows: Node) -> Node:
            if call.name == "pad" and call.arguments.get("length") is None and not rows.facts.batched:
                rows = _applied(self.builder, StepCall.of(OneBatch), rows)
            result = _applied(self.builder, step_call, rows)
            if not served.is_vouched_for and not _keeps_rows_in_place(rows, result):
                raise TensorError(
                    f"{step.name} cannot serve, since it would add, drop or reorder the rows of a request, or give "
                    f"an answer that depends on a row's position. {mend}"
                )
            if isinstance(step, GroupInMemory) and is_last_group:
                op = OnePerKey(label=step_call.label, cut=self.builder.settings.cut, by=step.options.by)
                return Node.of(op, result, self._events_with_keys(step.options.by))
            return result

        return apply

    def _events_with_keys(self, by: Sequence[str]) -> Node:
        """Return all events as soon as they have their keys. A later step may count on a Filter before it."""

        def keys_in(events: Node) -> list[pa.Field] | None:
            schema = events.facts.schema
            return None if schema is None else [field for field in schema if field.name in by]

        last = len(self.words)
        while last and self.words[last - 1].isdisjoint(by) and keys_in(self.earlier[last - 1]) == keys_in(self.events):
            last -= 1
        return self.earlier[last]


def _given(builder: Builder, name: str, schema: pa.Schema | None) -> Node:
    return Node.of(Given(label=name, cut=builder.settings.cut, fingerprint=key_of(name, schema), known=Facts(schema)))


def _schema_after(
    calls: Sequence[Call], schema: pa.Schema, builder: Builder, tokenizers: Tokenizers
) -> pa.Schema | None:
    rows = _given(builder, "input", schema)
    for call in calls:
        rows = _applied(
            builder, make(replace(call, arguments=_with_tokenizer(call.arguments, tokenizers))).step_call, rows
        )
    return rows.facts.schema


def _with_tokenizer(arguments: rules.Arguments, tokenizers: Tokenizers) -> rules.Arguments:
    name = arguments.get("tokenizer")
    return arguments | {"tokenizer": tokenizers(os.fspath(name))} if isinstance(name, str | os.PathLike) else arguments


def _applied(builder: Builder, call: StepCall, rows: Node) -> Node:
    result = builder.apply(call, rows, call.label).kept
    if not isinstance(result, Node):
        raise TensorError(f"{call.step.name} cannot serve, since it has several outputs. Move it into a branch.")
    return result


def _keeps_rows_in_place(before: Node, after: Node) -> bool:
    for node in set(upstream([after])) - set(upstream([before])):
        if before in upstream([node]):
            maps = node.op.maps if isinstance(node.op, Zip) else [node.op]
            if not all(isinstance(op, Map) and op.stage.keeps_rows and not op.stage.needs_positions for op in maps):
                return False
    return True


def _words_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for inner in [*value, *value.values()] if isinstance(value, Mapping) else value:
            yield from _words_in(inner)


def _shown(arguments: rules.Arguments) -> str:
    shown = {key: getattr(value, "name", value) for key, value in arguments.items()}  # a tokenizer by its name
    return ", ".join(f"{key}={value!r:.80}" for key, value in shown.items())

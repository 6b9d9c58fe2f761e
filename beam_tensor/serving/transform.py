"""`bt.load_transform`."""

import itertools
import os
import threading
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple

import pyarrow as pa

from beam_tensor.arguments import check_choice
from beam_tensor.arrow.conform import conform
from beam_tensor.errors import TensorError
from beam_tensor.job.calls import make
from beam_tensor.job.stored import StoredPlanner
from beam_tensor.plan.builder import Builder
from beam_tensor.plan.calls import StepCall
from beam_tensor.plan.graph import Node
from beam_tensor.plan.operations.sources import GivenTables
from beam_tensor.plan.run_here import Result
from beam_tensor.plan.settings import Settings
from beam_tensor.serving.answers import as_read_from_parquet, in_stored_types
from beam_tensor.serving.artifacts import Artifacts
from beam_tensor.serving.planning import ServingPlan, choose_input, plan_serving
from beam_tensor.serving.requests import Columns, RequestReader, columns_of
from beam_tensor.serving.rules import CHAT_COLUMNS, is_only_tokenized
from beam_tensor.serving.running import Runner
from beam_tensor.steps.fitting import UsesFitted
from beam_tensor.storage.inputs.options import ReadOptions
from beam_tensor.storage.loader.arrays import Arrays, Column, DecodedRows, choose_columns

# Each set of columns that requests come with has a plan of its own.
_PLANS_KEPT = 32


def load_transform(path: str | os.PathLike[str], *, input: str | None = None, nulls: str = "error") -> "Transform":
    """Return the job of a finished output as a function from some rows to one batch of NumPy arrays.

    It runs the job's `steps` with the stored fitted values, and then the steps under `serve`. If the job has several
    `inputs`, `input` names the one whose rows a request has. `nulls` is as for `open_dataset`.
    """
    check_choice("load_transform: nulls", nulls, ["error", "mask"])
    return Transform(Artifacts.read(path), input, nulls)


class _Prepared(NamedTuple):
    schema: pa.Schema  # of the request
    runner: Runner
    columns: list[Column] | None  # of the answer, if they are known beforehand


@dataclass(frozen=True)
class _ReadingOnce(Builder):
    """Plans that are made later get the other table of a Join as it was at load, even if its files have changed."""

    sources: dict[str, Node] = field(default_factory=dict)

    def source(self, call: StepCall, label: str) -> Node:
        if call.fingerprint not in self.sources:
            self.sources[call.fingerprint] = super().source(call, label)
        return self.sources[call.fingerprint]


class Transform:
    """Call it with a table, a dict of columns or a list of dicts. It can be pickled, and shared among threads."""

    def __init__(self, artifacts: Artifacts, input: str | None, nulls: str) -> None:
        self._artifacts, self._nulls, self._job = artifacts, nulls, artifacts.job()
        self._input, self._schemas = choose_input(self._job, input), artifacts.manifest.decode_input_schema()
        self._reader = self._make_reader()
        self._tables: dict[str, pa.Table] = {}
        self._constants: dict[Node, Result] = {}
        self._builder = _ReadingOnce(Settings(), planner=partial(StoredPlanner, stored=self._stored_table))
        self._tokenizer, self._planning = cache(artifacts.tokenizer), threading.Lock()
        self._prepared = lru_cache(_PLANS_KEPT)(self._prepare)
        if (schema := self._reader.schema) is None:
            self._lines = self._plan(None).lines
        else:
            self._prepared(tuple(schema.names))

    def __call__(self, rows: Any) -> Arrays:
        columns, reader = columns_of(rows), self._reader
        if not columns and reader.schema is not None:  # no rows
            columns = dict(zip(reader.schema.names, conform(pa.table({}), reader.schema).columns, strict=True))
        if not (names := reader.names_in(columns)):
            wanted = "" if reader.schema is None else f": {', '.join(reader.schema.names)}"
            raise TensorError(f"The request has none of the columns of the job's input{wanted}.")
        if reader.schema is None:
            inferred = reader.infer(columns, names)
            prepared = self._prepared(names, inferred.serialize().to_pybytes())
            table = prepared.runner(reader.read(columns, prepared.schema))
            table = table if self._job.branches else in_stored_types(table, self._artifacts.manifest.decode_schema())
        else:
            prepared, request = self._read(columns, names)
            table = prepared.runner(request)
        if self._artifacts.manifest.format == "parquet":
            table = as_read_from_parquet(table)
        return DecodedRows(table, prepared.columns or self._columns_of(table.schema)).rows(0, len(table))

    def __reduce__(self) -> tuple[Any, ...]:
        return Transform, (self._artifacts, self._input or None, self._nulls)

    def __repr__(self) -> str:
        return "\n  ".join([f"Transform of {self._artifacts.folder}", *self._lines])

    def _read(self, columns: Columns, names: tuple[str, ...]) -> tuple[_Prepared, pa.Table]:
        """Chats in another shape than those of the job's input are passed on as JSON text."""
        prepared, reader, job = self._prepared(names), self._reader, self._job
        try:
            return prepared, reader.read(columns, prepared.schema)
        except TensorError as error:
            calls = [*(job.inputs[self._input].steps if self._input else ()), *job.steps, *job.serve]
            chats = {name for name in names if name in reader.json_columns and is_only_tokenized(name, calls)}
            schema = pa.schema(it.with_type(pa.string()) if it.name in chats else it for it in prepared.schema)
            request = reader.read(columns, schema)
            try:
                return self._prepared(names, schema.serialize().to_pybytes()), request
            except TensorError:
                raise error from None

    def _make_reader(self) -> RequestReader:
        job = self._job
        source = job.inputs[self._input].source if self._input else job.input
        assert source is not None
        options = getattr(make(source).step, "options", None) or ReadOptions()
        chats = [call.arguments for call in job.all_steps if call.name == "tokenize_chat"]
        json_columns = {chat[key] for chat in chats for key in CHAT_COLUMNS if chat.get(key)}
        return RequestReader(self._schemas.get(self._input), options, json_columns | set(options.json_columns))

    def _prepare(self, names: tuple[str, ...], inferred: bytes | None = None) -> _Prepared:
        whole = self._reader.schema if inferred is None else pa.ipc.read_schema(pa.py_buffer(inferred))
        assert whole is not None
        schema = pa.schema(map(whole.field, names))
        with self._planning:
            try:
                plan = self._plan(schema)
            except TensorError as error:
                if lacking := [name for name in whole.names if name not in names]:
                    raise TensorError(f"The request lacks {', '.join(map(repr, lacking))}. {error}") from None
                raise
            runner = Runner(plan, self._constants)
        if inferred is None and len(names) == len(whole):
            self._lines = plan.lines
        answer = plan.answer.facts.schema
        return _Prepared(schema, runner, None if answer is None or inferred else self._columns_of(answer))

    def _plan(self, schema: pa.Schema | None) -> ServingPlan:
        builder = replace(self._builder, order=itertools.count(1))
        return plan_serving(self._job, self._input, {**self._schemas, self._input: schema}, builder, self._tokenizer)

    def _stored_table(self, stage: UsesFitted[Any], name: str, label: str, settings: Settings) -> Node:
        if name not in self._tables:
            self._tables[name] = self._artifacts.table(stage, name)
        table = self._tables[name]
        stage.check_fitted(table.schema, len(table))
        return Node.of(GivenTables(label=name, cut=settings.cut, fingerprint=name, names=(name,), value={name: table}))

    def _columns_of(self, schema: pa.Schema) -> list[Column]:
        return choose_columns(schema, schema.names, masked=self._nulls == "mask")

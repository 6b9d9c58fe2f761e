"""What tokenising texts and tokenising chats share: the tokenizer, the new columns and their counts."""

import copy
import json
import os
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from beam_tensor.arguments import check_flag, check_name, refusing, require_columns, require_new_column
from beam_tensor.arrow.ragged import Indices, allocate, as_lists, offsets_of
from beam_tensor.arrow.sizes import check_row_bytes, row_bytes
from beam_tensor.arrow.take import take_rows
from beam_tensor.chunks import marks
from beam_tensor.chunks.accounting import count_truncation, with_columns
from beam_tensor.chunks.chunk import Chunk
from beam_tensor.chunks.tally import Fate, count_items, count_rows
from beam_tensor.errors import RowError, TensorError, warn
from beam_tensor.ops.dtypes import resolve_dtype
from beam_tensor.steps.attachment import Attachment
from beam_tensor.steps.bad_rows import BadRows, drop_bad_rows
from beam_tensor.steps.planner import Planner, Rows
from beam_tensor.steps.step import RowStage, Step
from beam_tensor.steps.tokenize.thread_pool import sharing_cores
from beam_tensor.steps.tokenize.tokenizer import load_tokenizer

TYPES_COLUMN = "token_type_ids"
# Text is encoded in runs of this size, since Python's strings and the library's encodings take many times as much.
_RUN_BYTES = 1 << 20
_TEXT_BYTES_PER_TOKEN = 3


class Encoded(NamedTuple):
    """The tokens of some rows, end to end."""

    ids: NDArray[np.int32]
    lengths: Indices
    # One fault for each bad row, in order. The tokens of such a row mean nothing, and the other rows are not affected.
    faults: Sequence[RowError] = ()
    # For each token, whether it gets a label and its type id, if the step makes those columns.
    trained: NDArray[np.bool_] | None = None
    types: NDArray[np.int8] | None = None
    # For each row, how many tokens were cut off, and whether the template left out some of its reasoning.
    truncated: Indices | None = None
    lacks_reasoning: NDArray[np.bool_] | None = None


class Tokenizing(Step, RowStage):
    costly = True
    worker_extra = "text"
    _makes_types = False

    def __init__(
        self,
        sources: Sequence[str],
        tokenizer: Any,
        split_special_tokens: bool | None,
        into: str,
        labels_column: str | None,
        dtype: Any,
        keep_text: bool,
        bad_rows: BadRows,
    ) -> None:
        name, self._bad_rows = self.name, bad_rows
        self.drops_rows, self.keeps_rows = bad_rows.drops, not bad_rows.drops
        self._sources, self._into = list(sources), check_name(f"{name}: into", into)
        self._labels = None if labels_column is None else check_name(f"{name}: labels_column", labels_column)
        self._keep_text, self.label = check_flag(f"{name}: keep_text", keep_text), sources[0]
        if split_special_tokens is not None:
            check_flag(f"{name}: split_special_tokens", split_special_tokens)
        self._split_special_tokens = split_special_tokens
        if twice := [source for source in sources if sources.count(source) > 1]:
            raise TensorError(f"{name}: column {twice[0]!r} is named twice. Give each argument a column of its own.")
        if self._labels == into:
            raise TensorError(f"{name}: `into` and `labels_column` are both {into!r}. Give them different names.")
        if not isinstance(tokenizer, str | os.PathLike) or not tokenizer:
            raise TensorError(f"{name}: tokenizer must be a model's name, a folder or a file, not {tokenizer!r:.60}.")
        with refusing(name):
            self._dtype = resolve_dtype(dtype)
            self.tokenizer = load_tokenizer(tokenizer)
        if self._dtype.kind not in "iu":
            raise TensorError(f"{name}: dtype must be a type of integer, not {self._dtype}.")
        if self._dtype.itemsize < 4:
            self._check_id(self.tokenizer.encoder.largest_id)
        about = {"name": self.tokenizer.name, "hash": self.tokenizer.hash, "labels": self._labels}
        self._id_marks = {marks.TOKENIZER: json.dumps(about)}
        if (pad_id := self.tokenizer.id_of("pad_token")) is not None:
            self._id_marks[marks.PAD_ID] = str(pad_id)
        _warn_if_slow()

    @abstractmethod
    def _check_types(self, schema: pa.Schema) -> None: ...

    @abstractmethod
    def _encode(self, rows: pa.Table) -> Encoded: ...

    def operations(self, planner: Planner, rows: Any) -> Rows:
        return self._bad_rows.limited(planner, planner.run(rows, [self]))

    def sent(self, send: Callable[[Attachment], Attachment]) -> Step:
        twin = copy.copy(self)
        twin.tokenizer = replace(self.tokenizer, attachment=send(self.tokenizer.attachment))
        return twin

    def records(self) -> Sequence[dict[str, Any]]:
        return [{"step": self.name, "tokenizer": self.tokenizer.name, "sha256": self.tokenizer.hash, **self.drawn()}]

    def output_bytes(self, chunk: Chunk) -> np.ndarray:
        require_columns(self.name, self._sources, chunk.table.schema.names)
        text = row_bytes(chunk.table.select(self._sources))
        token_bytes = self._dtype.itemsize + 4 * bool(self._labels) + self._makes_types
        return row_bytes(chunk.table) + text * token_bytes // _TEXT_BYTES_PER_TOKEN - text * (not self._keep_text)

    def __call__(self, chunk: Chunk, /, *_: Any, **__: Any) -> Chunk:
        require_columns(self.name, self._sources, chunk.table.schema.names)
        self._check_types(chunk.table.schema)
        self._kept_columns(chunk.table)  # refuses a name that is taken before any work is done
        runs, faults, start = [], list[RowError](), 0
        with sharing_cores():
            for run in self._runs(chunk.table):
                faults += run.faults
                if faults and not self.drops_rows:
                    raise faults[0]
                runs.append(_good_rows(run, start))
                start += len(run.lengths)
        chunk = drop_bad_rows(chunk, faults) if self.drops_rows else chunk
        result = self._kept_columns(chunk.table)
        lengths, made = _joined(runs, "lengths", np.int64), []
        for name, items, metadata in self._new_columns(runs):
            type = pa.list_(pa.from_numpy_dtype(items.dtype))
            field = pa.field(name, type, metadata=metadata)
            result = result.append_column(field, as_lists(pa.array(items), lengths, type))
            made.append(name)
        return _with_losses(with_columns(chunk, result, made=made), runs, made)

    def _kept_columns(self, table: pa.Table) -> pa.Table:
        """Return the columns that stay, after checking that the new ones' names are free."""
        kept = table.drop_columns([name for name in self._sources if not self._keep_text or name == self._into])
        require_new_column(self.name, self._into, kept.schema.names, "Set `into` to another name.")
        if self._labels:
            require_new_column(self.name, self._labels, kept.schema.names, "Set `labels_column` to another name.")
        if self._makes_types:
            require_new_column(self.name, TYPES_COLUMN, [*kept.schema.names, self._into], "Rename it with Select.")
        return kept

    def _new_columns(self, runs: Sequence[Encoded]) -> Iterator[tuple[str, NDArray[Any], Mapping[bytes, str]]]:
        """Yield the name, the items and the marks of each."""
        ids = _joined(runs, "ids", self._dtype)
        yield self._into, ids, self._id_marks
        if self._labels:
            labels = np.full(len(ids), marks.IGNORED_LABEL, np.int32)
            np.copyto(labels, ids, casting="unsafe", where=_joined(runs, "trained", bool))
            yield self._labels, labels, {marks.LABELS: "true", marks.PAD_ID: str(marks.IGNORED_LABEL)}
        if self._makes_types:
            yield TYPES_COLUMN, _joined(runs, "types", np.int8), {marks.PAD_ID: "0"}

    def _runs(self, table: pa.Table) -> Iterator[Encoded]:
        """Encode the rows a run at a time. Faults name the table's rows, and filler rows get no tokens."""
        is_real = np.ones(len(table), bool)
        if marks.has_row_mask(table.schema):
            is_real = table.column(marks.ROW_MASK).to_numpy() != 0
        texts = table.select(self._sources)
        runs = offsets_of(check_row_bytes(row_bytes(texts)))[1:] // _RUN_BYTES
        for start, end in pairwise([*np.unique(runs, return_index=True)[1].tolist(), len(table)]):
            real, rows = np.flatnonzero(is_real[start:end]), texts.slice(start, end - start)
            run = self._encode(rows if len(real) == len(rows) else take_rows(rows, real))
            yield (
                run._replace(
                    faults=[RowError(start + real[fault.row], fault.problem, fault.mend) for fault in run.faults],
                    lengths=_spread(run.lengths, real, len(rows)),
                    truncated=_spread(run.truncated, real, len(rows)),
                    lacks_reasoning=_spread(run.lacks_reasoning, real, len(rows)),
                )
            )

    def _check_id(self, id: int) -> None:
        if id > min(np.iinfo(self._dtype).max, np.iinfo(np.int32).max):
            raise TensorError(f"{self.name}: {self._dtype} cannot hold the token id {id}. Set `dtype` to int32.")


def _good_rows(run: Encoded, start: int) -> Encoded:
    """Leave out the bad rows of a run, whose first row is the table's row `start`."""
    if not run.faults:
        return run
    rows = np.ones(len(run.lengths), bool)
    rows[[fault.row - start for fault in run.faults]] = False
    items = np.repeat(rows, run.lengths)
    kept = {"ids": items, "trained": items, "types": items, "lengths": rows, "truncated": rows, "lacks_reasoning": rows}
    parts = {name: part[kept[name]] for name, part in run._asdict().items() if name in kept and part is not None}
    return Encoded(**parts)


def _spread(values: NDArray[Any] | None, rows: Indices, count: int) -> NDArray[Any]:
    """Return `count` numbers: the values at these rows, and 0 elsewhere."""
    spread = np.zeros(count, np.int64)
    if values is not None:
        spread[rows] = values
    return spread


def _joined(runs: Sequence[Encoded], part: str, dtype: Any) -> NDArray[Any]:
    parts = [np.zeros(0, dtype), *(getattr(run, part) for run in runs)]
    return np.concatenate(parts, out=allocate((sum(map(len, parts)),), dtype), casting="unsafe")


def _with_losses(chunk: Chunk, runs: Sequence[Encoded], made: Sequence[str]) -> Chunk:
    """Count what did not reach the new columns. Tokens that were cut off count as read, and then as truncated."""
    truncated = _joined(runs, "truncated", np.int64)
    items = dict.fromkeys(made, int(truncated.sum()))
    reasoning = count_rows(Fate.REASONING_LEFT_OUT, _joined(runs, "lacks_reasoning", bool).sum())
    return count_truncation(chunk.with_counts(count_items(Fate.IN, items) + reasoning), truncated > 0, items)


def _warn_if_slow() -> None:
    from beam_tensor.steps.tokenize import encoder

    if not encoder.IS_FAST:
        warn(
            f"tokenizers {encoder.VERSION} is installed. Version 1.0 gives the same ids, often many times faster: "
            "run this job where `pip install 'tokenizers>=1'` is possible, apart from transformers."
        )

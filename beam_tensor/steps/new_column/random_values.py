"""Random values in every row, addressed by position so that they do not depend on how rows are cut."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from beam_tensor.arguments import refusing
from beam_tensor.arrow.elements import as_elements, dtype_of
from beam_tensor.arrow.ragged import Indices, allocate, combined, offsets_of
from beam_tensor.chunks.chunk import PRIVATE, Chunk
from beam_tensor.chunks.facts import Facts
from beam_tensor.errors import TensorError
from beam_tensor.ops.dtypes import is_float
from beam_tensor.ops.normal import NormalSampler
from beam_tensor.ops.sampler import Sampler
from beam_tensor.ops.uniform import UniformSampler
from beam_tensor.steps.new_column.column import ColumnStep, Form, form_of, put_column
from beam_tensor.steps.new_column.options import ColumnOptions, column_options
from beam_tensor.steps.scan import Scan
from beam_tensor.steps.seeds import Seed, SeedOrStream
from beam_tensor.steps.step import Router, RowStage
from beam_tensor.streams import Stream
from beam_tensor.streams.seeds import derive_seed

# Ragged row j takes its values from position j * RAGGED_STRIDE. No row within MAX_ROW_BYTES has more.
# Every seeded ragged column depends on this number, so it can never change.
RAGGED_STRIDE = 2**28

# Called with `dtype=`, which for an existing column is known only from the table.
MakeSampler = Callable[..., Sampler]
# The position of each row's first value among those of all rows.
_FIRST = f"{PRIVATE}first_value"


class RandomStep(ColumnStep):
    needs_positions = True
    seed: SeedOrStream

    def __init__(self, options: ColumnOptions, seed: SeedOrStream, sampler: MakeSampler) -> None:
        super().__init__(options)
        self.seed = seed
        self.column_seed = seed.value if isinstance(seed.value, Stream) else derive_seed(seed.value, options.column)
        self.make_sampler = partial(sampler, seed=self.column_seed)
        with refusing(self.name):
            self.make_sampler(dtype=options.dtype)

    def records(self) -> Sequence[dict[str, Any]]:
        derived = {} if isinstance(self.column_seed, Stream) else {"column_seed": self.column_seed}
        return [self.seed.record(column=self.options.column, **derived)]

    def stages(self, facts: Facts, chunk_bytes: int) -> Sequence[RowStage | Router]:
        is_one_call = self.options.like is not None and isinstance(self.column_seed, Stream)
        return [_CountValues(self), self] if is_one_call else [self]

    def __call__(self, chunk: Chunk, /) -> Chunk:
        firsts = None
        if _FIRST in chunk.table.schema.names:
            firsts = combined(chunk.table.column(_FIRST)).to_numpy()
            chunk = chunk.with_table(chunk.table.drop_columns(_FIRST))
        return put_column(chunk, self.options, partial(_values, chunk, self.options, self.make_sampler, firsts))


class UniformStep(RandomStep):
    def __init__(
        self,
        column: str,
        min: float = -1.0,
        max: float = 1.0,
        seed: Any = None,
        shape: int | Sequence[int] = (),
        dtype: Any = "float32",
        like: str | None = None,
        missing_only: bool = False,
    ) -> None:
        options = column_options("Uniform", column, shape, dtype, like, missing_only)
        super().__init__(options, SeedOrStream("Uniform", seed), partial(UniformSampler, min=min, max=max))


class NormalStep(RandomStep):
    def __init__(
        self,
        column: str,
        mean: float = 0.0,
        std: float = 1.0,
        truncate: float | None = None,
        seed: int | None = None,
        shape: int | Sequence[int] = (),
        dtype: Any = "float32",
        like: str | None = None,
        missing_only: bool = False,
    ) -> None:
        options = column_options("Normal", column, shape, dtype, like, missing_only)
        super().__init__(options, Seed("Normal", seed), partial(NormalSampler, mean=mean, std=std, truncate=truncate))


@dataclass(frozen=True)
class _CountValues(Scan):
    """A framework's one call leaves no gap between ragged rows, so each row must learn how many values come before."""

    step: RandomStep

    def summarise(self, chunk: Chunk) -> int:
        return int(form_of(chunk.table, self.step.options).counts.sum())

    def combine(self, summaries: Sequence[int]) -> Sequence[int]:
        *before, values = offsets_of(np.array(summaries)).tolist()
        with refusing(self.step.name):
            self.step.make_sampler(dtype=self.step.options.dtype).check_size(values)
        return before

    def apply(self, chunk: Chunk, before: int) -> Chunk:
        firsts = before + offsets_of(form_of(chunk.table, self.step.options).counts)[:-1]
        return chunk.with_table(chunk.table.append_column(_FIRST, pa.array(firsts)))


def sampler_for(form: Form, options: ColumnOptions, make_sampler: MakeSampler) -> Sampler:
    dtype = dtype_of(form.element)
    if dtype is None or not is_float(dtype):
        raise TensorError(
            f"{options.step}: column {options.column!r} holds {form.element.type} items, and random values are "
            "floats. Name a float column, or use Fill."
        )
    with refusing(options.step):
        return make_sampler(dtype=dtype)


def _values(
    chunk: Chunk, options: ColumnOptions, make_sampler: MakeSampler, firsts: Indices | None, form: Form
) -> pa.Array:
    sampler, rows = sampler_for(form, options, make_sampler), chunk.numbering.rows
    counts = form.counts[form.rows]
    out = allocate((int(counts.sum()),), sampler.dtype)
    if firsts is not None:
        return as_elements(sampler.take_runs(firsts[form.rows], counts, out))
    if form.width is None and rows > (most := sampler.max_elements // RAGGED_STRIDE):
        raise TensorError(f"{options.step}: ragged values serve at most {most:,} rows, not {rows:,}. Pad `like` first.")
    stride = RAGGED_STRIDE if form.width is None else form.width
    with refusing(options.step):
        sampler.check_size(rows * stride)
    if not out.size:
        return as_elements(out)
    if out.size == len(chunk) * stride:
        return as_elements(sampler.take(chunk.start * stride, out.size, out))
    return as_elements(sampler.take_runs((chunk.start + form.rows) * stride, counts, out))

"""An expression made ready for columns of known types, and run on them in bounded memory."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from beam_tensor.arrow.conform import plain_table
from beam_tensor.arrow.limits import format_bytes
from beam_tensor.chunks.chunk import PRIVATE
from beam_tensor.steps.expressions.database import QueryError, connection
from beam_tensor.steps.expressions.growth import Estimate, estimates_of
from beam_tensor.steps.expressions.ordering import order_truly
from beam_tensor.steps.expressions.slips import refuse_index_zero
from beam_tensor.steps.expressions.tree import Part, bound_type, loops_of, parse, parts, sql_of

# DuckDB's peak is up to three times an estimate.
MAX_NEEDED_BYTES = 256 << 20
_BYTES_AT_ONCE = 32 << 20
_SMALL_TYPE = re.compile(r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\([\d,]+\)|BOOLEAN|DATE|TIME[\w ]*")


class Needs(NamedTuple):
    """The bytes that each row needs while it is evaluated, and the most that it adds to the result."""

    peak: NDArray[np.float64]
    lasting: NDArray[np.float64]


class Query(NamedTuple):
    sql: str
    estimates: list[Estimate]
    # Whether it gives one number, truth value or time for each row, and makes nothing large on the way.
    is_small: bool

    def needs(self, table: pa.Table) -> Needs:
        """Estimate the rows, up to the first estimate that finds one too large."""
        peak, lasting = np.zeros((2, table.num_rows))
        for estimate in self.estimates if table.num_rows else ():
            found = np.concatenate([_estimate(estimate.sql, piece) for piece in _pieces(table, peak)])
            peak, lasting = np.maximum(peak, found), np.maximum(lasting, found * estimate.lasts)
            if peak.max() > MAX_NEEDED_BYTES:
                break
        return Needs(peak, lasting)

    def run(self, table: pa.Table, peak: NDArray[np.float64] | None = None) -> pa.ChunkedArray:
        results = [_run(self.sql, piece) for piece in ([table] if peak is None else _pieces(table, peak))]
        return pa.chunked_array([part for result in results for part in result.chunks], results[0].type)


def prepare(text: str, schema: pa.Schema, keeps_decimals: bool) -> Query:
    """Raise a `QueryError` if the expression does not suit the columns."""
    return _prepare(text, schema.serialize().to_pybytes(), keeps_decimals)  # not every type can be hashed


@lru_cache(maxsize=1024)
def _prepare(text: str, serialised_schema: bytes, keeps_decimals: bool) -> Query:
    schema = pa.ipc.read_schema(pa.py_buffer(serialised_schema))
    sql = f"(\n{text}\n)"  # on lines of its own, since it may end in a comment
    type = bound_type(sql, schema)
    found = parts(tree := parse(text))
    refuse_index_zero(found, schema)
    if estimates := estimates_of(found, schema):
        _refuse_large_constants(found, schema)
    if order_truly(found, schema):
        sql = sql_of(tree)
    # In SQL a sum has 128 bits and 0.5 is a decimal. Unless decimals were asked for, give what a tensor holds.
    if not keeps_decimals and (number := re.fullmatch(r"(HUGEINT|DECIMAL\(\d+,\d+\))((?:\[\d*\])*)", type)):
        sql = f"CAST({sql} AS {'BIGINT' if number[1] == 'HUGEINT' else 'DOUBLE'}{number[2]})"
    return Query(sql, estimates, not estimates and bool(_SMALL_TYPE.fullmatch(type)))


def _refuse_large_constants(found: Sequence[Part], schema: pa.Schema) -> None:
    """DuckDB computes what reads no column while it plans a query, even for no rows, and in any branch of a CASE."""
    for estimate in estimates_of([part._replace(scopes=tuple(loops_of(part.scopes))) for part in found], schema):
        try:
            (size,) = _estimate(estimate.sql, pa.table({PRIVATE: [0]}))
        except QueryError:  # it reads a column
            continue
        if size > MAX_NEEDED_BYTES:
            raise QueryError(f"each row would take {above_the_limit(size)}. Make less of it")


def above_the_limit(size: float) -> str:
    return f"{format_bytes(size)}, above the limit of {format_bytes(MAX_NEEDED_BYTES)}"


def run_together(queries: Sequence[Query], table: pa.Table) -> list[pa.ChunkedArray]:
    """Run small queries as one, since starting each costs more than a chunk's arithmetic."""
    return _project([query.sql for query in queries], table)


def _run(sql: str, table: pa.Table) -> pa.ChunkedArray:
    return _project([sql], table)[0]


def _project(sqls: Sequence[str], table: pa.Table) -> list[pa.ChunkedArray]:
    table = pa.table(list(map(_unsliced, table.columns)), table.schema.names)
    selected = ", ".join(f'{sql} AS "{PRIVATE}{index}"' for index, sql in enumerate(sqls))
    with connection() as database:
        # As a stream, which DuckDB reads on this thread. A table would go through pyarrow's scanner.
        values = database.from_arrow(table.__arrow_c_stream__()).project(selected)
        try:
            return list(plain_table(pa.table(values)).columns)
        except OSError as error:  # how Arrow passes on what went wrong once the stream had started
            raise QueryError(str(error)) from None


def _unsliced(column: pa.ChunkedArray) -> pa.ChunkedArray | pa.Array:
    """DuckDB refuses a slice of structs that hold structs, so those are copied."""
    return pa.concat_arrays(column.chunks) if len(column) and str(column.type).count("struct<") > 1 else column


def _estimate(sql: str, table: pa.Table) -> NDArray[np.float64]:
    """A row whose estimate fails counts as small, since the expression itself will fail there and say why."""
    return np.asarray(_run(f"coalesce(TRY(({sql})::DOUBLE), 0)", table).to_numpy())


def _pieces(table: pa.Table, peak: NDArray[np.float64]) -> Iterator[pa.Table]:
    edges = np.flatnonzero(np.diff(np.cumsum(peak) // _BYTES_AT_ONCE)) + 1
    return (table.slice(start, end - start) for start, end in pairwise([0, *edges.tolist(), table.num_rows]))

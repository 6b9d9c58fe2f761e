"""Naming the input file and row in an error."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from beam_tensor.chunks.chunk import CITED_ORIGIN, CITED_POSITION, Chunk
from beam_tensor.errors import RowError, TensorError
from beam_tensor.storage.inputs.read import describe_row, describe_rows
from beam_tensor.storage.stores import store_for


@contextmanager
def locating(chunk: Chunk) -> Iterator[None]:
    """Add the input file and its row to an error in one of this chunk's rows."""
    try:
        yield
    except RowError as error:
        raise TensorError(error.at(locate(chunk, error.row))) from None


def locate(chunk: Chunk, row: int) -> str:
    if chunk.replaces:  # its rows have no positions to be named by
        chunk = replace(chunk, numbering=replace(chunk.numbering, id=""))
    return describe_row(store_for, chunk, row)


def with_citations(reasons: pa.Array, rows: Chunk) -> pa.Array:
    """End each dead letter's reason with the name of the row that it cites, if it cites one."""
    if CITED_ORIGIN not in rows.table.schema.names:
        return reasons
    origins, positions = (rows.table.column(name).to_numpy() for name in (CITED_ORIGIN, CITED_POSITION))
    return pc.binary_join_element_wise(reasons, describe_rows(store_for, rows.numbering, origins, positions), " ")

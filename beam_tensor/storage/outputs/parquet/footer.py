"""A Parquet file's footer, as far as shards need it. The numbers are field ids from parquet.thrift."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from beam_tensor.arrow.ragged import Indices
from beam_tensor.storage.outputs.parquet import thrift
from beam_tensor.storage.outputs.parquet.thrift import BINARY, I32, I64, LIST, STRUCT, Encoded, Struct

MAGIC = b"PAR1"
VERSION, SCHEMA, ROWS, ROW_GROUPS, KEY_VALUES = 1, 2, 3, 4, 5  # of the footer
TYPE, REPETITION, NAME, CHILDREN = 1, 3, 4, 5  # of an element of the schema
_CHUNK_OPENING = thrift.encode({2: (I64, 0), 3: (STRUCT, {})})[:-2]


class Leaf(NamedTuple):
    """What Parquet stores as one column: a field that has no fields or items of its own."""

    type: int
    path: tuple[bytes, ...]


class Branch(NamedTuple):
    """One of a table's columns in Parquet's schema."""

    elements: list[Struct]
    leaves: list[Leaf]


class Pages(NamedTuple):
    """All pages of one leaf, end to end."""

    encodings: tuple[int, ...]
    codec: int
    values: int
    uncompressed_bytes: int
    start: int  # in the file. A dictionary lies between this and the first offset.
    offsets: Indices  # of each data page, and of the end of the last
    first_rows: Indices


def read_footer(file: pa.NativeFile) -> Struct:
    end = file.size() - 8
    size = int.from_bytes(file.read_at(4, end), "little")
    return thrift.decode(file.read_at(size, end - size))


def branches_of(footer: Struct) -> list[Branch]:
    root, *rest = footer[SCHEMA][1][1]
    elements, branches = iter(rest), [Branch([], []) for _ in range(root[CHILDREN][1])]
    for branch in branches:
        _walk(elements, (), branch)
    return branches


def pages_in(file: pa.NativeFile, footer: Struct, leaves: Sequence[int], group: int = 0) -> Iterator[Pages]:
    """Yield the pages of some leaves in a row group that has an offset index."""
    chunks = [footer[ROW_GROUPS][1][1][group][1][1][1][leaf] for leaf in leaves]
    places = [(chunk[4][1], chunk[4][1] + chunk[5][1]) for chunk in chunks]
    first = min(begin for begin, _ in places)
    indexes = file.read_at(max(end for _, end in places) - first, first)  # in one request, as they lie side by side
    for chunk, (begin, end) in zip(chunks, places, strict=True):
        column = {id: value for id, (_, value) in chunk[3][1].items()}
        offsets, sizes, first_rows = thrift.first_list(indexes[begin - first : end - first], 3).T
        start, offsets = column.get(11, column[9]), np.append(offsets, offsets[-1] + sizes[-1])
        yield Pages(tuple(column[2][1]), column[4], column[5], column[6], start, offsets, first_rows.copy())


def column_chunk(leaf: Leaf, pages: Pages, index_start: int, index_size: int) -> Struct:
    """Describe a leaf's pages, and the place of their offset index."""
    first, end = pages.offsets.item(0), pages.offsets.item(-1)
    places = {5: pages.values, 6: pages.uncompressed_bytes, 7: end - pages.start, 9: first}
    column = thrift.extended(describe(leaf, pages), 4, places | ({11: pages.start} if pages.start < first else {}))
    return {2: (I64, 0), 3: (STRUCT, Encoded(column)), 4: (I64, index_start), 5: (I32, index_size)}


def moved_chunk(description: bytes, values: int, start: int, size: int) -> Encoded:
    """Say no more than pyarrow needs of some pages, which may begin with a dictionary."""
    return Encoded(_CHUNK_OPENING + thrift.extended(description, 4, {5: values, 6: size, 7: size, 9: start}) + b"\0")


def describe(leaf: Leaf, pages: Pages) -> bytes:
    """Encode what is true of any run of a leaf's pages."""
    return _describe(leaf, pages.encodings, pages.codec)


def values_in(data: bytes, at: int) -> int:
    """Return the count of values from the header of a data page that has a checksum."""
    for _ in range(11):  # the header and value of four fields, the header of a struct, and its first field
        zigzag, at = thrift.read_varint(data, at)
    return zigzag >> 1


def ending(footer: Struct, rows: int, size: int, chunks: Sequence[Struct | Encoded]) -> bytes:
    """Return the last bytes of a file that has the schema and metadata of `footer`, and one row group."""
    return ending_of_groups(footer, rows, [row_group(rows, size, chunks)])


def row_group(rows: int, size: int, chunks: Sequence[Struct | Encoded]) -> Struct:
    return {1: (LIST, (STRUCT, chunks)), 2: (I64, size), 3: (I64, rows)}


def ending_of_groups(footer: Struct, rows: int, groups: Sequence[Struct]) -> bytes:
    fields = footer | {ROWS: (I64, rows), ROW_GROUPS: (LIST, (STRUCT, groups))}
    data = thrift.encode(dict(sorted(fields.items())))
    return data + len(data).to_bytes(4, "little") + MAGIC


@lru_cache(maxsize=4096)
def _describe(leaf: Leaf, encodings: tuple[int, ...], codec: int) -> bytes:
    return thrift.encode(
        {1: (I32, leaf.type), 2: (LIST, (I32, encodings)), 3: (LIST, (BINARY, leaf.path)), 4: (I32, codec)}
    )


def _walk(elements: Iterator[Struct], above: tuple[bytes, ...], branch: Branch) -> None:
    element = next(elements)
    path = (*above, element[NAME][1])
    branch.elements.append(element)
    if TYPE in element:
        branch.leaves.append(Leaf(element[TYPE][1], path))
    else:
        for _ in range(element[CHILDREN][1]):
            _walk(elements, path, branch)

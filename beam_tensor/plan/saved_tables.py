"""The files that `load` takes: a fitted table in Parquet, or text with one value on each line."""

from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from beam_tensor.arrow.conform import plain_table
from beam_tensor.arrow.schemas import plain_schema
from beam_tensor.errors import TensorError
from beam_tensor.steps.fitting import LINE

_PARQUET_MAGIC = b"PAR1"


def describe_saved(path: str, file: IO[bytes]) -> tuple[pa.Schema, int]:
    """Return the schema of a saved table, and its number of rows."""
    if not _is_parquet(path, file):
        lines = _read_lines(file)
        return lines.schema, lines.num_rows
    footer = pq.ParquetFile(file)
    return plain_schema(footer.schema_arrow), footer.metadata.num_rows


def read_saved(path: str, file: IO[bytes]) -> pa.Table:
    if not _is_parquet(path, file):
        return _read_lines(file)
    return plain_table(pq.ParquetFile(file, page_checksum_verification=True).read(use_threads=False))


def _is_parquet(path: str, file: IO[bytes]) -> bool:
    """TF Transform's files have no suffix to tell them by."""
    start = file.read(len(_PARQUET_MAGIC))
    file.seek(0)
    return path.endswith(".parquet") or start == _PARQUET_MAGIC


def _read_lines(file: IO[bytes]) -> pa.Table:
    try:
        text = file.read().decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError as error:
        raise TensorError(f"It is neither Parquet nor text in UTF-8: {error}.") from None
    lines = pc.split_pattern(pa.array([text.removesuffix("\n")] if text else [], pa.string()), "\n").flatten()
    return pa.table({LINE: lines})

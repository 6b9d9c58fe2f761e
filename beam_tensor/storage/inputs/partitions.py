"""The columns that `key=value` folders spell out."""

import re
from collections.abc import Iterable
from urllib.parse import unquote

import pyarrow as pa

from beam_tensor.errors import RowError, TensorError
from beam_tensor.storage.inputs.listing import Listed, printable
from beam_tensor.storage.inputs.options import ReadOptions
from beam_tensor.storage.inputs.times import TEXTS, cast_times

Partition = tuple[tuple[str, str | None], ...]

_NULL = "__HIVE_DEFAULT_PARTITION__"
# What other writers put for null. Among texts only the first is null, which is what DuckDB 1 and databases write.
_MAYBE_NULL = ("NULL", "null", "None", "nan", "NaN", "<NA>", "")
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


def partition_of(file: Listed, options: ReadOptions) -> Partition:
    """Return the wanted keys: all below the path that was given, and those named in `columns` at any level."""
    folders = printable(file.relative if options.columns is None else file.path).split("/")[:-1]
    pairs = (folder.partition("=") for folder in folders)
    values = {unquote(key): unquote(value) for key, is_, value in pairs if is_ and key}
    return tuple(
        (key, None if _is_null(key, value, options) else value) for key, value in values.items() if options.wants(key)
    )


def partition_types(files: Iterable[tuple[str, Partition]], options: ReadOptions) -> dict[str, pa.DataType]:
    """Return int64 for a key whose values all read back as written, so `007` stays text, and string for the rest."""
    found: dict[str, dict[str, str]] = {}
    for path, partition in files:
        for key, value in partition:
            found.setdefault(key, {}).update({} if value is None else {value: path})
    types = {}
    for key, paths in found.items():
        values = [value for value in paths if value not in _MAYBE_NULL]
        types[key] = pa.int64() if (values or not paths) and all(map(_INTEGER.fullmatch, values)) else pa.string()
        if (declared := options.declared_type(key)) is not None:
            types[key] = declared
            try:
                partition_column(key, list(paths), declared, options)
            except RowError as error:
                raise TensorError(error.at(f"a folder of {printable(list(paths.values())[error.row])}")) from None
    return types


def partition_column(key: str, values: list[str | None], type: pa.DataType, options: ReadOptions) -> pa.ChunkedArray:
    values = [None if value in _MAYBE_NULL and type not in TEXTS else value for value in values]
    return cast_times(key, pa.array(values, pa.string()), type, options.time_patterns(key))


def _is_null(key: str, value: str, options: ReadOptions) -> bool:
    return value == _NULL or (value == _MAYBE_NULL[0] and options.declared_type(key) not in TEXTS)

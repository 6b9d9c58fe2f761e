"""Which columns a `time_format` is meant for, when one pattern is given for the whole input."""

from itertools import islice
from typing import TYPE_CHECKING

import pyarrow as pa

from beam_tensor.arrow.conform import conform
from beam_tensor.errors import TensorError
from beam_tensor.storage.inputs.formats import FORMATS, reading
from beam_tensor.storage.inputs.times import COUNT, TEXTS, holds_times, parse_times
from beam_tensor.storage.store import Store

if TYPE_CHECKING:
    from beam_tensor.storage.inputs.plan import ReadPlan

_SAMPLE_FILES, _SAMPLE_PIECES, _PIECE_BYTES = 8, 8, 1 << 20


def columns_spelt_as(pattern: str, store: Store, plan: "ReadPlan") -> list[str]:
    """Return the columns of text whose first value fits the pattern."""
    firsts = _first_texts(store, plan)
    times = (
        parse_times(pa.array(firsts.values(), pa.string()), [pattern]) if pattern != COUNT else pa.nulls(len(firsts))
    )
    names = [name for name, time in zip(firsts, times, strict=True) if time.is_valid]
    known = {*plan.options.declared_names, *dict(plan.files[0].findings.time_formats)}
    if not names and plan.rows != 0 and not any(holds_times(f.type) for f in plan.schema if f.name in known):
        examples = "".join(f" {name!r} starts with {text[:40]!r}." for name, text in list(firsts.items())[:5])
        raise TensorError(
            f"ReadSequences: time_format {pattern!r} fits no column of text.{examples} "
            f"Mend the pattern, or name its column, as in {{'time': {pattern!r}}}."
        )
    return names


def _first_texts(store: Store, plan: "ReadPlan") -> dict[str, str]:
    """Return the first value of each column of text whose type was not declared, if it has one early on."""
    firsts: dict[str, str] = {}
    texts = [field for field in plan.schema if field.type in TEXTS and field.name not in plan.options.declared_names]
    filled = [(file, file.fragments[0]) for file in plan.files if file.fragments]
    # Files from all over the input, since a column may have been added late.
    for file, first in filled[:: 1 + len(filled) // _SAMPLE_FILES] + filled[-1:]:
        firsts = {key: value for key, value in file.partition if value and key in {f.name for f in texts}} | firsts
        if not (left := pa.schema(field for field in texts if field.name not in firsts)):
            break
        with reading(file.path):
            pieces = FORMATS[file.format].read(file.source(store, plan.options), left, *first[:3], _PIECE_BYTES)
            for piece in islice(pieces, _SAMPLE_PIECES):
                columns = conform(piece, left).columns
                values = {name: column.drop_null() for name, column in zip(left.names, columns, strict=True)}
                firsts = {name: column[0].as_py() for name, column in values.items() if len(column)} | firsts
                if firsts.keys() >= set(left.names):
                    break
    return firsts

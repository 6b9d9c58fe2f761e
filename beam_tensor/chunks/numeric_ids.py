"""Floats that were read from text in which one number has several spellings, such as 7.1 and 7.10.

As measurements those are equal, but as ids they differ. Only the step that uses the column knows which they are.
"""

import pyarrow as pa

from beam_tensor.errors import TensorError

SEVERAL_SPELLINGS = b"beam_tensor_several_spellings"


def require_distinct_ids(step: str, field: pa.Field) -> None:
    """Refuse such a column as a key."""
    if SEVERAL_SPELLINGS in (field.metadata or {}):
        raise TensorError(
            f"{step}: column {field.name!r} was read as numbers, so ids such as 7.1 and 7.10, or 12e3 and 12000, would "
            f"be one. Declare it in the input's `types`: a string if it holds ids, and float64 if it holds numbers."
        )

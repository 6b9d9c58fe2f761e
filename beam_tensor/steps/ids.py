"""Columns of ids, as `Vocabulary`, `Hash` and `Bucketize` make them."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from beam_tensor.chunks import marks
from beam_tensor.chunks.cells import Cells
from beam_tensor.errors import TensorError


def id_column(cells: Cells, ids: NDArray[np.int32], new_marks: Mapping[bytes, str]) -> tuple[pa.Field, pa.Array]:
    """Return a column with ids in place of its values. It keeps its shape, and loses what was known of the values."""
    array = cells.nest(pa.array(ids))
    changes = {**dict.fromkeys([*marks.of_items(cells.field), marks.PAD_VALUE]), **new_marks}
    return marks.with_marks(cells.field.with_type(array.type), changes), array


def require_no_targets(step: str, field: pa.Field) -> None:
    if marks.mark_of(field, marks.TARGETS):
        raise TensorError(
            f"{step}: column {field.name!r} holds the targets that Shift made, where 0 means that there is nothing to "
            f"predict, and {step} would replace those zeros. Put {step} before Shift, on the column that is shifted."
        )


def holds_ids(field: pa.Field) -> bool:
    return any(marks.mark_of(field, key) is not None for key in (marks.VOCABULARY, marks.RESERVES_IDS))

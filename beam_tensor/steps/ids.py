"""Columns of ids, as `Vocabulary`, `Hash` and `Bucketize` make them."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from beam_tensor.chunks import marks
from beam_tensor.chunks.cells import Cells


def id_column(cells: Cells, ids: NDArray[np.int32], new_marks: Mapping[bytes, str]) -> tuple[pa.Field, pa.Array]:
    """Return a column with ids in place of its values. It keeps its shape, and loses what was known of the values."""
    array = cells.nest(pa.array(ids))
    changes = {**dict.fromkeys([*marks.of_items(cells.field), marks.PAD_VALUE]), **new_marks}
    return marks.with_marks(cells.field.with_type(array.type), changes), array


def holds_ids(field: pa.Field) -> bool:
    return any(marks.mark_of(field, key) is not None for key in (marks.VOCABULARY, marks.RESERVES_IDS))

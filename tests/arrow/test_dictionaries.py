import numpy as np
import pyarrow as pa
import pytest

from beam_tensor.arrow.dictionaries import concatenated


@pytest.mark.parametrize("size", [0, 1, 256, 257, 65_536, 65_537])
def test_indices_are_wide_enough_for_the_distinct_values(size):
    words = pa.array(np.arange(size)).cast(pa.string())
    parts = [
        words.dictionary_encode(),
        pa.array([None], pa.string()).dictionary_encode(),
        words[::-1].dictionary_encode() if size else words.dictionary_encode(),
    ]
    joined = concatenated(parts, shrink=True)
    joined.validate(full=True)
    assert joined.dictionary == words
    assert joined.dictionary_decode().to_pylist() == [word for part in parts for word in part.to_pylist()]

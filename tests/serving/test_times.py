"""The times of a request."""

from datetime import UTC, date, datetime

import numpy as np
import pyarrow as pa
import pytest

from beam_tensor.errors import TensorError
from beam_tensor.serving.requests import RequestReader
from beam_tensor.storage.inputs.options import read_options

TEN, SECONDS = datetime(2024, 1, 5, 10), pa.timestamp("s")
SPELLINGS = [
    TEN.replace(microsecond=999_999),
    TEN.replace(microsecond=5, tzinfo=UTC),
    "2024-01-05 10:00",
    "2024-01-05T10:00:00Z",
    "2024-01-05T10:00:00+00:00",
    "2024-01-05T12:00:00.9+02:00",
    "2024-01-05T10:00:00.000",
    "2024-01-05T10:00:00.999999999Z",
]


def read(values, type, pattern=None):
    schema = pa.schema({"t": type})
    options = read_options(time_format={"t": pattern}) if pattern else read_options()
    return RequestReader(schema, options, set()).read({"t": values}, schema)["t"].to_pylist()


@pytest.mark.parametrize("pattern", [None, "%d/%m/%Y %H:%M", "%Y%m%d%H", "%s"])
@pytest.mark.parametrize("values", [*([time] for time in SPELLINGS), SPELLINGS])
def test_a_time_is_floored_and_put_in_utc(values, pattern):
    assert read([*values, None], SECONDS, pattern) == [TEN] * len(values) + [None]


@pytest.mark.parametrize(
    ("values", "type"),
    [
        ([TEN], pa.int64()),
        ([1704448800, TEN], pa.int64()),
        ([TEN.date()], pa.int32()),
        ([[TEN]], pa.list_(pa.int64())),
        (np.array([TEN], "datetime64[ms]"), pa.int64()),
        (pa.array([TEN]), pa.int64()),
        (pa.array([[TEN]]), pa.list_(pa.int64())),
        ([TEN], pa.float64()),
    ],
)
def test_a_time_is_refused_for_a_column_of_numbers_whose_unit_is_not_known(values, type):
    with pytest.raises(TensorError, match="a time was given where a number belongs"):
        read(values, type)


def test_times_are_taken_in_any_type_that_holds_them():
    assert read([SPELLINGS], pa.list_(SECONDS)) == [[TEN] * len(SPELLINGS)]
    assert read([{"at": it} for it in SPELLINGS], pa.struct({"at": SECONDS})) == [{"at": TEN}] * len(SPELLINGS)
    assert read(SPELLINGS, pa.date32()) == [date(2024, 1, 5)] * len(SPELLINGS)
    assert read(["2024-01-05T10:00:00.5Z"], pa.timestamp("s", "Asia/Tokyo")) == [TEN.replace(tzinfo=UTC)]
    assert read(pa.array([-1], pa.timestamp("ms")), SECONDS) == [datetime(1969, 12, 31, 23, 59, 59)]
    assert read(["1704448800", "2024-01-05T10:00:00Z"], SECONDS) == [TEN, TEN]


@pytest.mark.parametrize(
    ("value", "type"),
    [("2024-02-30T10:00:00Z", SECONDS), ("12345", pa.date32()), ("2024-01-05 10:00", pa.timestamp("s", "Asia/Tokyo"))],
)
def test_a_time_whose_meaning_is_not_clear_is_refused(value, type):
    with pytest.raises(TensorError, match="row 1 of the request"):
        read(["2024-01-05T10:00:00Z", value], type)

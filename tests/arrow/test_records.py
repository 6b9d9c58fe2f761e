import pickle
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from beam_tensor import TensorError
from beam_tensor.arrow.bfloat16 import DTYPE
from beam_tensor.arrow.compact import compact
from beam_tensor.arrow.records import from_records, rough_bytes, to_records
from beam_tensor.steps.map_tables import cast_table
from tests.support import ragged_table
from tests.without_beam import pad_table

FRAMES = pa.list_(pa.list_(pa.float32(), 2))
POINT = pa.struct([("a", pa.int8()), ("b", pa.string())])
NOON = datetime(2024, 5, 1, 12, tzinfo=UTC)


@dataclass
class Point:
    a: int
    b: str


def convert(values, type):
    table = from_records([{"v": value} for value in values], pa.schema({"v": type}))
    table.validate(full=True)
    assert table.schema.types == [type]
    return [row["v"] for row in to_records(table)]


@pytest.mark.parametrize(
    ("type", "values"),
    [
        (pa.int64(), [2**63 - 1, None, -1]),
        (pa.uint64(), [2**64 - 1, 0]),
        (pa.list_(pa.int32()), [[1, None], None, []]),
        (pa.list_(pa.int32()), [[], None]),
        (pa.list_(pa.int8(), 2), [None, [1, 2]]),
        (pa.large_list(pa.list_(pa.string())), [[["a"], None, []], None]),
        (pa.list_(POINT), [[{"a": 1, "b": None}, None]]),
        (pa.map_(pa.string(), pa.list_(pa.int8())), [{"k": [1]}, None, {}]),
        (pa.timestamp("us", "UTC"), [NOON, None]),
    ],
    ids=str,
)
def test_values_come_back_as_they_went_in(type, values):
    assert convert(values, type) == values


@pytest.mark.parametrize(
    ("type", "values", "expected"),
    [
        (pa.list_(pa.int32()), [np.arange(2), None, np.arange(0)], [[0, 1], None, []]),
        (pa.list_(pa.int32()), [np.arange(2), (5,), np.ones(1, np.int8)], [[0, 1], [5], [1]]),
        (FRAMES, [np.eye(2), np.zeros((0, 2))], [[[1, 0], [0, 1]], []]),
        (pa.list_(pa.float32()), [np.arange(2)], [[0, 1]]),
        (pa.list_(pa.string()), [np.array(["a", "bc"])], [["a", "bc"]]),
        (pa.list_(pa.int8()), [np.ma.array([1, 2], mask=[0, 1])], [[1, None]]),
        (pa.list_(pa.bool_()), [np.array([True])], [[True]]),
        (pa.int64(), [2**62 + 1, 2.0], [2**62 + 1, 2]),
        (pa.int8(), ["3", None, 4, np.int64(5)], [3, None, 4, 5]),
        (pa.timestamp("s", "UTC"), ["2024-05-01T12:00:00Z", NOON, None], [NOON, NOON, None]),
        (pa.list_(pa.date32()), [["2024-05-01", NOON.date()]], [[NOON.date()] * 2]),
        (pa.float32(), [float("inf"), 1, 0.5], [float("inf"), 1, 0.5]),
        (pa.decimal128(5, 2), [Decimal("1.5"), "2.25"], [Decimal("1.5"), Decimal("2.25")]),
        (POINT, [Point(1, "p"), {"a": 2}], [{"a": 1, "b": "p"}, {"a": 2, "b": None}]),
    ],
    ids=str,
)
def test_arrays_tuples_and_nested_rows_are_taken(type, values, expected):
    assert convert(values, type) == expected


@pytest.mark.parametrize(
    ("type", "value"),
    [
        (pa.int32(), 1.5),
        (pa.uint64(), 1.5),
        (pa.int8(), 300),
        (pa.int8(), "three"),
        (pa.float32(), 1e300),
        (pa.list_(pa.float32()), np.array([1e300])),
        (pa.timestamp("s", "UTC"), NOON.replace(microsecond=1)),
        (pa.date32(), NOON),
        (pa.timestamp("s", "UTC"), "05/01/2024"),
        (pa.list_(pa.int8()), np.array([300])),
        (pa.list_(pa.int8()), np.array([0.5])),
        (pa.list_(pa.string()), "text"),
        (pa.list_(pa.int8()), 3),
        (pa.list_(pa.int8(), 2), [1]),
        (pa.list_(pa.bool_()), np.array([2])),
        (pa.list_(pa.field("item", pa.int8(), nullable=False)), [None]),
        (POINT, {"c": 1}),
    ],
    ids=str,
)
def test_a_value_that_does_not_fit_is_refused(type, value):
    with pytest.raises(TensorError, match=r"column 'v' is .*, and a row's value does not fit"):
        convert([value], type)


@pytest.mark.parametrize(
    ("row", "message"), [({"idd": 1}, "Did you mean 'id'"), ({}, "no value for 'id'"), ([1], "not list")]
)
def test_a_row_that_does_not_fit_is_refused(row, message):
    with pytest.raises(TensorError, match=message):
        from_records([row], pa.schema([pa.field("id", pa.int8(), nullable=False)]))


def test_extra_fields_can_be_left_out_at_every_level():
    schema = pa.schema({"v": pa.list_(POINT)})
    table = from_records([{"v": [{"a": 1, "c": 2}], "w": 3}], schema, ignores_extra=True)
    assert table.to_pylist() == [{"v": [{"a": 1, "b": None}]}]


def test_a_rows_size_is_guessed_from_its_first_items():
    assert 80_000 <= rough_bytes({"frames": [[0.0] * 100] * 100, "name": "n"}) < 81_000


def test_bfloat16_leaves_as_floats():
    field = pa.field("v", pa.list_(pa.uint16()), metadata={DTYPE: "bfloat16"})
    table = pa.table([[[0], [0x3FC0, 0xC000], None]], schema=pa.schema([field]))[1:]
    expected = [{"v": [1.5, -2.0]}, {"v": None}]
    assert list(to_records(table)) == expected
    assert cast_table(table, pa.schema({"v": pa.list_(pa.float32())})).to_pylist() == expected


def test_a_compact_slice_pickles_alone_and_unchanged():
    part = pad_table(ragged_table(5000), "x", 12, mask_column="mask").slice(100, 10)
    pickled = pickle.dumps(compact(part))
    restored = pickle.loads(pickled)

    assert len(pickled) < 5000 < len(pickle.dumps(part)) / 50
    restored.validate(full=True)
    assert restored.to_pydict() == part.to_pydict()
    assert [field.metadata for field in restored.schema] == [field.metadata for field in part.schema]


@pytest.mark.parametrize("type", [pa.int8(), pa.list_(pa.int8()), pa.list_(pa.int32(), 3), POINT], ids=str)
def test_a_cast_that_would_change_values_is_refused(type):
    with pytest.raises(TensorError, match=r"ToTables: column 'x' is .* cannot hold its values"):
        cast_table(ragged_table(5), pa.schema({"x": type}))

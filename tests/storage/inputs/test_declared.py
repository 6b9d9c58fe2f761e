"""`types`, `time_format`, `missing_columns` and `source_columns`, in every format."""

import csv
import json
import re
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from beam_tensor.arrow.type_names import parse_type
from beam_tensor.errors import TensorError, TensorWarning
from beam_tensor.storage.inputs import plan as planning
from tests.reading import plan, read, write_arrow


def write_csv(path, rows):
    with path.open("w", newline="") as file:
        cells = ([json.dumps(v) if isinstance(v, list | dict) else v for v in row.values()] for row in rows)
        csv.writer(file).writerows([rows[0], *cells])


WRITERS = {
    "parquet": lambda path, rows: pq.write_table(pa.Table.from_pylist(rows), path),
    "arrow": lambda path, rows: write_arrow(path, pa.Table.from_pylist(rows)),
    "jsonl": lambda path, rows: path.write_text("\n".join(map(json.dumps, rows))),
    "csv": write_csv,
}


@pytest.fixture(params=WRITERS)
def save(request, tmp_path):
    def save(values, name="a"):
        path = tmp_path / f"{name}.{request.param}"
        path.parent.mkdir(exist_ok=True)
        WRITERS[request.param](path, [{"id": row, "x": value} for row, value in enumerate(values)])
        return path

    return save


@pytest.mark.parametrize("columns", [None, "x"])
@pytest.mark.parametrize(
    ("values", "type", "expected"),
    [
        ([7, None], "string", ["7", None]),
        (["007", "-1"], "int8", [7, -1]),
        ([7.0, None], "uint16", [7, None]),
        ([0.1], "float32", [0.10000000149011612]),
        (["1.25"], "decimal(5, 2)", [Decimal("1.25")]),
        ([True, False], "bool", [True, False]),
        ([86_400], "timestamp[s]", [datetime(1970, 1, 2)]),
        (
            ["2024-06-01 12:00:00", "1000", None],
            "timestamp[ms]",
            [datetime(2024, 6, 1, 12), datetime(1970, 1, 1, 0, 0, 1), None],
        ),
        (["9", "10"], "int64", [9, 10]),
        (
            ["2024-06-01T12:00:00+02:00", "2024-06-01T11:00:00Z"],
            "timestamp[s, UTC]",
            [datetime(2024, 6, 1, hour, tzinfo=UTC) for hour in (10, 11)],
        ),
        (["2024-06-01"], "date32", [date(2024, 6, 1)]),
        ([[1, None], [], None], "list<int32>", [[1, None], [], None]),
        ([[[1, 2]]], "list<fixed_size_list<float32, 2>>", [[[1, 2]]]),
        ([{"a": 1, "b": "x"}], "struct<a: int8, c: string>", [{"a": 1, "c": None}]),
        ([None], "list<string>", [None]),
    ],
)
def test_values_are_cast(save, values, type, expected, columns):
    column = read(save(values), columns=columns, types={"x": type})["x"]
    assert (column.type, column.to_pylist()) == (parse_type(type, "x"), expected)


@pytest.mark.parametrize(
    ("good", "bad", "type"),
    [
        (1, 300, "int8"),
        (1, -1, "uint64"),
        (1.0, 1.5, "int64"),
        ("1", "NA", "float64"),
        (1.0, 1e300, "float32"),
        ("1", "12e345", "float64"),
        (1, 20240101, "timestamp[s]"),
        ("1", "20240101120000", "timestamp[ms]"),
        (1, 2, "bool"),
        (1.25, 1.255, "decimal(5, 2)"),
        ("2024-06-01 12:00:00", "2024-06-01 12:00:00.5", "timestamp[s]"),
        ("2024-06-01", "01/02/2024", "date32"),
        ([1], [2**31], "list<int32>"),
        ([1, 2], [1], "fixed_size_list<int8, 2>"),
    ],
)
def test_a_value_that_would_change_is_named(save, good, bad, type):
    path = save([good] * 5 + [bad, good])
    place = {".jsonl": "line 6", ".csv": "line 7"}.get(path.suffix, "row 5")
    with pytest.raises(TensorError, match=rf"{path.name}(?=.*{place})(?=.*'x' holds .*which is not)"):
        read(path, types={"x": type}, chunk_bytes=400)


@pytest.mark.parametrize("form", ["for all", "by column", "declared"])
@pytest.mark.parametrize(
    ("values", "pattern", "type", "expected"),
    [
        ([None, "1/2/2024 8:00"], "%m/%d/%Y %H:%M", "timestamp[s]", [None, datetime(2024, 1, 2, 8)]),
        (["1/2/2024", "2024-03-04"], "%d/%m/%Y", "date32", [date(2024, 2, 1), date(2024, 3, 4)]),
        (
            ["9/30/24 8:00:01.5 PM"],
            "%m/%d/%y %I:%M:%S.%f %p",
            "timestamp[us]",
            [datetime(2024, 9, 30, 20, 0, 1, 500000)],
        ),
        (["1/Jun/2024:12 +0200"], "%d/%b/%Y:%H %z", "timestamp[s, UTC]", [datetime(2024, 6, 1, 10, tzinfo=UTC)]),
    ],
)
def test_times_are_read_by_their_pattern(save, values, pattern, type, expected, form):
    options = {"time_format": {"x": pattern} if form == "by column" else pattern}
    options |= {"columns": "x", "types": {"x": type}} if form == "declared" else {}
    column = read(save(values), **options)["x"]
    assert (column.type, column.to_pylist()) == (parse_type(type, "x"), expected)


@pytest.mark.parametrize(
    ("value", "pattern", "type", "expected"),
    [
        (20240101, "%Y%m%d", "timestamp[s]", datetime(2024, 1, 1)),
        (20240101, "%s", "timestamp[s]", datetime(1970, 8, 23, 6, 15, 1)),
        (["1.2.2024"], "%d.%m.%Y", "list<date32>", [date(2024, 2, 1)]),
        ("1.6.2024 12", "%d.%m.%Y %H", "timestamp[s, Europe/Paris]", datetime(2024, 6, 1, 10, tzinfo=UTC)),
    ],
)
def test_a_pattern_fills_the_declared_type(save, value, pattern, type, expected):
    assert read(save([value]), types={"x": type}, time_format=pattern)["x"].to_pylist() == [expected]


@pytest.mark.parametrize("bad", ["30/02/2024", "01/02/24", "epoch"])
def test_a_time_that_does_not_fit_its_pattern_is_named(save, bad):
    with pytest.raises(TensorError, match=f"holds '{bad}'.*row 1.*`time_format`"):
        read(save(["01/02/2024", bad]), time_format={"x": "%d/%m/%Y"})


def test_a_pattern_that_is_wrong_or_fits_nothing_is_refused(save):
    with pytest.raises(TensorError, match=r"fits no column of text\. 'x' starts with '1/2/24'"):
        plan(save(["1/2/24"]), time_format="%d.%m.%y")
    with pytest.raises(TensorError, match="no `strptime` pattern"):
        plan(save(["1/2/24"]), time_format="%Q")


def test_a_day_and_month_that_could_be_either_way_round_are_not_guessed(tmp_path):
    (tmp_path / "a.csv").write_text("time\n01/02/2024 8:00\n")
    with pytest.raises(TensorError, match="`time_format` to '%m/%d/%Y %H:%M' if the month comes first"):
        plan(tmp_path)


@pytest.mark.parametrize("format", WRITERS)
@pytest.mark.parametrize("options", [{}, {"columns": ["user", "item"], "types": {"user": "int8", "item": "int8"}}])
def test_files_may_gain_columns_but_not_be_different_tables(tmp_path, format, options):
    WRITERS[format](tmp_path / f"day1.{format}", [{"user": 1}])
    WRITERS[format](tmp_path / f"day2.{format}", [{"user": 2, "item": 5}])
    assert read(tmp_path, **options)["item"].to_pylist() == [None, 5]
    with pytest.raises(TensorError, match=rf"day1\.{format} lacks the column 'item'"):
        read(tmp_path, missing_columns="error", **options)
    WRITERS[format](tmp_path / f"users.{format}", [{"user": 3, "age": 40}])
    with pytest.raises(TensorError, match=r"day2\.\w+ has the column 'item', and .*users\.\w+ has 'age'|users.*day2"):
        read(tmp_path, **options)
    assert read(tmp_path, missing_columns="null", **options)["item"].to_pylist() == [None, 5, None]
    assert read(tmp_path, columns="user")["user"].to_pylist() == [1, 2, 3]


def test_a_column_of_another_shape_or_name_is_refused(save):
    with pytest.raises(TensorError, match="'x'"):
        read(save([1]), types={"x": "list<int8>"})
    for columns in (None, "y"):
        with pytest.raises(TensorError, match=r"(no column|no line has the key) 'y'"):
            read(save([1]), columns=columns, types={"y": "int8"})


def test_declared_types_settle_a_clash(save):
    save([1], "a")
    assert read(save(["b"], "b").parent, types={"x": "string"})["x"].to_pylist() == ["1", "b"]


@pytest.mark.parametrize("types", [None, {"x": "int64"}])
def test_source_columns(save, tmp_path, types):
    first, second = save(range(30), "k=1/a"), save(range(2), "k=2/a")
    table = read(tmp_path, columns=["source_row", "x", "k"], types=types, source_columns=True, chunk_bytes=99, grain=4)
    assert list(table.to_pydict().items()) == [
        ("source_row", [*range(30), 0, 1]),
        ("x", [*range(30), 0, 1]),
        ("k", [1] * 30 + [2] * 2),
        ("source_file", [str(first)] * 30 + [str(second)] * 2),
    ]


def test_source_columns_replace_nothing(tmp_path):
    pq.write_table(pa.table({"source_row": [5], "x": [1]}), tmp_path / "a")
    with pytest.raises(TensorError, match="already a column 'source_row'"):
        plan(tmp_path, source_columns=True)
    assert read(tmp_path, columns="x", source_columns=True)["source_row"].to_pylist() == [0]


def test_the_types_that_are_suggested_spare_the_parsing(tmp_path, monkeypatch):
    monkeypatch.setattr(planning, "_LARGE_TEXT_BYTES", 0)
    (tmp_path / "a.jsonl").write_text('{"x": [{"a b": 0.5}], "on": true, "none": null, "empty": []}')
    with pytest.warns(TensorWarning) as warnings:
        table = read(tmp_path)
    columns, types = map(json.loads, re.search("columns: (.*), types: (.*)", str(warnings[0].message)).groups())
    assert plan(tmp_path, columns=columns, types=types).rows is None
    assert read(tmp_path, columns=columns, types=types) == table

import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given

from beam_tensor.arrow.bfloat16 import DTYPE
from beam_tensor.arrow.conform import plain_table
from beam_tensor.errors import RowError, TensorError
from beam_tensor.steps.expressions import Condition, Expression, query
from beam_tensor.steps.expressions.database import QueryError, connection
from tests.layouts import arrays

TABLE = pa.table(
    {
        "n": [1, 2, None],
        "kind": ["view", "Cart", "it's"],
        "items": [[1, 2, 3], [], None],
        "event": [{"id": 7}, {"id": 8}, None],
        "j": ['{"a": 1}', "{}", None],
        "odd name.": [4, 5, 6],
    }
)


def values(text, table=TABLE):
    return Expression("Compute", text).evaluate(pa.table(table))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("len(items) >= 3 AND kind <> 'bot'", [True, False, None]),
        ("KIND = 'it''s' -- a comment", [False, False, True]),
        ("kind.lower()", ["view", "cart", "it's"]),
        ("event.id + n", [8, 10, None]),
        ('"odd name."', [4, 5, 6]),
        ("[x * n FOR x IN items IF x > 1]", [[2, 3], [], None]),
        ("j ->> '$.a'", ["1", None, None]),
        ("j -> '$.a'", ["1", None, None]),
        ("range(n)", [[0], [0, 1], None]),
        ("split_part(kind, 'i', 1)", ["v", "Cart", ""]),
        ("nullif(n, 2)", [1, None, None]),
        ("'now(); é ? \\'", ["now(); é ? \\"] * 3),
        ("CASE WHEN n > 5 THEN error('too many') ELSE 0 END", [0, 0, 0]),
        ("year(age(DATE '2020-01-01', DATE '2010-01-01'))", [10] * 3),
    ],
)
def test_values(text, expected):
    assert values(text).to_pylist() == expected


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("sum(n)", "other rows"),
        ("count(*)", "other rows"),
        ("n - geomean(n)", r"geomean\(\) reads other rows"),
        ("row_number() OVER ()", "window"),
        ("(SELECT 1)", "subquery"),
        ("n = ANY(items)", "list_contains"),
        ("unnest(items)", "add rows"),
        ("generate_subscripts(items, 1)", "add rows"),
        ("random() < 0.5", "Uniform"),
        ("[random() FOR x IN items]", "run to run"),
        ("uuid()", "run to run"),
        ("NOW()", "run to run"),
        ("today()", "run to run"),
        ("current_localtimestamp()", "run to run"),
        ("pg_postmaster_start_time()", "run to run"),
        ("age(DATE '2020-01-01')", "run to run"),
        ("current_setting('threads')", "run to run"),
        ("*", "name its columns"),
        ("COLUMNS('n')", "name its columns"),
        ("#1", "name its columns"),
        ("n > ?", "parameter"),
        ("n, kind", "more than one"),
        ("odd one", "double quotes"),
        ("n FROM other", "more than one"),
        ("n WHERE n > 1", "more than one"),
        ("DISTINCT n", "more than one"),
        ("1; SELECT 2", "more than one"),
        ("1 UNION SELECT 2", "more than one"),
        ("n) + (n", "syntax error"),
        (" ", "SQL text"),
        (True, "SQL text"),
    ],
)
def test_what_is_no_function_of_one_row_is_refused_without_a_schema(text, why):
    with pytest.raises(TensorError, match=why):
        Expression("Compute", text)


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("len(itms)", "no column 'itms'. Did you mean 'items'"),
        ("user = 'x'", "no column 'user'"),
        ('kind = "view"', "single quotes"),
        ("current_date", "run to run"),
        ("CURRENT_TIMESTAMP", "run to run"),
        ("lenn(items)", "lenn does not exist"),
        ("kind + 1", "No function matches"),
        ("n", "not true or false"),
    ],
)
def test_mistakes_show_on_no_rows_in_one_line(text, why):
    with pytest.raises(TensorError, match=why) as caught:
        Condition("Filter", text).holds(TABLE.slice(0, 0))
    assert "\n" not in str(caught.value)
    assert not isinstance(caught.value, RowError)


def test_a_column_may_be_called_as_a_clock_or_a_user_is():
    assert values("user || current_date", {"user": ["a"], "current_date": ["b"]}).to_pylist() == ["ab"]


def test_columns_that_differ_in_case():
    table = {"id": [1], "ID": [2]}
    assert [values(text, table)[0].as_py() for text in ("id + 0", "ID + 0")] == [1, 2]
    for text in ("id + ID", "Id + 0"):
        with pytest.raises(TensorError, match="cannot tell"):
            values(text, table)


@pytest.mark.parametrize("row", [0, 4, 150_000])
def test_a_failure_names_the_first_row_that_fails(row):
    texts = np.full(150_001, "1")
    texts[[row, -1]] = "x"
    with pytest.raises(RowError, match=r"'x'.*TRY_CAST") as caught:
        values("text::INT", {"text": texts})
    assert caught.value.row == row


@pytest.mark.parametrize(
    ("text", "type"),
    [
        ("list_sum(items)", pa.int64()),
        ("n * 0.1", pa.float64()),
        ("[x * 0.5 FOR x IN items]", pa.list_(pa.float64())),
        ("n::DECIMAL(9, 2)", pa.decimal128(9, 2)),
        ("items::INT[]", pa.list_(pa.int32())),
        ("'a'::ENUM('a', 'b')", pa.string()),
    ],
)
def test_types_suit_tensors(text, type):
    assert values(text).type == values(text, TABLE.slice(0, 0)).type == type


def test_decimals_stay_exact():
    assert values("price * 3", {"price": [Decimal("0.10")]}).to_pylist() == [Decimal("0.30")]


def test_small_floats_and_tensors_are_read_as_numbers():
    bits = pa.table(
        [pa.array([0x3FC0], pa.uint16())], pa.schema([pa.field("x", pa.uint16(), metadata={DTYPE: "bfloat16"})])
    )
    halves = {"x": pa.array([[np.float16(1.5)]], pa.list_(pa.float16()))}
    tensor = {"x": pa.FixedShapeTensorArray.from_numpy_ndarray(np.ones((1, 2, 3)))}
    assert values("x * 2", bits).to_pylist() == values("x[1] * 2", halves).to_pylist() == [3]
    assert values("list_sum(x)", tensor).to_pylist() == [6]
    in_map = {"x": pa.array([[("a", np.float16(1.5))]], pa.map_(pa.string(), pa.float16()))}
    assert values("x['a'] * 2", in_map).to_pylist() == [3]


@given(arrays(4))
def test_a_value_does_not_depend_on_where_its_row_lies(array):
    column = plain_table(pa.table({"x": array})).column(0).chunk(0)
    alone = [values("x::TEXT", {"x": pa.concat_arrays([column.slice(row, 1)])})[0] for row in range(4)]
    assert list(values("x::TEXT", {"x": column})) == alone


def test_a_null_is_not_true():
    assert Condition("Filter", "n > 1").holds(TABLE).tolist() == [False, True, False]


def test_the_zone_and_calendar_are_not_the_machines():
    three_in_the_morning = int(datetime(2024, 1, 1, 3, tzinfo=UTC).timestamp())
    code = f"""
import sys, pyarrow as pa
from beam_tensor.steps.expressions import Expression
assert "duckdb" not in sys.modules
table = pa.table({{"t": pa.array([{three_in_the_morning}], pa.timestamp("s", "Asia/Tokyo"))}})
print(Expression("Compute", "[year(t), hour(t)]").evaluate(table)[0])
"""
    env = {**os.environ, "TZ": "Asia/Bangkok", "LC_ALL": "th_TH.UTF-8"}
    assert subprocess.check_output([sys.executable, "-c", code], env=env, text=True) == "[2024, 3]\n"


def test_files_and_settings_are_locked(tmp_path):
    (tmp_path / "a.csv").write_text("a\n1\n")
    for sql in (f"SELECT * FROM read_csv('{tmp_path}/a.csv')", "SET enable_external_access = true"):
        with pytest.raises(QueryError, match=r"disabled|locked"), connection() as database:
            database.execute(sql)


def test_threads_share_a_pickled_expression_and_rows_keep_their_order():
    expression = pickle.loads(pickle.dumps(Expression("Compute", "n + 1")))
    tables = [pa.table({"n": pa.chunked_array(np.split(np.arange(300_000) * k, 3))}) for k in range(8)]
    with ThreadPoolExecutor(4) as pool:
        for table, result in zip(tables, pool.map(expression.evaluate, tables), strict=True):
            assert np.array_equal(result, table["n"].to_numpy() + 1)


@pytest.mark.parametrize("type", ["float16", "float32", "float64"])
@pytest.mark.parametrize(
    "text",
    ["x > 0.5", "0.5 <= x", "NOT x < 0.5", "x BETWEEN 0.5 AND 'inf'", "x + 1 > 1.5", "[v > 0.5 FOR v IN [x]][1]"],
)
def test_nan_is_in_no_order_like_a_null(text, type):
    table = {"x": pa.array(np.array([0.25, 0.75, np.nan], type))}
    assert values(text, table).to_pylist() == [False, True, None]


def test_a_nan_that_is_computed_is_in_no_order_and_others_can_still_be_found():
    assert values("a / b > 0.5", {"a": [0, 1], "b": [0, 1]}).to_pylist() == [None, True]
    assert values("isnan(x) OR x > 1", {"x": [np.nan, 0]}).to_pylist() == [True, False]


@pytest.mark.parametrize(
    ("text", "why"),
    [
        *((text, "Slice") for text in ["items[:-1]", "items[1:]", "len(items[1:-1])", "items[0:-1]", "kind[1:]"]),
        *((text, r"nothing at \[0\]") for text in ["items[0]", "kind.split(' ')[0]", "[k[0] FOR k IN [kind]]"]),
        *((f"n < {date}", "'2023-12-08'") for date in ["2023-12-08", "2023/12/8", "12/08/2023"]),
        ("kind < 5", "`types`"),
        ("range(20000000)", "each row would take 320 MB"),
        ("CASE WHEN n > 5 THEN repeat('x', 300000000) END", "each row would take 300 MB"),
        ("len([range(i) FOR i IN range(7000)])", "each row would take"),
        (" + ".join(["n"] * 600), "list_sum"),
    ],
    ids=lambda text: text[:30],
)
def test_what_is_surely_a_slip_is_refused_on_no_rows(text, why):
    with pytest.raises(TensorError, match=why) as caught:
        values(text, TABLE.slice(0, 0))
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("items[2:]", [2, 3]),
        ("items[:-2]", [1, 2]),
        ("items[-2:]", [2, 3]),
        ("items[n:]", [1, 2, 3]),
        ("MAP {0: 'a'}[0]", "a"),
        ("n < epoch(DATE '2023-12-08')", True),
        ("2048 - 64 - 1", 1983),
        (f"list_sum([{', '.join(['n'] * 600)}])", 600),
    ],
    ids=lambda text: str(text)[:30],
)
def test_the_mends_of_slips_work(text, expected):
    assert values(text)[0].as_py() == expected


def test_a_long_sum_of_floats_can_be_compared():
    assert values(" + ".join(["x"] * 200) + " > 300", {"x": [1, 2, np.nan]}).to_pylist() == [False, True, None]


@pytest.mark.parametrize(
    "text",
    [
        "range(n * 1000)",
        "len(generate_series(n * 1000, 0, -1))",
        "range(TIMESTAMP '2000-01-01', TIMESTAMP '2000-01-01' + to_days(n), INTERVAL 1 HOUR + INTERVAL 1 SECOND)",
        "repeat(text, n)",
        "text.rpad(n * 1000, 'x')",
        "list_resize([1], n * 100)",
        "[range(i) FOR i IN range(n // 100)]",
        "[text[i:] FOR i IN range(length(text))]",
        "[words[i:i + 2] FOR i IN range(len(words))]",
        "[[words[i:i + k] FOR k IN [1, 2]] FOR i IN range(len(words))]",
        "[text.split(' ')[i] FOR i IN range(n)]",
        "[words FOR word IN words]",
    ],
)
def test_a_row_that_would_take_too_much_memory_stops_before_it_does(text):
    table = pa.table(
        {"n": pa.array([1, 10**6], "int32"), "text": ["a b", "a " * 10**5], "words": [["a"], ["a"] * 10**5]}
    )
    with pytest.raises(RowError, match=r"one row would take .* Slide") as caught:
        values(text, table)
    assert caught.value.row == 1
    assert len(values(text, table.slice(0, 1))) == 1


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("len(CASE WHEN n < 10 THEN range(n) ELSE [] END)", 0),
        ("len([words[i] || words[i + 1] FOR i IN range(1, len(words))])", 19_999),
        ("len([substr(text, i, 3) FOR i IN range(100)])", 100),
        ("[contains(lower(text), key) FOR key IN ['a', 'b']]", [True, False]),
        ("len([word FOR word IN ['a', 'b'] IF list_contains(words, word)])", 1),
    ],
)
def test_long_rows_that_need_little_memory_are_evaluated(text, expected):
    assert values(text, {"n": [10**12], "text": ["a" * 10**6], "words": [["a"] * 20_000]}).to_pylist() == [expected]


def test_rows_that_are_evaluated_in_pieces_keep_their_order_and_their_errors(monkeypatch):
    monkeypatch.setattr(query, "_BYTES_AT_ONCE", 100)
    assert values("list_sum(range(n))", {"n": range(1, 30)}).to_pylist() == [sum(range(n)) for n in range(1, 30)]
    with pytest.raises(RowError, match="TRY_CAST") as caught:
        values("range(n::INT)", {"n": ["9", "9", "x", "9"]})
    assert caught.value.row == 2


def test_a_field_of_a_nested_struct_has_its_own_rows_value():
    events = pa.array([{"user": {"id": n}} if n % 7 else None for n in range(5000)])
    expected = [n if n % 7 else None for n in range(3, 5000)]
    assert values("event.user.id", {"event": events[3:]}).to_pylist() == expected

"""Join gives what DuckDB and plain Python give, by either of its methods."""

import random
from datetime import date, datetime, timedelta

import duckdb
import numpy as np
import pyarrow as pa
import pytest

from beam_tensor.chunks import marks
from beam_tensor.chunks.chunk import Chunk, Numbering
from beam_tensor.chunks.cutting import Cut
from beam_tensor.chunks.facts import Facts
from beam_tensor.errors import TensorError
from beam_tensor.plan.routing import redistribute_here, redistribute_inputs
from beam_tensor.plan.run_here import whole
from beam_tensor.steps.join.broadcast import FindMatches, GatherOther, TakeMatches, WholeOther
from beam_tensor.steps.join.by_range import OTHER, ROWS, AddMatches, Box, MatchInRanges, ReturnHome
from beam_tensor.steps.join.sides import PackOther
from beam_tensor.steps.join.step import JoinStep

CUT = Cut(2000)


def chunks_of(table, name, rows_each=17):
    chunk = Chunk(pa.table(table), numbering=Numbering(name, len(pa.table(table)), 1))
    return [chunk.part(start, min(len(chunk), start + rows_each)) for start in range(0, max(1, len(chunk)), rows_each)]


def packed(other, options):
    chunks = [PackOther(options)(chunk) for chunk in chunks_of(other, "other")]
    return chunks_of(pa.concat_tables(chunk.table for chunk in chunks), "other")


def by_broadcast(rows, other, on="k", **arguments):
    options = JoinStep("other", on, **arguments).options
    gathered = WholeOther(GatherOther().merge([chunk.table for chunk in packed(other, options)]), options)
    find, take = FindMatches(options, None), TakeMatches(options, None)
    return whole((take.apply(find.apply(chunk, gathered), gathered) for chunk in chunks_of(rows, "rows")), "").table


def matched_in_ranges(rows, other, options, watch=lambda chunk: chunk):
    sides = {ROWS: chunks_of(rows, "rows"), OTHER: packed(other, options)}
    boxed = {side: list(map(Box(side), chunks)) for side, chunks in sides.items()}
    return redistribute_inputs(MatchInRanges(options), boxed, CUT, watch)


def by_exchange(rows, other, on="k", **arguments):
    options = JoinStep("other", on, **arguments).options
    returned = redistribute_here(ReturnHome(), matched_in_ranges(rows, other, options), CUT)
    return whole(map(AddMatches(options, Facts()), returned), "").table


@pytest.fixture(params=[by_broadcast, by_exchange])
def join(request):
    return request.param


def random_case(seed):
    choose = random.Random(seed)
    spell = choose.choice([int, "key {}".format, float])
    on, has_time = ["k", "j"][: choose.randint(1, 2)], seed % 2

    def row(hot):
        key = 0 if choose.random() < hot else choose.randrange(40)
        return {
            "k": None if choose.random() < 0.05 else spell(key),
            "j": choose.choice([0, 1, 1, None]),
            "t": None if choose.random() < 0.05 else choose.randrange(-50, 50),
        }

    hot = choose.choice([0, 0.8])
    schema = pa.schema({"k": pa.scalar(spell(0)).type, "j": pa.int16(), "t": pa.int32()})
    keys = [*on, *["t"] * has_time]
    distinct = {tuple(each[name] for name in keys): each for each in (row(hot) for _ in range(choose.choice([0, 150])))}
    rows = pa.Table.from_pylist([row(hot) for _ in range(choose.choice([0, 1, 200, 200]))], schema)
    other = pa.Table.from_pylist(list(distinct.values()), schema).select(keys)
    arguments = {"on": on, "how": choose.choice(["left", "left", "inner", "semi", "anti"])}
    if has_time:
        arguments |= {"asof": "t", "tolerance": choose.choice([None, 0, 7])}
    with_numbers = lambda table, name: table.append_column(name, pa.array(np.arange(len(table))))  # noqa: E731
    return with_numbers(rows, "id"), with_numbers(other, "v"), arguments


def in_python(rows, other, on, how, asof=None, tolerance=None):
    def fits(row, candidate):
        if any(row[name] is None or row[name] != candidate[name] for name in on):
            return False
        if asof is None or row[asof] is None or candidate[asof] is None:
            return asof is None
        return 0 <= row[asof] - candidate[asof] <= (1000 if tolerance is None else tolerance)

    result, candidates = [], other.to_pylist()
    for row in rows.to_pylist():
        match = max((each for each in candidates if fits(row, each)), key=lambda each: each.get(asof), default=None)
        if how == "left" or (match is None) == (how == "anti"):
            result.append(row | {"v": match and match["v"]} if how in ("left", "inner") else row)
    return result


def in_duckdb(rows, other, on, how, asof=None, tolerance=None):
    condition = " AND ".join([*(f"r.{name} = o.{name}" for name in on), *["r.t >= o.t"] * bool(asof)])
    value = "o.v" if tolerance is None else f"CASE WHEN r.t - o.t <= {tolerance} THEN o.v END"
    joined = f"SELECT r.*, {value} AS v FROM r {'ASOF' * bool(asof)} LEFT JOIN o ON {condition}"
    where = {"left": "true", "anti": "v IS NULL"}.get(how, "v IS NOT NULL")
    columns = "*" if how in ("left", "inner") else "* EXCLUDE v"
    with duckdb.connect() as database:
        database.register("r", rows).register("o", other)
        result = database.sql(f"SELECT {columns} FROM ({joined}) WHERE {where} ORDER BY id")
        return [dict(zip(result.columns, row, strict=True)) for row in result.fetchall()]


@pytest.mark.parametrize("seed", range(30))
def test_both_methods_give_the_rows_that_python_and_duckdb_give(seed):
    rows, other, arguments = random_case(seed)
    broadcast, exchanged = by_broadcast(rows, other, **arguments), by_exchange(rows, other, **arguments)
    assert broadcast.to_pylist() == in_python(rows, other, **arguments) == in_duckdb(rows, other, **arguments)
    assert exchanged.equals(broadcast, check_metadata=True)


def test_a_row_gets_the_price_that_held_at_its_time(join):
    day = lambda number: datetime(2024, 5, 10) + timedelta(number)  # noqa: E731
    prices = {"k": ["a", "a"], "t": [day(5).date(), day(1).date()], "price": [2, 1]}
    events = {"k": ["a"] * 3, "t": pa.array([day(0), day(4), day(5)], pa.timestamp("ms"))}
    assert join(events, prices, asof="t")["price"].to_pylist() == [None, 1, 2]
    assert join(events, prices, asof="t", tolerance="3d")["price"].to_pylist() == [None, 1, 2]
    assert join(events, prices, asof="t", tolerance="71h")["price"].to_pylist() == [None, None, 2]


@pytest.mark.parametrize("asof", [None, "t"])
def test_a_hot_key_is_shared_evenly_among_receivers(asof):
    rows = {"k": [7] * 1000, "t": np.arange(1000)}
    other = {"k": [7] * 1000 if asof else np.arange(1000), "t": np.arange(1000) // 10 * 10 - np.arange(1000) % 10}
    options = JoinStep("other", "k", asof=asof, columns="v").options
    sizes = list(map(len, matched_in_ranges(rows, other | {"v": np.arange(1000)}, options)))
    assert sum(sizes) == 1000
    assert max(sizes) < 50


@pytest.mark.parametrize(
    ("ours", "theirs", "expected"),
    [
        (pa.array([1, -1], pa.int8()), pa.array([2**64 - 1, 1], pa.uint64()), [1, None]),
        (pa.array([1.0, float("nan"), -0.0, 0.5]), pa.array([0, 1], pa.int32()), [1, None, 0, None]),
        (pa.array([float("nan")]), pa.array([float("nan")] * 2), [None]),
        (pa.array(["b", ""], pa.large_string()), pa.array(["", "b"]), [1, 0]),
        (
            pa.array([1000, 1001], pa.timestamp("ms", "UTC")),
            pa.array([0, 1], pa.timestamp("s", "Asia/Tokyo")),
            [1, None],
        ),
        (pa.array([True, None]), pa.array([False, True]), [1, None]),
        (pa.nulls(1), pa.array(["a", "b"]), [None]),
        (pa.array(["a"]), pa.nulls(2), [None]),
    ],
)
def test_keys_are_compared_by_value_and_keep_their_type(join, ours, theirs, expected):
    result = join({"k": ours}, {"k": theirs, "v": [0, 1]})
    assert (result["v"].to_pylist(), result["k"].type) == (expected, ours.type)


def test_columns_keep_their_types_and_marks(join):
    tensor = pa.list_(pa.field("item", pa.int8(), nullable=False), 2)
    schema = pa.schema([pa.field("k", pa.int8(), False), pa.field("x", tensor, False, {"unit": "m"})])
    theirs = pa.schema(
        [("k", pa.int64()), pa.field("e", tensor, False), pa.field("l", pa.list_(pa.string()), True, {"a": "b"})]
    )
    rows = pa.table({"k": [2, 1], "x": [[1, 2], [3, 4]]}, schema)
    result = join(rows, pa.table({"k": [1], "e": [[5, 6]], "l": [["p"]]}, theirs))
    result.validate(full=True)
    assert result.select(["k", "x"]).equals(rows, check_metadata=True)
    assert result.select(["e", "l"]).to_pydict() == {"e": [None, [5, 6]], "l": [None, ["p"]]}
    assert result.field("l").metadata == {b"a": b"b"}


@pytest.mark.parametrize("wide", [0, 1])
def test_the_tensors_of_one_side_take_no_room_in_the_rows_of_the_other(wide):
    sides, sent = [{"k": np.arange(100)}, {"k": np.arange(100)}], []
    sides[wide] = {"k": [-1], "tensor": pa.array([[0] * 200], pa.list_(pa.int8(), 200))}
    matched_in_ranges(*sides, JoinStep("other", "k").options, lambda chunk: sent.append(chunk.table) or chunk)
    assert sum(table.nbytes for table in sent if ROWS in table.schema.names) < 100 * 100


def test_a_list_of_keys_to_keep_or_leave_out_may_have_repeats(join):
    rows, listed = {"k": [1, 2, 3]}, {"k": [2] * 100}
    assert [join(rows, listed, how=how)["k"].to_pylist() for how in ("semi", "anti")] == [[2], [1, 3]]


def test_a_chunk_is_cut_up_by_the_size_of_its_own_matches():
    options = JoinStep("other", "k").options
    other = WholeOther(packed({"k": [1, 2], "v": ["x" * 5000, ""]}, options)[0].table, options)
    found = FindMatches(options, None).apply(Chunk(pa.table({"k": [1, 2, 3]})), other)
    assert (TakeMatches(options, None).output_bytes(found) > 5000).tolist() == [True, False, False]


IDS = pa.table({"k": [3]}, pa.schema([pa.field("k", pa.int32(), metadata={marks.VOCABULARY: "k"})]))


@pytest.mark.parametrize(
    ("rows", "other", "arguments", "message"),
    [
        ({"k": [1]}, {"k": ["1"]}, {}, "'k' is int64 in the rows but string in `other`"),
        ({"k": [1], "v": [1]}, {"k": [1], "v": [2]}, {}, "already a column 'v'. Name the columns to add"),
        ({"k": [1]}, {"k": [*range(90), 40]}, {}, "several rows with k 40"),
        ({"k": [1], "t": [1]}, {"k": [5] * 91, "t": [*range(90), 4]}, {"asof": "t"}, "several rows with k 5 and t 4"),
        ({"k": [1]}, {"key": [1]}, {}, "in `other`: there is no column 'k'"),
        ({"key": [1]}, {"k": [1]}, {}, "Join: there is no column 'k'"),
        ({"k": [[1]]}, {"k": [1]}, {}, "Put Join before Group"),
        ({"k": [1.0]}, {"k": [2**53 + 1]}, {}, "cannot be compared as double"),
        ({"k": [1], "t": ["9"]}, {"k": [1], "t": ["10"]}, {"asof": "t"}, "`asof` needs times.*`types`"),
        ({"k": [1], "t": [1]}, {"k": [1], "t": [date.min]}, {"asof": "t"}, "'t' is int64 in the rows"),
        ({"k": [1], "t": [date.min]}, {"k": [1], "t": [date.min]}, {"asof": "t", "tolerance": 3}, "a unit"),
        (IDS, {"k": [3]}, {}, "Put Join before that step"),
        ({}, {}, {"tolerance": 1}, "Set `asof`"),
        ({}, {}, {"how": "semi", "columns": "v"}, "adds no `columns`"),
        ({}, {}, {"how": "outer"}, "how cannot be 'outer'"),
    ],
)
def test_what_cannot_be_joined_is_refused(join, rows, other, arguments, message):
    with pytest.raises(TensorError, match=message):
        join(rows, other, **arguments)

"""Group's two ways to route, without Beam."""

import datetime as dt
from collections import Counter
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from beam_tensor.chunks import marks
from beam_tensor.chunks.chunk import Chunk, Numbering
from beam_tensor.chunks.cutting import Cut
from beam_tensor.chunks.facts import Facts
from beam_tensor.chunks.summary import count_output
from beam_tensor.chunks.tally import Count, Fate, count_input
from beam_tensor.errors import RowError, TensorError
from beam_tensor.plan.routing import redistribute_here
from beam_tensor.steps.group import by_range, histories
from beam_tensor.steps.group.by_hash import ByHash
from beam_tensor.steps.group.by_range import JoinHistories, SortEvents
from beam_tensor.steps.group.events import Events
from beam_tensor.steps.group.step import GroupStep
from tests.grouping import by_key, grouped

PLANS = {"by hash": [ByHash], "by range": [SortEvents, JoinHistories]}


@pytest.fixture(params=PLANS.values(), ids=PLANS)
def plan(request):
    return request.param


def group(plan, table, chunk_rows=1000, chunk_bytes=1 << 20, watch=lambda chunk: None, **arguments):
    """Return the rows, the counts and the dead letters."""
    table, options = pa.table(table), GroupStep(**arguments).for_dead_letters().options
    numbering, dead = Numbering("input", table.num_rows, 0), []

    def note(chunk):
        watch(chunk)
        dead.extend(row for some in chunk.dropped for row in some.chunk.take(some.rows).table.to_pylist())

    chunks = []
    for start in range(0, max(1, table.num_rows), chunk_rows):
        part = table.slice(start, chunk_rows)
        chunk = Chunk(part, start, numbering, tally=count_input(part))
        chunks.append(replace(Events(options)(chunk), replaces=chunk.extent))
        note(chunks[-1])
    for router in plan:
        chunks = [replace(chunk, dropped=()) for chunk in chunks]
        chunks = redistribute_here(router(options), chunks, Cut(chunk_bytes), note)
    tally = sum((chunk.tally + count_output(chunk) for chunk in chunks), Counter())
    return pa.concat_tables(chunk.table for chunk in chunks), tally, dead


def rows_of(plan, table, **arguments):
    return group(plan, table, **arguments)[0].to_pylist()


def random_case(seed):
    random = np.random.default_rng(seed)

    def one_of(*choices):
        return choices[random.integers(len(choices))]

    rows = one_of(0, 1, 30, 200, 200)
    users = (random.random(rows) ** one_of(1, 6) * one_of(1, 5, 60)).astype(int)
    table = pa.table(
        {
            "id": np.arange(rows),
            "user": pa.array(users, mask=random.random(rows) < 0.05),
            "tags": pa.array([[f"t{user % 3}"] * (user % 2) for user in users], pa.list_(pa.string())),
            "time": random.integers(-50, one_of(-45, 50, 2000), rows),
            "kind": pa.array([one_of("a", "b", "") for _ in users], pa.string()),
            "words": pa.array([one_of(None, [], [1], [2, None, 3]) for _ in users], pa.list_(pa.int8())),
        }
    )
    order_by = one_of([], ["time"], ["time"], ["time", "kind"])
    arguments = {
        "by": one_of(["user"], ["user"], ["tags"], ["tags", "user"]),
        "columns": one_of(None, ["id"], ["words", "id", "time"]),
        "min_length": one_of(1, 2, 9),
        "max_length": one_of(None, 1, 4, 30),
        "keep": one_of("start", "end"),
        "gap": one_of(None, 0, 3, 40) if order_by else None,
        "null_keys": one_of("keep", "drop"),
        **({"order_by": order_by} if order_by else {}),
    }
    return table, arguments, {"chunk_rows": one_of(7, 50, 1000), "chunk_bytes": one_of(700, 3000, 1 << 20)}


@pytest.mark.parametrize("seed", range(120))
def test_rows_counts_and_dead_letters_are_those_of_the_model(plan, seed):
    table, arguments, cuts = random_case(seed)
    result, tally, dead = group(plan, table, **cuts, **arguments)
    expected = grouped(table.to_pylist(), **arguments)
    assert by_key(result.to_pylist(), arguments["by"]) == by_key(expected.rows, arguments["by"])
    assert result == group(PLANS["by hash"], table, **arguments)[0]
    assert sorted(dead, key=lambda row: row["id"]) == sorted(expected.dropped, key=lambda row: row["id"])

    assert tally[Count(Fate.DROPPED)] == len(expected.dropped)
    assert tally[Count(Fate.MERGED)] == table.num_rows - len(expected.dropped) - len(expected.rows)
    assert tally[Count(Fate.TRUNCATED)] == expected.rows_truncated
    assert tally[Count(Fate.TRUNCATED, "id")] == len(expected.cut_off)
    if "words" in result.schema.names:
        assert tally[Count(Fate.TRUNCATED, "words")] == sum(len(row["words"] or []) for row in expected.cut_off)
    for name in table.schema.names:
        gone = sum(tally[Count(fate, name)] for fate in (Fate.OUT, Fate.TRUNCATED, Fate.DROPPED))
        assert tally[Count(Fate.IN, name)] == gone


def test_the_order_of_groups_is_fixed_and_depends_on_their_keys_alone(plan):
    def order(keys):
        return [row["user"] for row in rows_of(plan, {"user": keys}, by="user")]

    assert order([1, 2, 3, 4, 5, 6]) == [2, 5, 6, 1, 4, 3]
    assert order(pa.array([6, 6, 4, 2, 1, 1], pa.uint8())) == [key for key in [2, 5, 6, 1, 4, 3] if key not in (3, 5)]
    assert order(["ann", "bob", "cy", "di"]) == ["cy", "di", "ann", "bob"]


@pytest.mark.parametrize(
    "rising",
    [
        pa.array([-128, -1, 0, 127], pa.int8()),
        pa.array([-(2**63), -1, 0, 2**63 - 1]),
        pa.array([0, 1, 2**63, 2**64 - 1], pa.uint64()),
        pa.array([-np.inf, -2.5, -1e-30, 0.0, 1.5, np.inf], pa.float32()),
        pa.array(np.array([-2, -1, 0.5], np.float16)),
        pa.array([False, True]),
        pa.array(["", "10", "9", "B", "a", "é"]),
        pa.array([Decimal("-1.5"), Decimal("0.1"), Decimal("10.0")]),
        pa.array([-400, 0, 20_000], pa.date32()),
        pa.array([-1, 0, 2**62], pa.timestamp("ns", "Europe/Oslo")),
        pa.array([0, 7, 86_399], pa.time32("s")),
    ],
    ids=lambda rising: str(rising.type),
)
def test_any_type_with_an_order_can_give_it(plan, rising):
    ranks = np.arange(40)[::-1] % len(rising)
    table = {"user": [0] * 40, "time": rising.take(ranks), "id": range(40)}
    (row,) = rows_of(plan, table, chunk_rows=7, chunk_bytes=600, by="user", order_by="time", columns="id")
    assert row["id"] == sorted(range(40), key=ranks.__getitem__)


def test_the_two_zeros_tie(plan):
    table = {"user": [0.0, -0.0, 0.0], "time": [0.0, -0.0, 0.0], "id": [0, 1, 2]}
    assert rows_of(plan, table, by="user", order_by="time", columns="id") == [{"user": 0, "id": [0, 1, 2]}]


@pytest.mark.parametrize(
    ("times", "gap"),
    [
        (pa.array([0, 1800, 3601], pa.timestamp("s")), "30m"),
        (pa.array([0, 1_800_000, 3_600_001], pa.timestamp("ms", "UTC")), dt.timedelta(minutes=30)),
        (pa.array([0, 5400, 10_801], pa.duration("s")), "1h 30m"),
        (pa.array([0, 1, 3], pa.timestamp("s")), "1500ms"),
        (pa.array([-1, 0, 2], pa.date32()), "1.5d"),
        (pa.array([-128, -100, 127], pa.int8()), 200),
        (pa.array([-(2**63), -(2**63) + 1, 2**63 - 1]), 2**63),
        (pa.array([2**60, 2**60 + 1, 2**60 + 3]), 1.5),
        (pa.array([0.0, 0.5, 1.25]), 0.5),
        (pa.array([Decimal("0.1"), Decimal("0.4"), Decimal("0.8")]), 0.3),
    ],
    ids=str,
)
def test_only_a_pause_longer_than_the_gap_starts_a_row(plan, times, gap):
    rows = rows_of(plan, {"user": [0] * 3, "time": times, "id": [0, 1, 2]}, by="user", order_by="time", gap=gap)
    assert [row["id"] for row in rows] == [[0, 1], [2]]


def test_values_keep_their_types_and_marks(plan):
    fields = [
        pa.field("user", pa.large_string(), nullable=False, metadata={"about": "who"}),
        pa.field("half", pa.uint16(), metadata={"beam_tensor.dtype": "bfloat16"}),
        pa.field("frame", pa.list_(pa.float32(), 2)),
        pa.field("detail", pa.struct({"a": pa.int8()})),
        pa.field("tensor", pa.fixed_shape_tensor(pa.int8(), [1])),
        pa.field("nothing", pa.null()),
    ]
    columns = [["u", "u"], [0x3F80, 0xBF80], [[1, 2], None], [None, {"a": 1}], [[1], [2]], [None, None]]
    table = pa.table(columns, schema=pa.schema(fields))
    result = group(plan, table, chunk_rows=1, by="user", order_by="half")[0]
    lists = [marks.with_marks(field, {marks.GROUP: "user"}).with_type(pa.list_(field.type)) for field in fields[1:]]
    assert result.schema.equals(pa.schema([fields[0], *lists]), check_metadata=True)
    assert [column[0].as_py() for column in result.columns] == ["u", *(column[::-1] for column in columns[1:])]


def hot_key(rows):
    """Nine events in ten are of user 0, in no order."""
    return {"user": np.arange(rows) * (np.arange(rows) % 10 == 0), "time": np.random.default_rng(0).permutation(rows)}


@pytest.mark.parametrize(
    ("plan_name", "arguments"),
    [
        ("by hash", {"max_length": 5}),
        ("by range", {"max_length": 5}),
        ("by range", {"max_length": 5, "gap": 10**6}),
        ("by range", {"gap": 1}),
    ],
    ids=str,
)
def test_a_hot_key_gives_no_receiver_much_more_than_a_chunk(plan_name, arguments, monkeypatch):
    received = []
    for router in PLANS[plan_name]:

        def assemble(self, chunk, *rest, assemble=router.assemble):
            received.append(chunk.table.nbytes)
            return assemble(self, chunk, *rest)

        monkeypatch.setattr(router, "assemble", assemble)
    table, arguments = pa.table(hot_key(20_000)), {"by": ["user"], "order_by": ["time"], **arguments}
    rows = rows_of(PLANS[plan_name], table, chunk_rows=1000, chunk_bytes=48_000, **arguments)
    assert by_key(rows, ["user"]) == by_key(grouped(table.to_pylist(), **arguments).rows, ["user"])
    assert max(received) < 2 * 48_000


@pytest.mark.parametrize(
    ("facts", "arguments", "expected"),
    [
        (Facts(rows=2 * 10**8, size=6e9), {"max_length": 50}, "by hash"),
        (Facts(rows=2 * 10**8, size=6e9), {"max_length": 50, "min_length": 10**5}, "by range"),
        (Facts(rows=2 * 10**8, size=6e9), {"max_length": 10**5}, "by range"),
        (Facts(rows=2 * 10**8, size=6e9), {"max_length": 50, "gap": 1}, "by range"),
        (Facts(rows=2 * 10**8, size=6e9), {}, "by range"),
        (Facts(rows=2 * 10**11, size=6e12), {"max_length": 50}, "by range"),
        (Facts(), {"max_length": 50}, "by range"),
        (Facts(rows=1000, size=1e5, measured=True), {"gap": 1}, "by hash"),
        (Facts(rows=1000, size=1e5), {"gap": 1}, "by range"),
    ],
)
def test_events_are_routed_by_hash_only_where_no_key_can_be_too_much(facts, arguments, expected):
    stages = GroupStep("user", "time", **arguments).stages(facts, 32 << 20)
    assert list(map(type, stages)) == [Events, *PLANS[expected]]


@pytest.mark.parametrize("max_length", [None, 700])
def test_a_row_past_the_limit_names_its_key(plan, max_length, monkeypatch):
    for module in (histories, by_range):
        monkeypatch.setattr(module, "MAX_ROW_BYTES", 5000)
    arguments = {"chunk_rows": 100, "chunk_bytes": 5000, "by": "user", "order_by": "time"}
    with pytest.raises(TensorError, match=r"the row for user = 0 takes at least .* `max_length`"):
        group(plan, hot_key(1000), max_length=max_length, **arguments)
    assert len(rows_of(plan, hot_key(1000), max_length=600, **arguments)) == 100
    assert rows_of(plan, hot_key(1000), min_length=1000, **arguments) == []


def test_a_row_far_past_the_limit_is_refused_before_it_is_put_together(monkeypatch):
    monkeypatch.setattr(by_range, "MAX_ROW_BYTES", 5000)
    monkeypatch.delattr(JoinHistories, "assemble")
    with pytest.raises(TensorError, match="user = 0"):
        group(PLANS["by range"], hot_key(1000), chunk_rows=100, chunk_bytes=5000, by="user")


@pytest.mark.parametrize("missing", [None, np.nan])
def test_a_missing_key_or_time_names_its_row(plan, missing):
    table = {"user": [1.0, 1.0, missing], "time": [1.0, 2.0, missing]}
    with pytest.raises(RowError, match=r"the key 'user' is null or NaN \(row 2\). Set `null_keys`"):
        group(plan, table, by="user")
    with pytest.raises(RowError, match=r"'time' is null or NaN.*\(row 2\)"):
        group(plan, table, by="user", order_by="time", null_keys="keep")
    assert rows_of(plan, table, by="user", order_by="time", null_keys="drop") == [{"user": 1, "time": [1, 2]}]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"by": "usr"}, "no column 'usr'. Did you mean 'user'"),
        ({"columns": ["user", "time"]}, "'user' is a key.* out of `columns`"),
        ({"order_by": "tags"}, "'tags' is list<item: string>, which has no order"),
        ({"gap": "30m"}, "`gap` needs `order_by`"),
        ({"order_by": "time", "gap": 30}, "Give `gap` a unit"),
        ({"order_by": "step", "gap": "30m"}, "plain number"),
        ({"order_by": "text", "gap": "30m"}, r"types: \{text: 'timestamp\[ms\]'\}"),
        *(({"order_by": "time", "gap": gap}, "such as '30m'") for gap in ("30", "30 months", "", -1, True, np.nan)),
        ({"max_length": 0}, "max_length must be a whole number from 1"),
        ({"keep": "last"}, "keep cannot be 'last'"),
        ({"null_keys": "skip"}, "null_keys cannot be 'skip'"),
    ],
)
def test_mistakes_show_without_a_row(arguments, message):
    types = {"user": pa.int8(), "time": pa.timestamp("s"), "step": pa.int8(), "text": pa.string()}
    schema = pa.schema(types | {"tags": pa.list_(pa.string())})
    with pytest.raises(TensorError, match=message):
        group([], schema.empty_table(), **{"by": "user", **arguments})

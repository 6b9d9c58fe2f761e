"""Whatever the order of the steps, only known and scored items are targets, or the job stops."""

import pyarrow as pa
import pytest

import beam_tensor as bt
from beam_tensor.errors import TensorError
from tests.planning import run_steps
from tests.support import write_input
from tests.transforms.test_protocol import LAST, in_memory

LOG = pa.table({"user": [1] * 5, "item": [10, 10, 20, None, 10], "time": range(5)})
ENCODE = {"vocabulary": {"columns": "item", "min_count": 2}}
GROUP = {"group": {"by": "user", "order_by": "time", "columns": ["item"]}}
SHIFT = {"shift": {"columns": "item"}}


@pytest.fixture(autouse=True)
def _log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_input("in", LOG)


def compute(sql, name="item"):
    return {"compute": {"columns": {name: sql}}}


CHANGES = ["target[-2:]", "[t * 2 FOR t IN target]", "target::FLOAT[]", "target[-1]", "[t * user FOR t IN target]"]


@pytest.mark.parametrize(
    "between",
    [
        [],
        *([compute(sql, "target")] for sql in CHANGES),
        [compute("[t * 2 FOR t IN target]", "doubled"), {"select": {"columns": {"item": "item", "target": "doubled"}}}],
    ],
)
@pytest.mark.parametrize(
    "step",
    [
        {"vocabulary": {"columns": ["item", "target"]}},
        {"hash": {"columns": "target", "buckets": 9}},
        {"bucketize": {"column": "target", "boundaries": [15]}},
        {"normalize": {"column": "target"}},
    ],
)
def test_targets_are_not_encoded(step, between):
    with pytest.raises(TensorError, match="before Shift"):
        run_steps([GROUP, SHIFT, *between, step], LOG)


@pytest.mark.parametrize("sql", ["len(target)", "item[:len(target)]", "[t > 0 FOR t IN target]"])
def test_what_only_describes_the_targets_is_encoded(sql):
    table = run_steps([GROUP, SHIFT, compute(sql, "x"), {"vocabulary": {"columns": "x"}}], LOG).table
    assert table["target"].to_pylist() == [[10, 20, 0, 10]]
    assert table["x"].to_pylist() in ([3], [[3, 3, 4, 1]], [[3, 3, 4, 3]])


@pytest.mark.parametrize(
    "steps",
    [[GROUP, compute("item[-8:]")], [compute("item::BIGINT"), GROUP], [GROUP, compute("item[-8:]::BIGINT[]")]],
)
def test_unknown_and_null_ids_are_no_targets_after_a_slice_or_a_cast(steps):
    assert run_steps([ENCODE, *steps, SHIFT], LOG).table["target"].to_pylist() == [[3, 0, 0, 3]]


def test_ids_are_changed_before_they_are_encoded():
    with pytest.raises(TensorError, match="Put Compute before"):
        run_steps([ENCODE, compute("item + 1"), GROUP, SHIFT], LOG)
    assert run_steps([compute("item + 1"), ENCODE, GROUP, SHIFT], LOG).table["target"].to_pylist() == [[3, 0, 0, 3]]


@pytest.mark.parametrize("columns", [["item"], ["item", "scored"]])
@pytest.mark.parametrize("between", [[], [compute("item[:9]")], [{"hash": {"columns": "item", "buckets": 9}}]])
def test_a_forgotten_scored_column_stops_the_job(columns, between):
    with pytest.raises(TensorError, match="Set `scored` to 'scored'"):
        in_memory([LAST, {"group": {**GROUP["group"], "columns": columns}}, *between, SHIFT])


SELECT = {"select": {"columns": ["user", "item", "time"]}}


@pytest.mark.parametrize(
    "steps",
    [
        [SELECT, GROUP],
        [SELECT, {"compute": {"columns": {name: f"{name} + 1" for name in ("user", "item", "time")}}}, GROUP],
        [SELECT, compute("time + 1", "next"), {"group": {"by": "user", "columns": ["next"]}}, compute("next")],
        [compute("scored AND time > 0", "scored"), GROUP],
        [GROUP, compute("item::VARCHAR[]"), {"hash": {"columns": "item", "buckets": 9}}],
    ],
)
def test_context_is_not_forgotten_when_columns_are_dropped_or_replaced(steps):
    with pytest.raises(TensorError, match="Set `scored` to 'scored'"):
        in_memory([LAST, *steps, SHIFT])


def test_a_loaded_vocabulary_refuses_ids_unless_they_are_made_plain_numbers():
    def items(steps):
        (preview,) = bt.preview({"input": "once", "steps": steps, "output": "out"})[-1:]
        return preview.table["item"].to_pylist()

    bt.run({"input": "in", "steps": [ENCODE], "output": "once"})
    bt.run({"input": "once", "steps": [{"vocabulary": {"columns": "item", "first_id": 7}}], "output": "twice"})
    with pytest.raises(TensorError, match="already holds the ids"):
        items([{"vocabulary": {"columns": "item", "load": "once/_fitted/item.parquet"}}])
    again = {"vocabulary": {"columns": "item", "load": "twice/_fitted/item.parquet"}}
    assert items([compute("item + 0"), again]) == [7, 7, 9, 8, 7]
    assert items([GROUP, compute("[id + 0 FOR id IN item]"), again]) == [[7, 7, 9, 8, 7]]
    assert bt.load_transform("twice")({"user": [1], "item": [3], "time": [0]})["item"].tolist() == [7]


def test_a_job_with_fitted_refuses_its_own_output_but_not_the_ids_that_it_gives():
    steps = [ENCODE, compute("item", "again"), {"vocabulary": {"columns": "again", "first_id": 7}}]
    job = {"input": "in", "steps": steps, "output": "out"}
    bt.run(job | {"output": "once"})
    assert bt.preview(job | {"fitted": "once"})[-1].table["again"].to_pylist() == [7, 7, 9, 8, 7]
    with pytest.raises(TensorError, match="already holds the ids"):
        bt.preview(job | {"input": "once", "steps": [ENCODE], "fitted": "once"})

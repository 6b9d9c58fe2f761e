"""Each pass as a function from plan to plan."""

import subprocess
import sys
from dataclasses import replace

import pytest

from beam_tensor.chunks.facts import Positions
from beam_tensor.plan import passes
from beam_tensor.plan.explain import count_trips, stages_of
from beam_tensor.plan.operations.fit import Fit
from beam_tensor.plan.operations.map import Zip
from beam_tensor.plan.passes import optimise
from tests.planning import SETTINGS, job_plan, names, plan_of, source
from tests.support import write_input
from tests.tokenizing import write_tokenizer

FILTER, SHUFFLE = {"filter": {"where": "id > 3"}}, {"shuffle": {"seed": 1}}
PAD, DRAW = {"pad": {"columns": "x", "length": 64}}, {"uniform": {"column": "u", "seed": 1}}
ITEMS, KINDS = {"vocabulary": {"columns": "x"}}, {"vocabulary": {"columns": "a"}}
SCALE = {"normalize": {"column": "b"}}


def batch(size):
    return {"batch": {"size": size}}


def trips(plan):
    return sum(count_trips(node, plan) for node in plan.nodes)


@pytest.fixture
def tokenize(tmp_path):
    write_tokenizer(tmp_path)
    return {"tokenize": {"column": "a", "tokenizer": str(tmp_path)}}


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([DRAW], ["Uniform"]),
        ([FILTER, FILTER, DRAW], ["Filter", "Filter", "Recut", "Uniform"]),
        ([FILTER, SHUFFLE, DRAW], ["Filter", "Shuffle", "Uniform"]),
        ([FILTER, {"select": {"columns": "id"}}], ["Filter", "Select"]),
    ],
)
def test_rows_are_numbered_only_for_a_stage_that_lacks_their_positions(steps, expected):
    assert names(passes.add_numbering(plan_of(steps))) == expected


def test_plain_tables_are_sorted_first_and_once_for_all_branches():
    plan = passes.add_numbering(plan_of([SHUFFLE], [DRAW], [FILTER], rows=source(positions=Positions.NONE)))
    assert names(plan) == ["Sorting", "Shuffle", "SpreadRepeats", "Uniform", "Filter"]


def test_rows_in_windows_are_numbered_in_each_pane():
    plan = optimise(plan_of([batch(8)], rows=source(positions=Positions.NONE, windowed=True)))
    assert (names(plan), plan.nodes[1].facts.grain) == (["NumberPanes", "Batch"], 8)


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([FILTER, PAD, batch(8)], ["Filter", "Recut", "Pad", "Batch"]),
        ([FILTER, PAD], ["Filter", "Recut", "Pad"]),
        ([FILTER, PAD, SHUFFLE], ["Filter", "Pad", "Shuffle"]),
        ([FILTER, PAD, FILTER], ["Filter", "Pad", "Filter"]),
        ([PAD, batch(8)], ["Pad", "Batch"]),
    ],
)
def test_rows_that_move_to_be_numbered_are_padded_afterwards(steps, expected):
    assert names(optimise(plan_of(steps))) == expected


def test_padding_that_shortens_rows_comes_before_the_move():
    steps = [FILTER, {"pad": {"columns": "x", "length": 2, "overflow": "truncate"}}, batch(8)]
    assert names(optimise(plan_of(steps, rows=source(size=10**6)))) == ["Filter", "Pad", "Recut", "Batch"]


def grains(plan):
    return [node.op.cut.grain for node in plan.nodes]


def test_a_grain_goes_up_to_the_last_cut_and_no_further():
    assert grains(optimise(plan_of([DRAW, SHUFFLE, PAD, batch(32)]))) == [1, 1, 32, 32, 32]


def test_branches_share_a_cut_and_keep_their_own_grains_after_it():
    plan = optimise(plan_of([DRAW, batch(6)], [PAD, batch(8)], [PAD]))
    assert (grains(plan), trips(plan)) == ([24, 6, 6, 8, 8, 1], 0)


def test_a_branch_cuts_anew_if_a_common_grain_would_make_chunks_too_large():
    plan = optimise(plan_of([batch(1000)], [batch(999)]))
    assert (names(plan), grains(plan)) == (["Batch", "Recut", "Batch"], [1000, 1000, 999, 999])


def test_generated_rows_are_cut_by_the_size_that_they_come_to():
    steps = [{"fill": {"column": "wide", "shape": [1000]}}]
    assert optimise(job_plan({"input": {"rows": 10}, "steps": steps})).nodes[0].op.cut.row_bytes == 4008


@pytest.mark.parametrize(("size", "spreads"), [(1000, 0), (10**6, 1), (10**8, 0)])
def test_only_a_small_input_is_spread_and_only_once(size, spreads, tokenize):
    again = {"tokenize": {**tokenize["tokenize"], "into": "more", "keep_text": True}}
    assert (
        names(passes.spread_costly_work(plan_of([again, tokenize], rows=source(size=size)))).count("Spread") == spreads
    )


def test_a_cache_keeps_what_a_costly_step_gives_under_a_key_that_later_steps_leave_alone(tokenize):
    plans = [optimise(plan_of([tokenize, batch(size)], settings=replace(SETTINGS, caches=True))) for size in (8, 9)]
    assert names(plans[0]) == ["Tokenize", "Materialize", "Recut", "Batch"]
    assert plans[0].nodes[2] == plans[1].nodes[2]
    assert names(optimise(plan_of([tokenize, batch(8)]))) == ["Tokenize", "Batch"]


def tables(plan, kind):
    ops = [node.op for node in plan.nodes if isinstance(node.op, kind)]
    return [list(op.table_names) if kind is Zip else [each.name for each in op.estimators] for op in ops]


def test_fits_that_do_not_depend_on_each_other_share_one_pass_and_one_trip():
    plan = optimise(plan_of([ITEMS, KINDS, SCALE]))
    assert (tables(plan, Fit), tables(plan, Zip), trips(plan)) == ([["x", "a", "b"]], [["x", "a", "b"]], 1)


@pytest.mark.parametrize(
    "steps",
    [
        [KINDS, {"normalize": {"column": "b", "where": "a > 3"}}],
        [{"vocabulary": {"columns": "a", "unknown": "drop"}}, SCALE],
        [{"vocabulary": {"columns": ["x", "id"]}}, {"normalize": {"column": "id"}}],
        [KINDS, FILTER, SCALE],
    ],
    ids=["its condition reads the ids", "rows are dropped", "its column is encoded", "a step lies between"],
)
def test_a_fit_that_depends_on_another_keeps_its_own_pass(steps):
    assert list(map(len, tables(optimise(plan_of(steps)), Fit))) == [1, 1]


def test_fits_on_one_split_share_a_pass_and_each_split_waits_once():
    split = {"split": {"by": "id", "fractions": {"train": 0.5, "test": 0.5}}}
    fits = [{name: {**arguments, "fit_on": "train"}} for step in (KINDS, SCALE) for name, arguments in step.items()]
    plan = optimise(plan_of([split, *fits]))
    assert (tables(plan, Fit), tables(plan, Zip)) == ([["a", "b"]], [["a", "b"]] * 2)


def test_files_wait_for_a_table_that_does_not_depend_on_them(tmp_path):
    events, items = (
        write_input(tmp_path / "events", {"id": [1, 2]}),
        write_input(tmp_path / "items", {"id": [1], "n": [5]}),
    )
    join = {"join": {"other": str(items), "on": "id"}}
    jobs = [[join, batch(2)], [FILTER, join], [{"vocabulary": {"columns": "id"}}]]
    assert [trips(optimise(job_plan({"input": str(events), "steps": steps}))) for steps in jobs] == [0, 3, 1]


def test_passes_leave_their_input_alone_and_have_nothing_to_do_a_second_time():
    plan = plan_of([FILTER, ITEMS, KINDS, PAD, batch(8)], [SHUFFLE, batch(3)])
    before = [(node.key, node.op.cut, node.facts) for node in plan.nodes]
    once = optimise(plan)
    assert [(node.key, node.op.cut, node.facts) for node in plan.nodes] == before
    assert optimise(once) == once != plan


def test_a_stage_begins_where_rows_make_a_trip():
    stages = stages_of(optimise(plan_of([FILTER, SHUFFLE, PAD, batch(8)])))
    assert [(len(stage.nodes), stage.trips, stage.spilled) for stage in stages] == [(2, 0, 0), (3, 2, 80_000)]


def test_planning_a_job_imports_no_beam():
    code = (
        "import sys; from tests.planning import job_plan; from beam_tensor.plan.passes import optimise;"
        "optimise(job_plan({'input': {'rows': 9}, 'steps': ['shuffle', {'batch': {'size': 2}}]}));"
        "sys.exit('apache_beam' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], cwd=__file__.rpartition("/tests/")[0]).returncode == 0

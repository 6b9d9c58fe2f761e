"""`bt.load_transform`. A few outputs are written once, and a test that needs other steps rewrites the stored job."""

import json
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import datetime
from http.client import HTTPConnection

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import beam_tensor as bt
from tests.serving.outputs import as_lists, rewrite_manifest, with_job
from tests.support import ROOT, write_input

EVENTS = {
    "user": pa.array([1, 2, 1, 1, 2, 3], pa.int32()),
    "item": ["a", "a", "b", "a", "b", "c"],
    "time": pa.array([datetime(2024, 1, day) for day in range(1, 7)], pa.timestamp("ms")),
    "price": [1.0, 2.0, 3.0, 4.0, 5.0, 9.0],
    "tags": [[1], [2, 3], [], [4], [5], [6]],
}
IDS, UNKNOWN = {"a": 3, "b": 4, "c": 5}, 2
VOCABULARY = {"vocabulary": {"columns": "item"}}
GROUP = {"group": {"by": "user", "order_by": "time", "columns": ["item"]}}


def event(user, item, day):
    return {"user": user, "item": item, "time": f"2024-02-{day:02}T00:00:00"}


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("serving")
    write_input(folder / "in", EVENTS)
    job = {
        "input": folder / "in",
        "steps": [
            {"filter": {"where": "item <> 'bot'"}},
            {"split": {"by": "user", "fractions": {"train": 1.0, "test": 0.0}}},
            {"vocabulary": {"columns": "item", "fit_on": "train"}},
            {"group": GROUP["group"] | {"min_length": 2}},
            "shuffle",
        ],
        "branches": {"train": [{"slide": {"columns": "item", "length": 2}}], "test": []},
        "serve": [{"pad": {"columns": "item", "length": 3, "side": "left", "overflow": "truncate", "keep": "end"}}],
        "output": folder / "out",
    }
    bt.run(job)
    shutil.rmtree(folder / "in")
    return folder / "out"


@pytest.fixture
def out(written, tmp_path):
    return shutil.copytree(written, tmp_path / "copy")


@pytest.fixture(scope="module")
def transform(written):
    return bt.load_transform(written)


@settings(max_examples=40, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 4), st.sampled_from(["a", "b", "c", "new", "bot"]), st.integers(1, 9))))
def test_each_key_gets_its_history_in_order_of_first_appearance(transform, events):
    users = list(dict.fromkeys(user for user, _, _ in events))
    kept = [each for each in sorted(events, key=lambda each: each[2]) if each[1] != "bot"]
    histories = [[IDS.get(item, UNKNOWN) for owner, item, _ in kept if owner == user][-3:] for user in users]

    assert as_lists(transform([event(*each) for each in events])) == {
        "user": users,
        "item": [[0] * (3 - len(items)) + items for items in histories],
        "item_length": list(map(len, histories)),
    }


def test_a_request_may_be_rows_columns_or_a_table(transform):
    rows = [event(7, "b", 2), event(7, "c", 1)]
    columns = {"item": np.array(["b", "c"]), "user": np.array([7, 7]), "time": [datetime(2024, 2, d) for d in (2, 1)]}
    for request in (rows, columns, pa.table(columns), pa.Table.from_pylist(rows), [row | {"x": 1} for row in rows]):
        answer = transform(request)
        assert as_lists(answer) == {"user": [7], "item": [[0, 5, 4]], "item_length": [2]}
        assert [array.dtype for array in answer.values()] == ["int32", "int32", "int64"]


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ([{"user": 1, "time": "2024-01-01"}], "The request lacks 'item'"),
        ([{"other": 1}], "none of the columns of the job's input: user, item"),
        ([event(1, "a", 1), event("one", "a", 1)], "'user'"),
        ([event(1.5, "a", 1)], "'user'"),
        ([event(2**40, "a", 1)], "'user'"),
        ([event(1, ["a"], 1)], "'item'"),
        ([event(1, "a", 1), event(1, "a", 31)], r"'time' holds '2024-02-31.*row 1 of the request"),
        ([event(1, "bot", 1), event(1, "a", 1), event(None, "a", 1)], r"'user' is null.*row 2 of the request"),
        (event(1, "a", 1), "Put a lone row in a list"),
        ({"user": [1], "item": []}, "unequal lengths"),
        ([1], "row 0 of this list is not a dict"),
        ("text", "not str"),
        (None, "not NoneType"),
    ],
)
def test_a_bad_request_is_refused_and_the_next_one_works(transform, request_, message):
    with pytest.raises(bt.TensorError, match=message):
        transform(request_)
    assert transform([event(1, "a", 1)])["item"].tolist() == [[0, 0, 3]]


def test_printing_it_lists_what_it_runs(transform):
    assert [line.strip()[:24] for line in str(transform).splitlines()[1:]] == [
        "filter: where=\"item <> '",
        "split: left out",
        "vocabulary: columns='ite",
        "group: by='user', order_",
        "shuffle: left out",
        "pad: columns='item', len",
    ]


def test_a_pickle_works_without_the_folder(out):
    pickled = pickle.dumps(bt.load_transform(out))
    shutil.rmtree(out)
    assert pickle.loads(pickled)([event(1, "b", 1)])["item"].tolist() == [[0, 0, 4]]


def test_threads_share_one_transform(written):
    transform, extras = bt.load_transform(written), [{}, {"price": 1.0}, {"tags": [1]}]

    def ask(number):
        return as_lists(transform([event(number, "abc"[number % 3], 1) | extras[number // 3 % 3]]))

    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(ask, range(120)))
    assert answers == [{"user": [n], "item": [[0, 0, 3 + n % 3]], "item_length": [1]} for n in range(120)]


def test_it_imports_no_beam_and_unpickles_nothing(written):
    code = f"""
import sys, beam_tensor as bt
request = [{event(1, "a", 1)}]
bt.load_transform({str(written)!r})(request)  # Numba's own cache of kernels is made of pickles
found = []
sys.addaudithook(lambda event, arguments: event == "pickle.find_class" and found.append(arguments))
assert bt.load_transform({str(written)!r})(request)["item"].tolist() == [[0, 0, 3]]
assert not found and "apache_beam" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    "step",
    [
        {"filter": {"where": "price > 100"}},
        {"dedup": {"by": "item"}},
        {"shuffle": {"seed": 1}},
        {"number": {"by": "price"}},
        {"permute": {"by": "user"}},
        {"mix": {"by": "item", "weights": {"a": 1}}},
        {"split": {"by": "user", "fractions": {"train": 0.5, "test": 0.5}}},
        {"batch": {"size": 2, "remainder": "drop"}},
        {"k_core": {"min_counts": {"user": 5}}},
        {"near_dedup": {"column": "item"}},
        {"decontaminate": {"column": "item", "against": "/nowhere"}},
        {"join": {"other": "/nowhere", "on": "item", "how": "anti"}},
    ],
    ids=lambda step: next(iter(step)),
)
def test_steps_that_choose_repeat_or_reorder_rows_are_left_out(out, step):
    request = {"user": [9, 8, 9], "item": ["z", "a", "z"], "price": [3.0, 2.0, 1.0]}
    assert as_lists(with_job(out, [step])(request)) == request


def test_columns_of_steps_that_are_left_out_leave_the_lists_of_later_steps(out):
    steps = [
        {"negatives": {"column": "negatives", "of": "tags", "count": 2, "ids": [3, 9]}},
        {"select": {"columns": ["tags", "negatives"]}},
        {"pad": {"columns": "negatives", "length": 2}},
        {"pad": {"columns": "tags"}},
    ]
    assert as_lists(with_job(out, steps)({"tags": [[1], [2, 3]]})) == {"tags": [[1, 0], [2, 3]], "tags_length": [1, 2]}


@pytest.mark.parametrize(
    "step",
    [
        {"slide": {"columns": "tags", "length": 2}},
        {"pack": {"columns": "tags", "length": 4}},
        {"pad": {"columns": "tags", "length": 1, "overflow": "split"}},
        {"bucket": {"column": "tags", "boundaries": [1], "size": 2, "overflow": "split"}},
        {"shift": {"columns": "tags"}},
        {"uniform": {"column": "noise", "seed": 1}},
        {"randperm": {"column": "place", "seed": 1}},
    ],
    ids=lambda step: next(iter(step)),
)
def test_a_step_that_cannot_serve_is_refused_at_load_unless_it_is_in_a_branch(out, step):
    with pytest.raises(bt.TensorError, match=r"cannot serve.*into a branch"):
        with_job(out, [step])
    assert as_lists(with_job(out, [], branches={"train": [step]})({"user": [4]})) == {"user": [4]}


def test_a_row_that_the_job_would_drop_gets_an_answer_or_an_error(out):
    steps = [
        {"vocabulary": {"columns": "item", "unknown": "drop"}},
        {"pad": {"columns": "tags", "length": 1, "overflow": "drop"}},
    ]
    transform = with_job(out, steps)
    assert transform({"item": ["new", "a"], "tags": [[1], [2]]})["item"].tolist() == [UNKNOWN, 3]
    with pytest.raises(bt.TensorError, match="row 1 of the request"):
        transform({"item": ["a", "a"], "tags": [[1], [2, 3]]})


@pytest.mark.parametrize(
    ("steps", "histories"),
    [
        ([{"dedup": {"by": ["user", "item"]}}, VOCABULARY, GROUP], [[2], [4, 3]]),
        ([{"vocabulary": {"columns": "item", "unknown": "drop"}}, GROUP], [[], [4, 3, 4]]),
        ([VOCABULARY, {"group": GROUP["group"] | {"gap": "3d"}}], [[2], [3, 4]]),
        ([VOCABULARY, GROUP, {"filter": {"where": "len(item) > 1"}}], [[2], [4, 3, 4]]),
    ],
    ids=["dedup", "unknown", "last session", "filter after"],
)
def test_what_shapes_a_history_is_kept(out, steps, histories):
    answer = with_job(out, steps)([event(9, "new", 1), event(5, "b", 1), event(5, "a", 8), event(5, "b", 9)])
    assert as_lists(answer) == {"user": [9, 5], "item": histories}


def test_a_key_that_a_step_makes_after_a_filter_gets_its_answer(out):
    steps = [{"filter": {"where": "item <> 'bot'"}}, {"compute": {"columns": {"user": "user * 10"}}}, GROUP]
    answer = with_job(out, steps)([event(2, "bot", 1), event(1, "a", 1)])
    assert as_lists(answer) == {"user": [20, 10], "item": [[], ["a"]]}


def test_a_filter_still_guards_the_steps_after_it(out):
    steps = [{"filter": {"where": "item <> 'bot'"}}, {"compute": {"columns": {"item": "item::INT"}}}, GROUP]
    assert as_lists(with_job(out, steps)([event(2, "bot", 1), event(1, "5", 1)]))["item"] == [[], [5]]


def test_groups_of_groups_are_in_order_of_first_appearance(out):
    steps = [{"group": {"by": ["user", "item"], "columns": ["price"]}}, {"group": {"by": "user", "order_by": "item"}}]
    users = [5, 3, 9, 1, 3, 7]
    answer = with_job(out, steps)({"user": users, "item": list("baaaba"), "price": [1.0] * 6})
    assert as_lists(answer)["user"] == [5, 3, 9, 1, 7]
    assert as_lists(answer)["item"] == [["b"], ["a", "b"], ["a"], ["a"], ["a"]]


def test_nulls_are_an_error_or_masked_as_for_the_loader(out):
    with pytest.raises(bt.TensorError, match="'price' has nulls"):
        with_job(out, [])({"price": [None, 1.0]})
    assert bt.load_transform(out, nulls="mask")({"price": [None, 1.0]})["price"].tolist() == [None, 1.0]


def test_a_path_in_the_job_is_not_followed(out):
    transform = with_job(out, [{"vocabulary": {"columns": "item", "load": "/nowhere/item.parquet"}}])
    assert transform({"item": ["c"]})["item"].tolist() == [5]


def test_a_manifest_cannot_name_a_file_outside_the_folder(out):
    shutil.move(out / "_fitted", out.parent / "_fitted")
    rewrite_manifest(out, lambda manifest: manifest["fitted"][0].update(name="../../_fitted/item.parquet"))
    with pytest.raises(bt.TensorError, match="which is not in"):
        bt.load_transform(out)


def test_a_branch_names_the_folder_to_give(written):
    with pytest.raises(bt.TensorError, match="give the folder that holds them all"):
        bt.load_transform(written / "train")


def test_a_damaged_table_is_refused(out):
    (out / "_fitted/item.parquet").write_bytes(b"PAR1")
    with pytest.raises(bt.TensorError, match="missing or damaged"):
        bt.load_transform(out)


def test_an_output_without_a_job_says_why_it_cannot_serve(out):
    rewrite_manifest(out, lambda manifest: manifest.pop("job"))
    with pytest.raises(bt.TensorError, match="its manifest has no job"):
        bt.load_transform(out)


def test_an_output_without_the_schema_of_its_input_takes_that_of_the_request(out):
    rewrite_manifest(out, lambda manifest: [manifest.pop(key) for key in ("input_schema", "fitted")])
    answer = bt.load_transform(out)([event(4, "bot", 1), event(1, "c", 2), event(1, "a", 1)])
    assert as_lists(answer)["item"] == [[0, 0, 0], [0, 3, 5]]


def test_the_manifest_has_the_steps_of_serve(written):
    job = json.loads((written / "train/_manifest.json").read_text())["job"]
    assert job["serve"][0]["pad"]["length"] == 3


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"serve": [{"pad": {"columns": "tagz", "length": 2}}]}, "Did you mean 'tags'"),
        ({"serve": [{"slide": {"columns": "tags", "length": 2}}]}, "Take it out of `serve`"),
        ({"serve": [VOCABULARY]}, "fits nothing for 'item'"),
        ({"serve": [{"vocabulary": {"columns": "item", "load": "a.parquet"}}]}, "Leave out `load`"),
        ({"steps": [{"pack": {"columns": "tags", "length": 4}}], "serve": ["number"]}, "into a branch"),
    ],
)
def test_a_mistake_in_serve_stops_the_job_before_it_runs(tmp_path, keys, message):
    write_input(tmp_path / "in", {name: EVENTS[name] for name in ("item", "tags")[("steps" in keys) :]})
    with pytest.raises(bt.TensorError, match=message):
        bt.run({"input": tmp_path / "in", "output": tmp_path / "out", **keys})
    assert not (tmp_path / "out").exists()


def test_the_example_server_answers_over_loopback(written):
    command = [sys.executable, ROOT / "pipelines/serve.py", written, "--port=0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            port = int(server.stdout.readline().rpartition(":")[2])

            def post(body):
                with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
                    connection.request("POST", "/", body)
                    response = connection.getresponse()
                    return response.status, json.load(response)

            assert post("[{")[0] == 400
            status, refusal = post(json.dumps([{"user": 1}]))
            assert (status, refusal["error"][:24]) == (400, "The request lacks 'item'")
            assert post(json.dumps([event(8, "b", 1)])) == (200, {"user": [8], "item": [[0, 0, 4]], "item_length": [1]})
        finally:
            server.kill()


@pytest.mark.parametrize("how", ["left", "inner"])
def test_a_join_reads_its_other_table_once_and_answers_each_row(out, tmp_path, how):
    write_input(tmp_path / "other", {"item": ["a", "b"], "shop": ["x", "y"]})
    transform = with_job(out, [{"join": {"other": str(tmp_path / "other"), "on": "item", "how": how}}])
    shutil.rmtree(tmp_path / "other")
    assert as_lists(transform({"item": ["b", "new", "a"]})) == {"item": ["b", "new", "a"], "shop": ["y", None, "x"]}


def test_an_inner_join_shapes_a_history(out, tmp_path):
    write_input(tmp_path / "other", {"item": ["a"]})
    steps = [{"join": {"other": str(tmp_path / "other"), "on": "item", "how": "semi"}}, GROUP]
    answer = with_job(out, steps)([event(2, "b", 1), event(1, "a", 1), event(1, "b", 2)])
    assert as_lists(answer) == {"user": [2, 1], "item": [[], ["a"]]}


def test_text_that_stands_for_numbers_does_not_order_a_history(out):
    with pytest.raises(bt.TensorError, match="types"):
        with_job(out, [{"group": {"by": "user", "order_by": "item"}}])({"user": [1, 1], "item": ["10", "9"]})


def test_steps_for_tables_serve_what_their_job_wrote_and_take_fitted_values(tmp_path):
    write_input(tmp_path / "in", EVENTS | {"shop": list("xxyyzz")})
    steps = [
        {"text_stats": {"column": "item"}},
        {"hash": {"columns": ["item", "user"], "buckets": 50, "into": "cross"}},
        {"vocabulary": {"columns": ["item", "shop"], "shared": False}},
        {"compute": {"columns": {"cost": "price * 2", "band": "price"}}},
        {"bucketize": {"column": "band", "quantiles": 3}},
        {"normalize": {"column": ["price", "cost"]}},
    ]
    job = {"input": tmp_path / "in", "steps": steps, "output": tmp_path / "out"}
    bt.run(job)
    transform, rows = bt.load_transform(tmp_path / "out", nulls="mask"), bt.head(tmp_path / "in", 6).to_pylist()

    written = list(map(as_lists, bt.open_dataset(tmp_path / "out", nulls="mask")))
    assert [as_lists(transform([row])) for row in rows] == written
    with_fitted = bt.preview(job, ["--fitted", tmp_path / "out"], rows=2)[-1].table
    assert with_fitted.to_pylist() == bt.head(tmp_path / "out", 2).to_pylist()

"""What a job may replace, and what it leaves alone."""

import itertools
import json
import shutil
import warnings
import zipfile
from contextlib import suppress
from pathlib import Path

import pytest

import beam_tensor as bt
from beam_tensor.errors import TensorError
from beam_tensor.storage.outputs.destination import check_destination
from beam_tensor.storage.outputs.folders import check_root, open_manifest
from beam_tensor.storage.outputs.manifest import read_manifest
from beam_tensor.storage.outputs.verify import verify
from tests.storage.outputs.commits import Folders, Killed, Objects, Staged, at_operation, finished, kill, names

STORE = Folders()
SPLITS = {"train": [1, 2], "test": [3]}


def check(job, inputs=()):
    check_destination(lambda _: STORE, job.destination, inputs)
    return job


def faults(root):
    return [(fault.kind, fault.name) for verdict in verify(STORE, str(root)) for fault in verdict.faults]


@pytest.fixture
def released(tmp_path):
    """Written by release 0.1.0: the numbers below 30 in the column `id`, split into train, valid and test."""
    zipfile.ZipFile(Path(__file__).with_name("splits-0.1.0.zip")).extractall(tmp_path)
    return tmp_path / "out"


def test_overwriting_removes_our_stale_shards_and_nothing_else(tmp_path):
    Staged(STORE, tmp_path, {"": [1, 2, 3]}, format="parquet").commit()
    theirs = ["notes.txt", "part-0.parquet", "_SUCCESS"]
    for name in theirs:
        (tmp_path / name).write_text("theirs")
    Staged(STORE, tmp_path / "nested", {"": [9]}).commit()

    Staged(STORE, tmp_path, {"": [4]}, overwrite=True).commit()

    ours = ["_manifest.json", "part-00000000.arrow"]
    assert names(STORE, tmp_path) == sorted([*theirs, *ours, *(f"nested/{name}" for name in ours)])


def test_a_rerun_removes_the_splits_that_the_record_lists_but_not_a_note_in_one(tmp_path):
    Staged(STORE, tmp_path, {**SPLITS, "valid/a": [4], "noted": [5]}, fitted=["x"]).commit()
    (tmp_path / "noted/notes.txt").touch()

    with warnings.catch_warnings(action="error"):
        check(Staged(STORE, tmp_path, SPLITS, overwrite=True)).commit()

    assert sorted(path.name for path in tmp_path.iterdir()) == ["_outputs.json", "noted", "test", "train"]
    assert (names(STORE, tmp_path / "noted"), faults(tmp_path)) == (["notes.txt"], [])


@pytest.mark.parametrize(("first", "second"), [({"": [1]}, SPLITS), (SPLITS, {"": [1]}), (SPLITS, {"other": [1]})])
def test_a_root_has_one_owner(tmp_path, first, second):
    old = Staged(STORE, tmp_path, first).commit()
    for attempt in (check, Staged.commit):
        with pytest.raises(TensorError, match="already holds a finished output"):
            attempt(Staged(STORE, tmp_path, second))
    assert finished(STORE, tmp_path) == old.values
    new = Staged(STORE, tmp_path, second, overwrite=True).commit()
    assert finished(STORE, tmp_path) == new.values


def test_splits_that_were_deleted_by_hand_can_be_written_again(tmp_path):
    Staged(STORE, tmp_path, SPLITS).commit()
    for name in SPLITS:
        shutil.rmtree(tmp_path / name)
    check(Staged(STORE, tmp_path, SPLITS)).commit()
    assert faults(tmp_path) == []


def test_splits_of_the_last_release_are_finished_and_readable(released):
    assert faults(released) == []
    ids = [batch["id"][0] for name in ("train", "valid", "test") for batch in bt.open_dataset(released / name)]
    assert sorted(ids) == list(range(30))
    check_root(STORE, str(released))
    with pytest.raises(TensorError, match="already holds a finished output"):
        check(Staged(STORE, released, SPLITS))


def test_a_split_that_no_record_lists_stops_the_job_until_it_is_deleted(released):
    with pytest.raises(TensorError, match="also holds valid/, which this job neither writes nor removes"):
        check(Staged(STORE, released, SPLITS, overwrite=True))
    shutil.rmtree(released / "valid")
    check(Staged(STORE, released, SPLITS, overwrite=True)).commit()
    assert faults(released) == []


def test_verify_holds_a_root_to_its_record(tmp_path):
    Staged(STORE, tmp_path, {**SPLITS, "valid": [4]}, fitted=["a", "b/c"]).commit()
    shutil.rmtree(tmp_path / "valid")
    Staged(STORE, tmp_path / "test", {"": [1]}, overwrite=True).commit()
    Staged(STORE, tmp_path / "_aside", {"": [1]}).commit()
    (tmp_path / "_fitted/a.parquet").unlink()
    (tmp_path / "_fitted/b%2Fc.parquet").write_text("FIT")
    (tmp_path / "loose.parquet").touch()

    assert faults(tmp_path) == [
        ("stray", "test"),
        ("missing", "valid"),
        ("missing", "_fitted/a.parquet"),
        ("damaged", "_fitted/b%2Fc.parquet"),
        ("extra", "loose.parquet"),
    ]
    with pytest.raises(TensorError, match="test was not written with the rest"):
        check_root(STORE, str(tmp_path))


def test_opening_a_root_says_what_it_holds_or_that_it_is_unfinished(tmp_path):
    record = Path(Staged(STORE, tmp_path, SPLITS).commit().destination.root, "_outputs.json")
    with pytest.raises(TensorError, match="holds outputs: test, train"):
        open_manifest(STORE, str(tmp_path))
    record.write_text(record.read_text().replace("true", "false"))
    with pytest.raises(TensorError, match="is unfinished"):
        open_manifest(STORE, str(tmp_path))
    assert faults(tmp_path) == [("unfinished", "_outputs.json")]


def test_a_damaged_record_is_replaced_only_with_overwrite(tmp_path):
    (tmp_path / "_outputs.json").write_text("{")
    assert faults(tmp_path) == [("unreadable", "_outputs.json")]
    with pytest.raises(TensorError, match=r"damaged.*overwrite"):
        check(Staged(STORE, tmp_path, SPLITS))
    check(Staged(STORE, tmp_path, SPLITS, overwrite=True)).commit()
    assert faults(tmp_path) == []


@pytest.mark.parametrize("folder", ["../other", "{}/other", "{}/out-dropped/../other"])
def test_a_record_cannot_have_a_folder_outside_the_job_cleared(tmp_path, folder):
    other = Staged(STORE, tmp_path / "other", {"": [7]}).commit()
    record = Path(Staged(STORE, tmp_path / "out", SPLITS, {"a": [4]}).commit().destination.root, "_outputs.json")
    record.write_text(record.read_text().replace('"test"', json.dumps(folder.format(tmp_path))))
    Staged(STORE, tmp_path / "out", SPLITS, {"a": [4]}, overwrite=True).commit()
    assert finished(STORE, tmp_path / "other") == other.values


def test_two_jobs_can_share_a_folder_of_dead_letters(tmp_path):
    jobs = [Staged(STORE, tmp_path / name, {"": [1]}, {name: [2]}, letters=tmp_path / "dropped") for name in "ab"]
    assert [check(job).commit() for job in jobs]
    assert finished(STORE, tmp_path) == jobs[0].values | jobs[1].values


def test_dead_letters_inside_the_output_are_refused_unless_hidden(tmp_path):
    with pytest.raises(TensorError, match="take them for data"):
        check(Staged(STORE, tmp_path / "a", {"": [1]}, {"1-pad": [2]}, letters=tmp_path / "a/dropped"))
    with warnings.catch_warnings(action="error"):
        check(Staged(STORE, tmp_path / "b", {"": [1]}, {"1-pad": [2]}, letters=tmp_path / "b/_dropped")).commit()
    assert faults(tmp_path / "b") == []


def test_a_split_that_the_job_reads_is_not_removed(tmp_path):
    Staged(STORE, tmp_path, SPLITS).commit()
    with pytest.raises(TensorError, match="overlaps the input"):
        check(Staged(STORE, tmp_path, {"other": [1]}, overwrite=True), [f"{tmp_path}/train"])


@pytest.mark.parametrize("name", ["../part-00000000.parquet", "/etc/passwd", "part-00000000.parquet/../../x"])
def test_a_manifest_cannot_name_a_file_outside_its_folder(tmp_path, name):
    content = json.loads(Staged(STORE, tmp_path, {"": [1]}).plan.manifests[str(tmp_path)])
    content["shards"][0]["name"] = name
    (tmp_path / "_manifest.json").write_text(json.dumps(content))
    with pytest.raises(TensorError, match=r"damaged \(shards.0.name"):
        read_manifest(STORE, str(tmp_path))


@pytest.mark.parametrize(
    ("input", "output", "overlaps"),
    [
        ("data", "data", True),
        ("data", "data/out", True),
        ("out/in", "out", True),
        ("data/a.parquet", "data", True),
        ("data/*.parquet", "data", True),
        ("data/**/*.parquet", "data/out", True),
        ("*/part-*", "out", True),
        ("link", "data/out", True),
        ("data/*.parquet", "data/out", False),
        ("data", "data/_out", False),
        ("data", "data2", False),
    ],
)
def test_an_output_that_overlaps_the_input_is_refused(tmp_path, input, output, overlaps):
    (tmp_path / "link").symlink_to(tmp_path / "data")
    try:
        check(Staged(STORE, tmp_path / output, {"": []}, overwrite=True), [f"{tmp_path}/{input}"])
        refusal = ""
    except TensorError as error:
        refusal = str(error)
    assert ("overlaps the input" in refusal) == overlaps


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("name", ["part-00000000.parquet", "part-00000007.arrow", ".huggingface.yaml"])
@pytest.mark.parametrize("splits", [{"": [1]}, SPLITS])
def test_a_file_that_only_has_a_name_like_ours_is_never_replaced(tmp_path, splits, name, overwrite):
    theirs = tmp_path / next(iter(splits)) / name
    theirs.parent.mkdir(exist_ok=True)
    theirs.write_text("theirs")
    with pytest.raises(TensorError, match=f"holds {name}, which no job of beam_tensor recorded"):
        check(Staged(STORE, tmp_path, splits, overwrite=overwrite, format="parquet"))
    theirs.rename(theirs.with_name("_kept"))
    check(Staged(STORE, tmp_path, splits, format="parquet")).commit()
    assert (faults(tmp_path), theirs.with_name("_kept").read_text()) == ([], "theirs")


def test_a_shard_that_the_manifest_does_not_list_is_not_ours(tmp_path):
    Staged(STORE, tmp_path, {"": [1]}).commit()
    (tmp_path / "part-00000001.arrow").write_text("theirs")
    with pytest.raises(TensorError, match=r"holds part-00000001\.arrow, which no job"):
        check(Staged(STORE, tmp_path, {"": [1, 2]}, overwrite=True))


def test_a_shard_that_arrives_while_the_job_runs_is_kept(tmp_path):
    job = check(Staged(STORE, tmp_path, {"": [1]}))
    (tmp_path / "part-00000000.arrow").write_text("theirs")
    with pytest.raises(TensorError, match="no job of beam_tensor recorded"):
        job.commit()
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("part-00000000.arrow", "theirs")]


@pytest.mark.parametrize("before", [None, {"": [1, 2, 3]}, {"train": [1, 2, 3], "valid": [4]}])
@pytest.mark.parametrize("after", [{"": [5, 6]}, SPLITS])
def test_what_killed_jobs_left_is_cleared_and_nothing_else(tmp_path, before, after):
    root = str(tmp_path)
    for number in itertools.count():
        store = Objects()
        if before:
            Staged(store, root, before, format="parquet").commit()
        for _ in range(2):  # the second is killed while it clears up after the first
            with suppress(Killed):
                Staged(store, root, after, overwrite=True).commit(store.hooked(hook := at_operation(number, kill)))
        if len(hook.seen) <= number:
            break
        rerun = Staged(store, root, {"other": [7]}, overwrite=True)
        theirs = f"{root}/{next(iter(after))}".rstrip("/") + "/part-00000009.arrow"
        store.objects[theirs] = b"theirs"
        with pytest.raises(TensorError, match=r"no job of beam_tensor recorded|also holds"):
            check_destination(lambda _, store=store: store, rerun.destination, [])
        del store.objects[theirs]

        check_destination(lambda _, store=store: store, rerun.destination, [])
        rerun.commit()

        assert names(store, root) == ["_outputs.json", "other/_manifest.json", "other/part-00000000.arrow"]
    assert number > 15


def test_an_output_that_was_deleted_with_a_shell_pattern_can_be_written_again(tmp_path):
    Staged(STORE, tmp_path, {"": [1]}, format="parquet").commit()
    for path in tmp_path.glob("[!.]*"):
        path.unlink()
    check(Staged(STORE, tmp_path, {"": [2]})).commit()
    assert names(STORE, tmp_path) == ["_manifest.json", "part-00000000.arrow"]


def test_overwrite_replaces_an_output_whose_manifest_is_damaged(tmp_path):
    Staged(STORE, tmp_path, {"": [1, 2]}).commit()
    (tmp_path / "_manifest.json").write_text("{")
    job = check(Staged(STORE, tmp_path, {"": [3]}, overwrite=True)).commit()
    assert finished(STORE, tmp_path) == job.values


@pytest.mark.parametrize(
    ("name", "shown"),
    [("a.parquet", "a.parquet"), ("train/b.jsonl", "train/b.jsonl"), ("old/day=1/part-0", "old/day=1/")],
)
def test_other_data_inside_the_output_stops_the_job_but_notes_and_hidden_files_do_not(tmp_path, name, shown):
    for file in (tmp_path / name, tmp_path / "README.md", tmp_path / "_aside/a.parquet"):
        file.parent.mkdir(exist_ok=True, parents=True)
        file.touch()
    with pytest.raises(TensorError, match=f"also holds {shown}, which"):
        check(Staged(STORE, tmp_path, SPLITS, overwrite=True))
    (tmp_path / name).unlink()
    check(Staged(STORE, tmp_path, SPLITS)).commit()
    assert faults(tmp_path) == []


@pytest.mark.parametrize("splits", [{"": [1]}, SPLITS])
def test_nothing_visible_is_written_inside_another_output(tmp_path, splits):
    Staged(STORE, tmp_path / "out", splits).commit()
    for root, letters in (("out/a/b", "dropped"), ("other", "out/dropped")):
        with pytest.raises(TensorError, match="lies inside the output"):
            check(Staged(STORE, tmp_path / root, {"": [1]}, {"1-pad": [2]}, letters=tmp_path / letters))
    check(Staged(STORE, tmp_path / "out/_aside", {"": [1]})).commit()


def test_megatrons_index_of_earlier_shards_stops_the_job(tmp_path):
    Staged(STORE, tmp_path, {"": [1]}).commit()
    (cache := tmp_path / "part-00000000/cache/GPTDataset_indices").mkdir(parents=True)
    (cache / "0a-GPTDataset-train-sample_index.npy").touch()
    assert faults(tmp_path) == []
    with pytest.raises(TensorError, match="Megatron's index of an earlier shard"):
        check(Staged(STORE, tmp_path, {"": [2]}, overwrite=True))
    shutil.rmtree(cache.parent)
    check(Staged(STORE, tmp_path, {"": [2]}, overwrite=True))

import itertools
from collections import Counter
from pathlib import Path

import apache_beam as beam
import numpy as np
import pytest

import beam_tensor as bt
from beam_tensor.engine import redistribute
from beam_tensor.engine.exchange import blocks, deliver
from beam_tensor.engine.exchange.spool import new_spool
from tests.support import SMALL_CHUNKS, collect, pipeline, ragged_table, read_rows, run_job, shuffled, write_input


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return write_input(tmp_path_factory.mktemp("in"), ragged_table(400), row_group_size=50)


def lose(block):
    return []


def double(block):
    return [block, block]


def damage(block):
    if b"beam-tensor-spill" not in block:
        return [block[:-9] + bytes([block[-9] ^ 1]) + block[-8:]]
    path = Path(block[block.index(b"/", 32) :].decode())
    path.write_bytes(path.read_bytes()[:-1] + b"\xa5")
    return [block]


def break_a_piece(monkeypatch, fault, victim):
    """Put a fault on the nth piece that holds rows."""
    dispatch, seen = deliver._dispatch, itertools.count()

    def faulty(*arguments):
        for key, block in dispatch(*arguments):
            yield from (
                (key, result)
                for result in (
                    fault(block) if blocks.read_block(block)[0].num_rows and next(seen) == victim else [block]
                )
            )

    monkeypatch.setattr(deliver, "_dispatch", faulty)


@pytest.mark.parametrize("transport", ["spill", "shuffle"])
@pytest.mark.parametrize(
    ("fault", "victim", "message"),
    [(lose, 0, "never arrived"), (lose, 11, "never arrived"), (double, 11, "arrived twice"), (damage, 11, "damaged")],
)
def test_a_faulty_piece_fails_the_job(source, tmp_path, monkeypatch, transport, fault, victim, message):
    break_a_piece(monkeypatch, fault, victim)
    with pytest.raises(bt.TensorError, match=message):
        run_job(source, [bt.Shuffle(seed=1)], tmp_path, SMALL_CHUNKS, f"--tensor_exchange={transport}")
    assert not (tmp_path / "_manifest.json").exists()


@pytest.mark.parametrize("fault", [lose, double])
@pytest.mark.parametrize(
    "step",
    [
        bt.Number(by="id"),
        bt.Bucket("x", [4, 12], size=8, seed=1),
        bt.Pack("x", 16),
        bt.Pack("x", 16, strategy="concat"),
    ],
    ids=["number", "bucket", "best fit", "concat"],
)
def test_every_other_step_that_moves_rows_notices_too(source, monkeypatch, step, fault):
    break_a_piece(monkeypatch, fault, 1)
    with pytest.raises(bt.TensorError, match=r"lost|doubled"):
        collect(lambda p: p | bt.ReadSequences(source) | step, SMALL_CHUNKS)


@pytest.mark.parametrize("fault", [lose, double])
def test_a_faulty_held_chunk_fails_the_job(source, tmp_path, monkeypatch, fault):
    def faulty(group):
        return take_back((group[0], [e for entry in group[1] for e in (fault(entry) if entry[0] else [entry])]))

    take_back = redistribute.take_back
    monkeypatch.setattr(redistribute, "take_back", faulty)
    with pytest.raises(bt.TensorError, match="lost or doubled"):
        run_job(source, [bt.Pad("x", 5, overflow="drop")], tmp_path, SMALL_CHUNKS)


@pytest.mark.parametrize(
    ("stage", "message"), [(lambda chunk: [], "never arrived"), (lambda chunk: [chunk] * 2, "arrived twice")]
)
def test_a_chunk_lost_or_doubled_by_the_users_step_leaves_no_manifest(source, tmp_path, stage, message):
    own = beam.FlatMap(lambda chunk: stage(chunk) if chunk.start + len(chunk) == 400 else [chunk])
    with pytest.raises(bt.TensorError, match=message):
        run_job(source, [own.with_output_types(bt.Chunk)], tmp_path, SMALL_CHUNKS)
    assert not (tmp_path / "_manifest.json").exists()


@pytest.mark.parametrize("within", [None, 3000])
@pytest.mark.parametrize("fanout", [3, 8])
def test_fanout_and_the_rows_under_one_key_stay_bounded(tmp_path, monkeypatch, fanout, within):
    source = write_input(tmp_path / "in", {"id": np.arange(12_500)}, row_group_size=250)
    dispatch, fanouts, rows = deliver._dispatch, [], Counter()

    def watched(shipment, rounds, round, spool):
        pieces = list(dispatch(shipment, rounds, round, spool))
        fanouts.append(len(pieces))
        for key, block in pieces:
            rows[round, key] += blocks.read_block(block)[0].num_rows
        return pieces

    monkeypatch.setattr(deliver, "_dispatch", watched)
    run_job(
        source,
        [bt.Shuffle(seed=5, within=within)],
        tmp_path / "out",
        "--tensor_chunk_bytes=10000",
        f"--tensor_max_fanout={fanout}",
    )

    ids = [row["id"] for row in read_rows(tmp_path / "out")]
    assert ids == shuffled(range(12_500), 5) if within is None else sorted(ids) == list(range(12_500))
    assert max(round for round, _ in rows) == {3: 4, 8: 2}[fanout]  # 50 chunks
    assert max(fanouts) <= fanout
    assert max(rows.values()) <= 3 * 250


def test_two_data_sets_flattened_together_are_refused(source):
    def build(p):
        rows = p | bt.ReadSequences(source)
        return (rows | bt.Shuffle(seed=1), rows | bt.Shuffle(seed=2)) | beam.Flatten() | bt.Shuffle(seed=3)

    with pytest.raises(bt.TensorError, match="Join them with Concat"):
        collect(build)


@pytest.mark.parametrize(
    ("flags", "spills"),
    [
        ([], True),
        (["--tensor_exchange=shuffle"], False),
        (["--runner=PrismRunner"], True),
        (["--runner=FlinkRunner"], False),
    ],
)
def test_only_local_runners_spill_unasked(tmp_path, flags, spills):
    folder = new_spool(pipeline(f"--tensor_spill_dir={tmp_path}", *flags)).folder
    assert [str(path) for path in tmp_path.iterdir()] == [folder] * spills
    assert (folder is not None) == spills


@pytest.mark.parametrize(("exchange", "spills"), [("auto", True), ("spill", True), ("shuffle", False)])
def test_a_cluster_spills_to_a_url(exchange, spills):
    flags = ["--runner=FlinkRunner", "--tensor_spill_dir=s3://bucket/spill/", f"--tensor_exchange={exchange}"]
    folder = new_spool(pipeline(*flags)).folder
    assert (folder and folder.rpartition("/")[0]) == ("s3://bucket/spill" if spills else None)


def test_flink_1_is_not_allowed_to_spill():
    with pytest.raises(bt.TensorError, match="or use Flink 2"):
        new_spool(pipeline("--runner=FlinkRunner", "--flink_version=1.20", "--tensor_spill_dir=s3://bucket/spill/"))


def test_a_running_jobs_spill_folder_is_left_alone(tmp_path):
    (tmp_path / "beam-tensor-spill-abandoned").mkdir()
    (tmp_path / "unrelated").mkdir()
    folders = {new_spool(pipeline(f"--tensor_spill_dir={tmp_path}")).folder for _ in range(2)}
    assert set(map(str, tmp_path.iterdir())) == {*folders, str(tmp_path / "unrelated")}

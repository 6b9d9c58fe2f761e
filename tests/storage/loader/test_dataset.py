import json
import multiprocessing
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pyarrow as pa
import pytest

import beam_tensor as bt
from beam_tensor.steps.batch import BatchStep
from beam_tensor.storage.loader import shards
from tests.storage.loader.made import write_steps
from tests.storage.written import FORMATS, write_output

TABLE = pa.table({"id": np.arange(43), "x": pa.FixedSizeListArray.from_arrays(np.arange(43 * 3, dtype=np.int32), 3)})
BATCHES = [list(range(begin, min(begin + 4, 43))) for begin in range(0, 43, 4)]


def ids(data):
    return [batch["id"].tolist() for batch in data]


@pytest.fixture(params=FORMATS)
def out(request, tmp_path):
    return write_output(tmp_path / "out", TABLE, request.param, shard_rows=12, batch=4)


@pytest.fixture
def arrow(tmp_path):
    return write_output(tmp_path / "out", TABLE, "arrow", shard_rows=12, batch=4)


def test_batches_come_back_as_they_were_written(out):
    data = bt.open_dataset(out)
    assert (len(data), ids(data)) == (11, BATCHES)
    assert data[-1]["x"].tolist() == [[120, 121, 122], [123, 124, 125], [126, 127, 128]]
    assert data[np.int64(3)]["x"].dtype == np.int32
    assert ids(data[2:9:3]) == BATCHES[2:9:3]
    assert list(bt.open_dataset(out, columns="x")[0]) == ["x"]
    assert data.manifest["report"]["rows_out"] == 43
    for index in (11, -12):
        with pytest.raises(IndexError):
            data[index]


@pytest.mark.parametrize("format", ["arrow", "safetensors"])
def test_a_batch_is_a_view_of_the_file(format, tmp_path):
    out = write_output(tmp_path, TABLE, format, batch=4)
    x = bt.open_dataset(out)[1]["x"]
    with next(out.glob("part-*")).open("r+b") as file:
        file.seek(file.read().index(np.int32([12, 13, 14]).tobytes()))
        file.write(np.int32(-1).tobytes())
    assert x[0].tolist() == [-1, 13, 14]
    assert not x.flags.writeable


@pytest.mark.parametrize("world_size", [1, 2, 3, 11])
@pytest.mark.parametrize("epoch", [None, 0, 5])
def test_ranks_share_out_one_order_equally(arrow, world_size, epoch):
    order = ids(bt.open_dataset(arrow, epoch=epoch))
    assert sorted(order) == BATCHES
    for rank in range(world_size):
        expected = order[rank::world_size][: 11 // world_size]
        for start in range(len(expected) + 1):
            data = bt.open_dataset(arrow, rank=rank, world_size=world_size, epoch=epoch, start=start)
            assert (len(data), ids(data)) == (len(expected) - start, expected[start:])


@pytest.mark.parametrize("epoch", [None, 3])
def test_a_run_resumes_on_another_number_of_ranks(epoch, tmp_path):
    out = write_output(tmp_path, pa.table({"id": range(12)}), batch=1)
    before = [ids(bt.open_dataset(out, rank=rank, world_size=2, epoch=epoch)[:2]) for rank in range(2)]
    after = [ids(bt.open_dataset(out, rank=rank, world_size=4, epoch=epoch, consumed=4)) for rank in range(4)]
    steps = [*zip(*before, strict=True), *zip(*after, strict=True)]
    assert [batch for step in steps for batch in step] == ids(bt.open_dataset(out, epoch=epoch))
    assert list(bt.open_dataset(out, consumed=12)) == []


def test_more_ranks_than_batches_are_refused_unless_the_remainder_is_kept(tmp_path):
    out = write_output(tmp_path, pa.table({"id": range(10)}), batch=4)
    kept = [ids(bt.open_dataset(out, rank=rank, world_size=4, remainder="keep")) for rank in range(4)]
    assert kept == [[[0, 1, 2, 3]], [[4, 5, 6, 7]], [[8, 9]], []]
    with pytest.raises(bt.TensorError, match=r'fewer batches \(3\) than ranks \(4\).*"keep"'):
        bt.open_dataset(out, world_size=4)


@pytest.mark.filterwarnings("error")
def test_a_run_that_resumes_at_the_end_of_an_epoch_has_no_steps_left(arrow):
    assert list(bt.open_dataset(arrow, world_size=2, consumed=10)) == []


def test_the_row_mask_comes_with_any_columns(tmp_path):
    out = write_steps(tmp_path, TABLE[:3], BatchStep(2, remainder="pad"))
    for columns in (["id"], ["id", "row_mask"]):
        batch = bt.open_dataset(out, columns=columns)[1]
        assert [(name, array.tolist()) for name, array in batch.items()] == [("id", [2, 0]), ("row_mask", [1, 0])]


def test_each_epoch_and_seed_keeps_an_order_of_its_own(arrow):
    def order(**arguments):
        return tuple(batch[0] // 4 for batch in ids(bt.open_dataset(arrow, **arguments)))

    assert len({order(epoch=epoch, seed=seed) for epoch in range(4) for seed in range(4)} | {order()}) == 17
    assert order(epoch=0) == (6, 3, 8, 1, 4, 5, 9, 2, 7, 10, 0)
    assert order(epoch=3, seed=7) == (2, 1, 4, 8, 10, 9, 3, 5, 7, 6, 0)


def test_a_pickle_holds_no_data(out):
    data = bt.open_dataset(out, epoch=1, rank=1, world_size=2, start=1)
    before = len(pickle.dumps(data))
    assert ids(pickle.loads(pickle.dumps(data))) == ids(data)
    assert len(pickle.dumps(data)) == before


@pytest.mark.filterwarnings("ignore:.*fork")
def test_threads_and_forks_read_the_same(out):
    data = bt.open_dataset(out, epoch=0)
    expected = ids(data)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(ids, [data] * 8)) == [expected] * 8
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=lambda: sender.send(ids(data)), daemon=True)
    child.start()
    assert receiver.poll(60)
    assert receiver.recv() == expected
    child.join()


def test_files_and_maps_do_not_pile_up(out, monkeypatch):
    monkeypatch.setattr(shards, "_CHEAP_BLOCKS", 2)
    data, process = bt.open_dataset(out, epoch=0), psutil.Process()
    assert sorted(ids(data)) == BATCHES
    assert [file for file in process.open_files() if file.path.startswith(str(out))] == []
    assert sum(map.path.startswith(str(out)) for map in process.memory_maps()) <= 2


@pytest.mark.parametrize("format", FORMATS)
def test_rows_that_were_not_batched_are_cut_at_any_size(format, tmp_path):
    out = write_output(tmp_path, TABLE, format, shard_rows=3)
    assert ids(bt.open_dataset(out)) == [[row] for row in range(43)]
    assert ids(bt.open_dataset(out, batch_size=4)) == BATCHES
    assert bt.open_dataset(out, batch_size=100)[0]["x"].tolist() == TABLE["x"].to_pylist()


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("batch", [None, 4])
def test_an_empty_output_has_no_batches(format, batch, tmp_path):
    assert list(bt.open_dataset(write_output(tmp_path, TABLE.slice(0, 0), format, batch=batch), epoch=1)) == []


def test_a_url_is_read_through_pyarrow(out):
    moved = out.rename(out.with_name("a b%20c"))
    assert ids(bt.open_dataset(f"local://{moved}")) == BATCHES
    with pytest.raises(bt.TensorError, match="holds outputs: a b%20c"):
        bt.open_dataset(f"local://{moved.parent}")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"rank": 2, "world_size": 2}, "below world_size 2"),
        ({"world_size": 0}, "world_size must be"),
        ({"epoch": -1}, "epoch must be"),
        ({"epoch": 0.0}, "epoch must be"),
        ({"start": 6, "world_size": 2}, "has 5 steps"),
        ({"consumed": 12}, "has 11 batches"),
        ({"consumed": 0, "start": 1}, "only one"),
        ({"remainder": "pad"}, "remainder cannot be"),
        ({"nulls": "masked"}, "Did you mean 'mask'"),
        ({"tensors": "pytorch"}, "Did you mean 'torch'"),
        ({"style": "transformer"}, "Did you mean 'transformers'"),
        ({"tensors": "torch", "style": "transformers", "columns": "id"}, "Tokenize"),
        ({"batch_size": 2}, "already batched"),
        ({"columns": ["idd"]}, "Did you mean 'id'"),
    ],
)
def test_wrong_arguments_are_refused(arrow, arguments, message):
    with pytest.raises(bt.TensorError, match=message):
        bt.open_dataset(arrow, **arguments)


def test_only_a_finished_output_of_a_known_version_opens(arrow):
    manifest = arrow / "_manifest.json"
    with pytest.raises(bt.TensorError, match="holds outputs: out"):
        bt.open_dataset(arrow.parent)
    with pytest.raises(bt.TensorError, match="is a file"):
        bt.open_dataset(manifest)
    with pytest.raises(bt.TensorError, match="no file system"):
        bt.open_dataset("nothing://out")
    manifest.write_text(json.dumps({**json.loads(manifest.read_text()), "format_version": 2}))
    with pytest.raises(bt.TensorError, match="format version 2"):
        bt.open_dataset(arrow)
    manifest.unlink()
    with pytest.raises(bt.TensorError, match="not a finished output"):
        bt.open_dataset(arrow)


def test_a_bad_shard_is_named(out):
    gone, short, zeroed, _ = sorted(out.glob("part-*"))
    gone.unlink()
    short.write_bytes(short.read_bytes()[:-1])
    zeroed.write_bytes(bytes(zeroed.stat().st_size))
    data = bt.open_dataset(out)
    for index, shard in [(0, gone), (3, short), (6, zeroed)]:
        with pytest.raises(bt.TensorError, match=f"{shard.name}.*beam-tensor verify"):
            data[index]


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(
    "wrong", [b"[[5,3]] ", b"[[3,3]] ", b"[[0,3]] ", b"[[-4,3]]", b"[[4,-3]]", b"[[4,3]  ", b"[4,3,10]"]
)
def test_wrong_sizes_of_batches_name_the_shard(format, wrong, tmp_path):
    (shard,) = write_output(tmp_path, TABLE[:30], format, batch=10).glob("part-*")
    shard.write_bytes(shard.read_bytes().replace(b"[[10,3]]", wrong))
    with pytest.raises(bt.TensorError, match=f"{shard.name}: its .*batches"):
        bt.open_dataset(tmp_path)[0]


@pytest.mark.parametrize(("format", "item"), [("arrow", [0]), ("arrow", "a"), ("safetensors", [0])])
def test_damaged_offsets_name_the_shard(format, item, tmp_path):
    (shard,) = write_output(tmp_path, pa.table({"x": [item * 3, item * 4, item * 6]}), format).glob("part-*")
    data = shard.read_bytes()
    for dtype in (np.int32, np.int64):
        data = data.replace(dtype([0, 3, 7, 13]).tobytes(), dtype([0, 9, 7, 13]).tobytes())
    shard.write_bytes(data)
    with pytest.raises(bt.TensorError, match=shard.name):
        bt.open_dataset(tmp_path)[0]


@pytest.mark.parametrize(
    ("shard", "key", "value"),
    [(1, "rows", 11), (1, "batches", 2), (None, "rows", 40), (None, "batches", 10), (None, "batches", None)],
)
def test_a_wrong_count_in_the_manifest_is_refused(arrow, shard, key, value):
    manifest = json.loads((arrow / "_manifest.json").read_text())
    (manifest if shard is None else manifest["shards"][shard])[key] = value
    (arrow / "_manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(bt.TensorError, match="manifest.json is damaged" if shard is None else "part-00000001"):
        bt.open_dataset(arrow)


def test_batches_of_two_outputs_are_never_mixed(arrow):
    data = bt.open_dataset(arrow)
    assert data[0]["id"].tolist() == BATCHES[0]
    write_output(arrow, TABLE.take(np.arange(43)[::-1]), "arrow", shard_rows=12, batch=4)
    with pytest.raises(bt.TensorError, match="was replaced"):
        data[5]


def test_neither_beam_nor_numba_is_imported(tmp_path):
    outputs = [write_output(tmp_path / format, TABLE, format, batch=4) for format in FORMATS]
    code = (
        "import sys, beam_tensor as bt;"
        "print([len(list(bt.open_dataset(out, epoch=0))) for out in sys.argv[1:]], "
        "{'apache_beam', 'numba'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, *outputs], text=True) == "[11, 11, 11] set()\n"

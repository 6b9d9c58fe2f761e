"""A joined shard holds what its pieces did, for other readers and for ours."""

import itertools
import random
from contextlib import ExitStack

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import safetensors.numpy

import beam_tensor as bt
from beam_tensor.chunks.chunk import Chunk, Numbering
from beam_tensor.chunks.tally import count_input
from beam_tensor.errors import TensorError
from beam_tensor.storage.outputs.commit import commit
from beam_tensor.storage.outputs.commit_plan import StagedOutput, plan_commit
from beam_tensor.storage.outputs.destination import Destination
from beam_tensor.storage.outputs.formats import FORMATS
from beam_tensor.storage.outputs.joining import even_cuts, group_shards, join
from beam_tensor.storage.outputs.manifest import read_manifest
from beam_tensor.storage.outputs.staging import Output, stage
from beam_tensor.storage.outputs.verify import verify
from beam_tensor.storage.store import LocalStore
from tests.reading import read
from tests.storage.outputs.commits import Objects
from tests.storage.written import write_output

STORE, ROWS = LocalStore(), range(100)
TABLE = pa.table(
    {
        "x": pa.array([[row] * (row % 4) for row in ROWS], pa.list_(pa.uint16())),
        "flag": [row % 3 == 0 for row in ROWS],
        "grid": pa.array([[[row, 1], [2, 3]] for row in ROWS], pa.list_(pa.list_(pa.float32(), 2), 2)),
        "deep": [[[row] * (row % 2)] * (row % 3) for row in ROWS],
        "pair": pa.array([[[row], []] for row in ROWS], pa.list_(pa.list_(pa.int8()), 2)),
        "record": [{"offsets": row, "items": [0.5] * (row % 2)} for row in ROWS],
    }
)


def table_for(format):
    text = pa.array([None if row % 5 else "é" * row for row in ROWS])
    if format.startswith("tfrecord"):
        return TABLE.select(["x", "flag", "grid"]).append_column("text", text)
    return {"megatron": TABLE.select(["x"]), "safetensors": TABLE}.get(format, TABLE.append_column("text", text))


def blocks_in(store, folder):
    manifest = read_manifest(store, str(folder))
    for shard in manifest.shards:
        with ExitStack() as stack:
            files = [stack.enter_context(store.open(f"{folder}/{file.name}")) for file in shard.files]
            yield from (FORMATS[manifest.format].read_block(files, manifest.decode_schema(), b) for b in shard.blocks)


def test_cuts_give_the_fewest_runs_within_the_limit():
    choose = random.Random(0)
    for _ in range(2000):
        sizes, limit = choose.choices([0, 1, 2, 3, 9], k=choose.randrange(12)), choose.randint(1, 12)
        fewest, room = 0, -1
        for size in sizes:
            fewest, room = (fewest, room - size) if size <= room else (fewest + 1, limit - size)
        runs = [sizes[begin:end] for begin, end in itertools.pairwise(even_cuts(sizes, limit))]
        assert ([size for run in runs for size in run], len(runs)) == (sizes, fewest)
        assert all(len(run) == 1 or (run and sum(run) <= limit) for run in runs)


def test_the_last_shard_is_as_large_as_the_others():
    assert set(np.diff(even_cuts([17] * 2521, 4096))) == {229, 230}


@pytest.mark.parametrize("shard_bytes", [1, 9000, 1 << 30])
@pytest.mark.parametrize("format", FORMATS)
def test_our_readers_find_the_same_rows_and_batches(tmp_path, format, shard_bytes):
    table, batch = table_for(format), None if format == "megatron" or FORMATS[format].is_records else 4
    small = write_output(tmp_path / "small", table, format, 10, batch)
    joined = write_output(tmp_path / "joined", table, format, 10, batch, shard_bytes)
    manifest = read_manifest(STORE, str(joined))

    assert [block.to_pylist() for block in blocks_in(STORE, joined)] == [
        table[at:][:10].to_pylist() for at in ROWS[::10]
    ]
    assert all(shard.bytes <= shard_bytes for shard in manifest.shards if shard.joined)
    assert [verdict.faults for verdict in verify(STORE, str(joined))] == [[]]
    assert bt.head(joined, 25).to_pylist() == table[:25].to_pylist()
    size = {} if batch else {"batch_size": 7}
    ours, theirs = (bt.open_dataset(folder, columns=["x"], **size) for folder in (joined, small))
    order = random.Random(0).sample(range(len(theirs)), len(theirs))
    assert [list(map(list, ours[at]["x"])) for at in order] == [list(map(list, theirs[at]["x"])) for at in order]
    if format in ("parquet", "arrow") or FORMATS[format].is_records:
        assert read(joined).to_pylist() == table.to_pylist()


@pytest.mark.parametrize("format", FORMATS)
def test_other_readers_find_what_one_chunk_would_have_given(tmp_path, format):
    whole = write_output(tmp_path / "whole", table_for(format), format)
    joined = write_output(tmp_path / "joined", table_for(format), format, 7, shard_bytes=1 << 30)
    load = {
        "parquet": lambda path: pq.read_table(path, page_checksum_verification=True),
        "arrow": lambda path: pa.ipc.open_file(path).read_all(),
        "safetensors": lambda path: {k: (v.dtype, v.tolist()) for k, v in safetensors.numpy.load_file(path).items()},
    }.get(format, lambda path: pa.input_stream(str(path)).read())
    for suffix in FORMATS[format].writers:
        assert load(joined / f"part-00000000{suffix}") == load(whole / f"part-00000000{suffix}")


def staged_chunks(store, output, tables):
    starts = list(itertools.accumulate(map(len, tables), initial=0))
    chunks = (
        Chunk(t, at, Numbering("n", starts[-1], 8), tally=count_input(t))
        for t, at in zip(tables, starts[:-1], strict=True)
    )
    return [stage(store, output, chunk) for chunk in chunks]


@pytest.mark.parametrize("rows", [[[]], [[], []], [[[]], [[], []]], [[], [[1]], [], [[2, 3]], []]])
@pytest.mark.parametrize("format", FORMATS)
def test_chunks_without_rows_or_items_on_an_object_store(format, rows):
    store, output = Objects(), Output("s3://bucket/out", format, False, "run")
    staged = staged_chunks(store, output, [pa.table({"x": pa.array(part, pa.list_(pa.int32()))}) for part in rows])
    (group,) = group_shards(staged[::-1], 1 << 30)
    repeated, joined = join(store, output, group), join(store, output, group)
    assert [file.checksum for file in repeated.files] == [file.checksum for file in joined.files]
    destination = Destination(output.folder, (output,))

    commit(lambda _: store, destination, plan_commit(destination, [StagedOutput([joined])], {}, {}))

    found = [row for block in blocks_in(store, output.folder) for row in block["x"].to_pylist()]
    assert found == [row for part in rows for row in part]
    assert [verdict.faults for verdict in verify(store, output.folder)] == [[]]
    assert not [path for path in store.objects if "_beam-tensor" in path]


@pytest.mark.parametrize("format", FORMATS)
def test_a_damaged_piece_is_not_given_a_new_checksum(format):
    store, output = Objects(), Output("s3://bucket/out", format, False, "run")
    staged = staged_chunks(store, output, [TABLE.select(["x"])] * 2)
    path = f"{output.folder}/{staged[1].files[-1].name}"
    store.objects[path] = store.objects[path][:-1] + b"?"
    with pytest.raises(TensorError, match="has changed since this job wrote it"):
        join(store, output, staged)


@pytest.mark.parametrize("format", FORMATS)
def test_joining_holds_few_pieces_in_memory(tmp_path, format):
    class Watched(LocalStore):
        def open(self, path, mapped=False):
            held.append(pa.total_allocated_bytes())
            return super().open(path, mapped)

    held, output = [], Output(str(tmp_path), format, False, "run")
    tokens = np.random.default_rng(0).integers(2**31, size=(100, 1000))
    staged = staged_chunks(STORE, output, [pa.table({"x": list(tokens)})] * 20)
    join(Watched(), output, staged)
    assert max(held) - held[0] < 3 * tokens.nbytes

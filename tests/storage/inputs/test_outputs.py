"""Outputs of this package as inputs."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from beam_tensor.chunks import marks
from beam_tensor.chunks.joining import join_schemas
from beam_tensor.errors import TensorError
from tests.reading import plan, read
from tests.storage.written import write_output


def saved(folder, mark):
    folder.mkdir(parents=True)
    pq.write_table(pa.table([[3]], pa.schema([pa.field("item", pa.int32(), metadata=mark)])), folder / "a.parquet")
    return folder


def encoded(root, values):
    folder = saved(root / "split", {marks.VOCABULARY: "a/b"})
    (root / "_fitted").mkdir()
    table = pa.table({"value": list(values), "id": range(3, 3 + len(values)), "count": [len(values)] * len(values)})
    pq.write_table(table, root / "_fitted/a%2Fb.parquet")
    return folder


def concatenated(*folders):
    return join_schemas((folder.parent.name, plan(folder).schema) for folder in folders)


def test_outputs_are_read_together_only_if_one_vocabulary_extends_the_others(tmp_path):
    first, same, second, third = (encoded(tmp_path / f"day{n}", v) for n, v in enumerate(["ab", "ab", "abc", "abd"]))
    assert len(read([first, same, second])) == 3
    assert concatenated(first, same).names == ["item"]
    for path in ([first, second, third], tmp_path):
        with pytest.raises(TensorError, match=r"two vocabularies, .*day2/_fitted.* and .*day3/_fitted"):
            plan(path)
    with pytest.raises(TensorError, match=r"vocabulary \w+ in day2 but from the vocabulary \w+ in day3"):
        concatenated(second, third)


def test_outputs_of_different_tokenizers_are_not_joined(tmp_path):
    first, copy, other = (
        saved(tmp_path / name / "split", {marks.TOKENIZER: json.dumps({"name": name, "hash": hash})})
        for name, hash in {"gpt2": "0a", "copy": "0a", "bert": "1b"}.items()
    )
    assert len(read([first, copy])) == 2
    for join in (lambda: plan([first, other]), lambda: concatenated(other, first)):
        with pytest.raises(TensorError, match=r"tokenizer bert .* but from the tokenizer gpt2"):
            join()


@pytest.mark.parametrize("shard_bytes", [None, 1 << 20])
@pytest.mark.parametrize("format", ["megatron", "safetensors"])
def test_shards_without_a_schema_are_read_by_their_manifest(tmp_path, format, shard_bytes):
    table = pa.table({"ids": pa.array([list(range(row % 7)) for row in range(50)], pa.list_(pa.uint16()))})
    write_output(tmp_path, table, format, shard_rows=12, shard_bytes=shard_bytes)
    for path in (tmp_path, tmp_path / "part-*"):
        assert read(path, chunk_bytes=300, grain=5).to_pydict() == table.to_pydict()

"""Megatron's own reader and writer agree with `format="megatron"`."""

from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
import torch

from beam_tensor.storage.outputs.megatron import index_of
from tests.support import run_job, write_input


@pytest.fixture(scope="module")
def megatron():
    """Its last release for Python 3.11 wraps GPU code in `torch.jit.script`, which PyTorch no longer has."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch.jit, "script", lambda function: function, raising=False)
        from megatron.core.datasets import indexed_dataset
    return indexed_dataset


@pytest.mark.parametrize(
    ("dtype", "largest", "stored"),
    [("uint16", 65_535, np.uint16), ("int32", 70_000, np.int32), ("uint32", 2**32 - 1, np.int64)],
)
def test_megatron_reads_each_document_and_would_write_the_same_bytes(dtype, largest, stored, megatron, tmp_path):
    documents = [[largest, *range(row % 7)] * (row % 5) for row in range(1, 200)]
    source = write_input(tmp_path / "in", {"ids": pa.array(documents, pa.list_(pa.type_for_alias(dtype)))}, files=3)
    run_job(source, [], tmp_path / "out", "--tensor_chunk_bytes=2000", format="megatron", shard_bytes=5000)
    prefixes, found = sorted(str(path.with_suffix("")) for path in (tmp_path / "out").glob("*.idx")), []
    assert len(prefixes) > 1
    for prefix in prefixes:
        data, builder = (
            megatron.IndexedDataset(prefix),
            megatron.IndexedDatasetBuilder(f"{tmp_path}/theirs.bin", stored),
        )
        assert data.index.dtype == stored
        for document in (data[row].tolist() for row in range(len(data))):
            found.append(document)
            builder.add_document(torch.tensor(document), [len(document)])
        builder.finalize(f"{tmp_path}/theirs.idx")
        for suffix in (".bin", ".idx"):
            assert (tmp_path / f"theirs{suffix}").read_bytes() == (tmp_path / (prefix + suffix)).read_bytes()
    assert found == documents


def test_a_document_is_found_past_two_gigabytes(megatron, tmp_path):
    (tmp_path / "large.idx").write_bytes(index_of(np.array([2**29, 2**29, 2]), pa.int32()))
    with (tmp_path / "large.bin").open("wb") as sparse:
        sparse.seek(2**32)
        sparse.write(np.int32([70_000, 5]).tobytes())
    data = megatron.IndexedDataset(str(tmp_path / "large"))  # its rows are views of a map that closes with it
    assert data[2].tolist() == [70_000, 5]


def build_train_and_validation(out, cache):
    from megatron.core.datasets.blended_megatron_dataset_builder import BlendedMegatronDatasetBuilder
    from megatron.core.datasets.gpt_dataset import GPTDataset, GPTDatasetConfig

    config = GPTDatasetConfig(
        random_seed=1,
        sequence_length=64,
        blend=(sorted(str(path.with_suffix("")) for path in out.glob("*.idx")), None),
        split="99,1,0",
        path_to_cache=str(cache),
        tokenizer=SimpleNamespace(vocab_size=65_536, eod=0, eos=0, pad=-1, unique_identifiers={}),
        reset_position_ids=False,
        reset_attention_mask=False,
        eod_mask_loss=False,
        create_attention_mask=False,
    )
    return BlendedMegatronDatasetBuilder(GPTDataset, [None] * 3, lambda: True, config).build()[:2]


def test_megatron_builds_a_train_and_a_validation_split_where_a_shard_for_each_chunk_is_too_small(megatron, tmp_path):
    documents = [[number] * 40 for number in range(1, 1001)]
    source = write_input(tmp_path / "in", {"ids": pa.array(documents, pa.list_(pa.uint16()))}, files=3)
    run_job(source, [], tmp_path / "out", "--tensor_chunk_bytes=4000", format="megatron")
    run_job(source, [], tmp_path / "small", "--tensor_chunk_bytes=4000", format="megatron", shard_bytes=1)

    train, validation = build_train_and_validation(tmp_path / "out", tmp_path / "cache")

    seen = [{token for at in range(len(data)) for token in data[at]["tokens"].tolist()} for data in (train, validation)]
    # Megatron drops the last, short sample of each split, and with it up to two documents.
    assert seen[0] <= set(range(1, 991))
    assert seen[1] <= set(range(991, 1001))
    assert (len(train), len(validation)) == ((990 * 40 - 1) // 64, (10 * 40 - 1) // 64)
    with pytest.raises((AssertionError, IndexError, ValueError)):
        build_train_and_validation(tmp_path / "small", tmp_path / "cache")

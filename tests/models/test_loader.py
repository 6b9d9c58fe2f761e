"""The loader's batches in PyTorch and in the models of `transformers`."""

import pickle
import warnings
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest
import torch
import transformers
from transformers import modeling_flash_attention_utils as flash

import beam_tensor as bt
from beam_tensor.steps.batch import BatchStep
from beam_tensor.steps.pack.step import PackStep
from beam_tensor.steps.pad.step import PadStep
from beam_tensor.storage.loader.models import packing_for
from tests.models import hub, tiny
from tests.storage.loader.made import write_steps
from tests.storage.written import write_output

pytestmark = pytest.mark.filterwarnings("ignore:open_dataset. each sequence")

ROWS, BOTH = tiny.dialogues(7), ["input_ids", "labels"]
LAYOUTS = {
    "packed": [PackStep(BOTH, 24), BatchStep(4, remainder="pad")],
    "right": [PadStep(BOTH, 16), BatchStep(8, remainder="pad")],
    "left": [PadStep(BOTH, 16, side="left"), BatchStep(7)],
    "ragged": [BatchStep(7)],
}
KEEP_APART = ["llama", "qwen3", "gpt2", hub.DISTILGPT2]
LEAK = ["bloom", "mpt", "mamba", "lfm2", "qwen3_5_text", "qwen3_next"]


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    return {name: write_steps(tmp_path_factory.mktemp(name), ROWS, *steps) for name, steps in LAYOUTS.items()}


def batch_of(out, model):
    (batch,) = bt.open_dataset(out, tensors="torch", style="transformers", model=model)
    return batch


def pretrained(name):
    return transformers.AutoModelForCausalLM.from_pretrained(hub.require(name), dtype=torch.float32)


@pytest.mark.parametrize("kind", KEEP_APART + LEAK)
def test_the_loss_is_that_of_the_sequences_one_by_one(kind, outputs):
    model = (pretrained(kind) if kind == hub.DISTILGPT2 else tiny.causal(kind)).requires_grad_(False)
    expected = pytest.approx(tiny.loss_one_by_one(model, ROWS), rel=1e-5)
    for layout, out in outputs.items():
        batch = batch_of(out, model)
        assert model(**batch).loss.item() == expected, layout
        assert ("position_ids" in batch) == (layout == "packed" and kind in KEEP_APART)
    assert model(**batch_of(outputs["packed"], None)).loss.item() == expected


@pytest.mark.parametrize("kind", LEAK)
def test_the_models_that_get_unpacked_rows_need_them(kind, outputs):
    model, packed = tiny.causal(kind), batch_of(outputs["packed"], tiny.causal("llama"))
    logits = model(**{name: packed[name] for name in ("input_ids", "position_ids", "use_cache")}).logits
    row, start = (packed["position_ids"][:, 1:] == 0).nonzero()[0].tolist()
    alone = model(packed["input_ids"][row, start + 1 :][None, :1]).logits
    assert not torch.allclose(logits[row, start + 1], alone[0, 0], atol=1e-5)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize(("kind", "packing"), [("llama", "boundaries"), ("lfm2", None)])
def test_rounding_neither_hides_a_leak_nor_looks_like_one(kind, packing, dtype):
    assert packing_for(tiny.causal(kind, initializer_range=0.02).to(dtype)) == packing


def test_a_model_that_counts_positions_from_the_start_of_the_row_gets_unpacked_rows():
    model = tiny.causal("gpt2")
    model.transformer.wpe.register_forward_pre_hook(lambda _, given: torch.arange(given[0].shape[1])[None])
    with pytest.warns(UserWarning, match="a row of its own"):
        assert packing_for(model) is None


def test_a_model_whose_weights_are_zero_proves_nothing():
    model = tiny.causal("bloom")
    torch.nn.init.zeros_(model.transformer.ln_f.weight)
    assert packing_for(model) is None


def test_a_model_is_given_only_the_arguments_that_it_accepts(outputs):
    model = tiny.causal("llama")
    forward = model.forward
    model.forward = lambda input_ids, position_ids=None, use_cache=None: forward(
        input_ids, position_ids=position_ids, use_cache=use_cache
    )
    assert set(batch_of(outputs["packed"], model)) == {*BOTH, "position_ids", "use_cache"}


def test_trying_a_model_leaves_no_trace():
    model = tiny.causal("gpt2").train()
    model.gradient_checkpointing_enable()
    model.transformer.drop.eval()
    modes, state = [module.training for module in model.modules()], torch.get_rng_state()
    with torch.inference_mode(), warnings.catch_warnings(action="error"):
        assert packing_for(model) == "boundaries"
    assert [module.training for module in model.modules()] == modes
    assert torch.equal(torch.get_rng_state(), state)
    assert all(parameter.grad is None for parameter in model.parameters())


def attend(q, k, v, causal, softmax_scale=None, **_):
    """Stand in for `flash_attn_func`, whose axes are batch, token, head and feature."""
    q, k, v = (x.transpose(1, 2) for x in (q, k, v))
    attention = torch.nn.functional.scaled_dot_product_attention
    return attention(q, k, v, is_causal=causal, scale=softmax_scale, enable_gqa=True).transpose(1, 2)


def attend_within(q, k, v, cu_seqlens_q, cu_seqlens_k, max_seqlen_q, max_seqlen_k, causal, softmax_scale=None):
    """Stand in for `flash_attn_varlen_func`, and insist on what it requires."""
    assert cu_seqlens_q.dtype == torch.int32
    assert torch.equal(cu_seqlens_q, cu_seqlens_k)
    assert (cu_seqlens_q[0], cu_seqlens_q[-1]) == (0, len(q))
    assert max_seqlen_q == max_seqlen_k >= cu_seqlens_q.diff().max()
    spans = (slice(*span) for span in pairwise(cu_seqlens_q.tolist()))
    return torch.cat([attend(q[None, at], k[None, at], v[None, at], causal, softmax_scale)[0] for at in spans])


def test_flash_attention_gets_the_boundaries_of_every_row(outputs, monkeypatch):
    model = tiny.causal("llama")
    expected = pytest.approx(tiny.loss_one_by_one(model, ROWS), rel=1e-5)
    kernels = attend, attend_within, None, flash._pad_input, flash._unpad_input
    monkeypatch.setattr(flash, "_lazy_imports", lambda *_, **__: kernels)
    monkeypatch.setattr(flash, "_loaded_implementation", None)
    model.config._attn_implementation = "flash_attention_2"

    data = bt.open_dataset(outputs["packed"], tensors="torch", style="transformers", model=model)
    for batch in (data[0], data.collate([data[0], data[0]])):
        assert "cu_seq_lens_q" in batch
        assert model(**batch).loss.item() == expected
    without_boundaries = {name: data[0][name] for name in (*BOTH, "position_ids", "use_cache")}
    assert model(**without_boundaries).loss.item() != expected


def test_tensors_keep_their_types_and_objects_are_left_out(tmp_path):
    halves = pa.field("half", pa.list_(pa.uint16(), 1), metadata={"beam_tensor.dtype": "bfloat16"})
    table = pa.table(
        {
            "ids": pa.array([[1, 65535]], pa.list_(pa.uint16(), 2)),
            "labels": pa.array([[-100, 1]], pa.list_(pa.int32(), 2)),
            "flag": [True],
            "time": pa.array([5], pa.timestamp("s")),
            "text": ["a"],
            "ragged": [[1]],
            "pair": [{"x": 0.5, "name": "b"}],
        }
    ).append_column(halves, pa.array([[0x3FC0]], halves.type))
    data = bt.open_dataset(write_output(tmp_path, table), tensors="torch")
    assert {name: (tensor.dtype, tensor.tolist()) for name, tensor in data[0].items()} == {
        "ids": (torch.uint16, [[1, 65535]]),
        "labels": (torch.int64, [[-100, 1]]),
        "flag": (torch.bool, [True]),
        "time": (torch.int64, [5]),
        "pair.x": (torch.float64, [0.5]),
        "half": (torch.bfloat16, [[1.5]]),
    }
    data[0]["ids"].zero_()
    assert data[0]["ids"].tolist() == pickle.loads(pickle.dumps(data))[0]["ids"].tolist() == [[1, 65535]]


@pytest.mark.parametrize(("columns", "message"), [({"x": [None, 1]}, "has nulls"), ({"x": ["a"]}, "none of")])
def test_what_cannot_be_a_tensor_is_explained(columns, message, tmp_path):
    with pytest.raises(bt.TensorError, match=message):
        bt.open_dataset(write_output(tmp_path, pa.table(columns)), tensors="torch")[0]


def test_the_workers_of_a_data_loader_give_the_same_batches(tmp_path):
    out = write_output(tmp_path, pa.table({"id": np.arange(40)}), "parquet", shard_rows=12, batch=4)
    data = bt.open_dataset(out, epoch=1, tensors="torch")
    loaded = torch.utils.data.DataLoader(data, batch_size=None, num_workers=2)
    assert [batch["id"].tolist() for batch in loaded] == [batch["id"].tolist() for batch in data]

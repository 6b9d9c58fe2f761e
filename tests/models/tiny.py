"""Small models of random weights, and the loss that they give sequences one by one."""

import numpy as np
import pyarrow as pa
import torch
import transformers

_SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
_ATTENTION = {"intermediate_size": 32, "num_key_value_heads": 1}
_DELTA_NET = {
    "head_dim": 16,
    "layer_types": ["linear_attention", "full_attention"],
    "linear_key_head_dim": 8,
    "linear_value_head_dim": 8,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 2,
}
_OPTIONS = {
    "llama": _ATTENTION,
    "qwen3": _ATTENTION | {"attn_implementation": "eager"},
    "mamba": {"state_size": 4},
    "lfm2": _ATTENTION | {"layer_types": ["conv", "full_attention"]},
    "qwen3_5_text": _ATTENTION | _DELTA_NET,
    "qwen3_next": _ATTENTION | _DELTA_NET | {"mlp_only_layers": [0, 1]},
}


def causal(kind, vocab_size=100, initializer_range=0.3):
    """The weights are large enough for a wrong context or position to show in the loss."""
    torch.manual_seed(0)
    options = _SIZES | _OPTIONS.get(kind, {}) | {"vocab_size": vocab_size, "initializer_range": initializer_range}
    config = transformers.AutoConfig.for_model(kind, bos_token_id=1, eos_token_id=2, pad_token_id=None, **options)
    return transformers.AutoModelForCausalLM.from_config(config).eval()


def dialogues(count):
    """Return sequences of 1 to 11 ids. Every third has a prompt, which is not trained on."""
    random = np.random.default_rng(0)
    ids = [random.integers(3, 100, 1 + (row * 7 + 5) % 11).tolist() for row in range(count)]
    labels = [[-100 if row % 3 == 0 and at < 3 else token for at, token in enumerate(x)] for row, x in enumerate(ids)]
    return pa.table([ids, labels], pa.schema((name, pa.list_(pa.int32())) for name in ("input_ids", "labels")))


@torch.no_grad()
def loss_one_by_one(model, rows):
    losses = []
    for row in rows.to_pylist():
        logits = model(torch.tensor([row["input_ids"]])).logits[0]
        losses += [-logits[at].log_softmax(0)[label] for at, label in enumerate(row["labels"][1:]) if label != -100]
    return torch.stack(losses).mean().item()

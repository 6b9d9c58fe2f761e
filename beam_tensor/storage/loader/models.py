"""What a `transformers` model does with a batch.

Whether it keeps packed sequences apart depends on its layers, its attention code and the kernels that are installed.
So it is given two short packed rows, and one sequence in them is watched. Its logits must be those that it gets alone,
and their gradient must be exactly zero in every other cell. The gradient shows a leak that is smaller than rounding,
as in a fresh model in bfloat16. The logits show wrong positions.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal, get_args

import numpy as np

from beam_tensor.errors import TensorError, warn
from beam_tensor.storage.loader.packed import Packing, packed_arguments

# "encoder" stands for any model that does not generate text, such as a classifier or a tagger.
Kind = Literal["causal", "encoder-decoder", "encoder"]

_STARTS = np.array([[1, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0], [1, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0]], bool)
# In the second row, since some code finds the sequences of a single row only.
_WATCHED = np.s_[1, 4:9]


def kind_of(model: Any) -> Kind:
    model = _unwrapped(model)
    if isinstance(model, type) or not hasattr(model, "can_generate"):
        raise TensorError(f"open_dataset: `model` must be a loaded `transformers` model, not {model!r:.80}.")
    if not model.can_generate():
        return "encoder"
    return "encoder-decoder" if getattr(model.config, "is_encoder_decoder", False) else "causal"


def packing_for(model: Any) -> Packing | None:
    """Return what keeps packed sequences apart in a causal model, or None if nothing does."""
    model, reason = _unwrapped(model), ""
    for packing in get_args(Packing):
        try:
            if _keeps_apart(model, packing):
                return packing
            reason = "lets packed sequences see each other. Bucket and Pad suit it better than Pack"
        except Exception as error:  # a model may refuse these arguments in any way, and unpacked rows are always right
            reason = f"failed on packed rows ({error!r:.200}). If it needs a GPU, move it there first"
    warn(f"open_dataset: each sequence gets a row of its own, which takes more time and memory. This model {reason}.")
    return None


def _keeps_apart(model: Any, packing: Packing) -> bool:
    import torch  # the caller has loaded it, for the model

    embedding = model.get_input_embeddings()
    device, words = embedding.weight.device, embedding.num_embeddings
    ids = words // 4 + np.arange(_STARTS.size).reshape(_STARTS.shape) * 7 % (words // 2)  # special ids lie at the ends
    with _evaluating(model), torch.inference_mode(False), torch.enable_grad():
        batch = {"input_ids": ids, **packed_arguments(_STARTS, packing)}
        inputs = {name: torch.tensor(v, device=device) if isinstance(v, np.ndarray) else v for name, v in batch.items()}
        # Zeros that are added to the embeddings get their gradient, even in a frozen model.
        zeros = torch.zeros(*ids.shape, embedding.embedding_dim, device=device, requires_grad=True)
        with embedding.register_forward_hook(
            lambda _, __, out: out + zeros.to(out) if out.shape == zeros.shape else out
        ):
            packed = model(**inputs).logits[_WATCHED].float()
        (gradient,) = torch.autograd.grad(packed[1:, :8].sum(), zeros)
        with torch.no_grad():
            alone = model(input_ids=inputs["input_ids"][_WATCHED][None]).logits[0].float()
    matters = (gradient != 0).any(dim=-1)
    # Where not even the sequence's first token reaches its others, as with weights of zero, no leak could show.
    isolated = matters[_WATCHED][0] and matters.sum() == matters[_WATCHED].sum()
    rounding = torch.finfo(embedding.weight.dtype).eps ** 0.5
    return bool(isolated and (packed - alone).norm() <= rounding * alone.norm())


@contextmanager
def _evaluating(model: Any) -> Iterator[None]:
    """Switch dropout off, which also leaves the random state as it is."""
    modes = {module: module.training for module in model.modules()}
    model.eval()
    try:
        yield
    finally:
        for module, training in modes.items():
            module.training = training


def _unwrapped(model: Any) -> Any:
    return getattr(model, "module", model)  # inside DistributedDataParallel

"""Train a small next-token model with JAX, from an output that holds `input_ids` and `attention_mask`.

pip install jax
make run
python pipelines/train_jax.py out/ --steps 200
"""

import argparse
import itertools
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np

import beam_tensor as bt

# Rarer tokens share the last id, which keeps the model small enough for a CPU.
VOCABULARY = 256
FEATURES = 16
LEARNING_RATE = 2.0

Weights = dict[str, jax.Array]
Batch = dict[str, np.ndarray]


def initial_weights() -> Weights:
    embedding, projection = 0.1 * jax.random.normal(jax.random.key(0), (2, VOCABULARY, FEATURES))
    return {"embedding": embedding, "projection": projection.T, "bias": jnp.zeros(VOCABULARY)}


def loss_of(weights: Weights, batch: Batch) -> jax.Array:
    """The mean cross-entropy of each real token, given the one before it."""
    ids, mask = jnp.minimum(batch["input_ids"], VOCABULARY - 1), batch["attention_mask"]
    logits = weights["embedding"][ids[:, :-1]] @ weights["projection"] + weights["bias"]
    losses = -jnp.take_along_axis(jax.nn.log_softmax(logits), ids[:, 1:, None], axis=-1)[..., 0]
    counted = mask[:, :-1] * mask[:, 1:]
    return (losses * counted).sum() / jnp.maximum(counted.sum(), 1)


@jax.jit
def train_step(weights: Weights, batch: Batch) -> tuple[Weights, jax.Array]:
    loss, gradients = jax.value_and_grad(loss_of)(weights, batch)
    return jax.tree.map(lambda weight, gradient: weight - LEARNING_RATE * gradient, weights, gradients), loss


def batches(path: str, first_step: int = 0) -> Iterator[Batch]:
    """Yield epoch after epoch. The count of steps done is all that a checkpoint needs to keep of the data."""
    first_epoch, start = divmod(first_step, len(bt.open_dataset(path)))
    for epoch in itertools.count(first_epoch):
        yield from bt.open_dataset(path, epoch=epoch, start=start, columns=["input_ids", "attention_mask"])
        start = 0


def train(path: str, steps: int) -> None:
    weights = initial_weights()
    for step, batch in enumerate(itertools.islice(batches(path), steps), 1):
        weights, loss = train_step(weights, batch)
        if step in (1, steps) or step % 20 == 0:
            print(f"step {step:4}  loss {loss:.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("path")
    parser.add_argument("--steps", type=int, default=200)
    train(**vars(parser.parse_args()))

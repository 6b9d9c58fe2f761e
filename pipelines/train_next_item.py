"""Train a small next-item model in NumPy, and compare it with recommending the most popular items.

beam-tensor run configs/next_item.yaml
python pipelines/train_next_item.py out-next-item/
"""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

import beam_tensor as bt

FEATURES = 32
# An item counts this much less for each later one.
DECAY = 0.9
LEARNING_RATE = 0.1
TOP = 10


class Model:
    """Averages the embeddings of the items so far, and scores every item against that average."""

    def __init__(self, ids: int) -> None:
        self.inputs, self.outputs = 0.1 * np.random.default_rng(0).standard_normal((2, ids, FEATURES), np.float32)
        self.bias = np.zeros(ids, np.float32)
        self._squares = [np.full_like(weights, 1e-8) for weights in (self.inputs, self.outputs, self.bias)]

    def scores(self, items: np.ndarray) -> np.ndarray:
        """Return each id's score as the item that follows each history."""
        return (averaging(items) @ self.inputs[items])[:, -1] @ self.outputs.T + self.bias

    def learn(self, items: np.ndarray, targets: np.ndarray) -> None:
        """Take one step of Adagrad on the cross-entropy of the cells that have a target."""
        weights, counted = averaging(items), targets != 0
        states = (weights @ self.inputs[items])[counted]
        logits = states @ self.outputs.T + self.bias
        errors = np.exp(logits - logits.max(axis=1, keepdims=True))
        errors /= errors.sum(axis=1, keepdims=True)
        errors[np.arange(len(errors)), targets[counted]] -= 1

        of_states, of_inputs = np.zeros((*items.shape, FEATURES), np.float32), np.zeros_like(self.inputs)
        of_states[counted] = errors @ self.outputs
        np.add.at(of_inputs, items, weights.transpose(0, 2, 1) @ of_states)
        gradients = of_inputs, errors.T @ states, errors.sum(axis=0)
        for values, gradient, squares in zip(
            (self.inputs, self.outputs, self.bias), gradients, self._squares, strict=True
        ):
            squares += gradient**2
            values -= LEARNING_RATE * gradient / np.sqrt(squares)


def averaging(items: np.ndarray) -> np.ndarray:
    """Return for each row and cell the weight of each cell in its average. Later cells and padding have none."""
    cells = np.arange(items.shape[1], dtype=np.float32)
    weights = np.tril(DECAY ** (cells[:, None] - cells)) * (items != 0)[:, None, :]
    return weights / np.maximum(weights.sum(axis=2, keepdims=True), 1e-9)


def evaluate(split: Path, score: Callable[[np.ndarray], np.ndarray]) -> tuple[float, float]:
    """Rank each held-out item among its negatives, and return the hit rate and NDCG. A tie costs half a place."""
    ranks = []
    for batch in bt.open_dataset(split):
        candidates = np.column_stack([batch["target"][:, -1], batch["negatives"]])
        scores = np.take_along_axis(score(batch["item"]), candidates, axis=1)
        own, others = scores[:, :1], scores[:, 1:]
        ranks.append((others > own).sum(axis=1) + (others == own).sum(axis=1) / 2)
    rank = np.concatenate(ranks)
    return float(np.mean(rank < TOP)), float(np.mean((rank < TOP) / np.log2(rank + 2)))


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("output", type=Path)
    parser.add_argument("--epochs", type=int, default=10)
    options = parser.parse_args(arguments)

    vocabulary = pq.read_table(options.output / "_fitted" / "item.parquet")
    counts = np.bincount(vocabulary["id"], weights=vocabulary["count"])
    model, train = Model(len(counts)), bt.open_dataset(options.output / "train")
    for _ in range(options.epochs):
        for batch in train:
            model.learn(batch["item"], batch["target"])

    print(f"{'split':6}{'ranked by':12}{f'HR@{TOP}':>6}{f'NDCG@{TOP}':>9}")
    for split in ("valid", "test"):
        for name, score in {"popularity": lambda items: counts[None], "model": model.scores}.items():
            hit_rate, ndcg = evaluate(options.output / split, score)
            print(f"{split:6}{name:12}{hit_rate:6.3f}{ndcg:9.3f}")


if __name__ == "__main__":
    main()

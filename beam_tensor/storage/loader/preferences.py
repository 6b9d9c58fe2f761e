"""`style="dpo"` and `style="reward"`: pairs of a chosen and a rejected answer, in the columns of TRL's trainers."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beam_tensor.arguments import require_columns
from beam_tensor.chunks.marks import IGNORED_LABEL
from beam_tensor.errors import TensorError
from beam_tensor.storage.loader.arrays import Arrays, Batch
from beam_tensor.storage.loader.finding_roles import Stored, find_roles
from beam_tensor.storage.loader.roles import Roles

_SIDES = ("chosen", "rejected")


@dataclass(frozen=True)
class PreferencePairs:
    sides: tuple[Roles, ...]
    splits_prompt: bool  # DPO scores the answers given the prompt, and a reward model reads each whole text

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for side in self.sides for name in side.columns))

    def batch(self, arrays: Arrays) -> Batch:
        rows = list(self.rows(arrays))
        names = ["prompt_ids"] * self.splits_prompt + ["chosen_ids", "rejected_ids"]
        return {name: np.fromiter((row[name] for row in rows), object, len(rows)) for name in names}

    def rows(self, arrays: Arrays) -> Iterator[dict[str, Any]]:
        sides = [side.read(arrays) for side in self.sides]
        ids = zip(*(side["input_ids"].split() for side in sides), strict=True)
        labels = list(zip(*(side["labels"].split() for side in sides), strict=True)) if self.splits_prompt else []
        for row, (chosen, rejected) in enumerate(ids):
            if len(chosen) or len(rejected):  # not a filler row
                whole = {"chosen_ids": chosen, "rejected_ids": rejected}
                yield _split_prompt(chosen, rejected, labels[row]) if self.splits_prompt else whole


def preference_pairs(stored: Stored, style: str) -> PreferencePairs:
    require_columns(f'open_dataset: style="{style}"', _SIDES, stored.names)
    sides = []
    for ids in _SIDES:
        labels = f"{ids}_labels" if f"{ids}_labels" in stored.names else None
        sides.append(side := find_roles(stored, "encoder", ids, labels))
        if side.ids.padding.packed:
            raise TensorError(f'open_dataset: style="{style}" takes one pair in each row. Leave Pack out of the job.')
        if style == "dpo" and not side.labels:
            raise TensorError(
                f'open_dataset: style="dpo" needs the labels of {ids!r}, to tell its answer from the prompt. '
                f'Tokenize it with `labels_column="{ids}_labels"`, and keep that column.'
            )
    return PreferencePairs(tuple(sides), splits_prompt=style == "dpo")


def _split_prompt(chosen: NDArray[Any], rejected: NDArray[Any], labels: tuple[NDArray[Any], ...]) -> dict[str, Any]:
    """The prompt is what both sides share before either has a label. An answer ends at its last label."""
    in_chosen, in_rejected = (np.flatnonzero(side != IGNORED_LABEL) for side in labels)
    if not (len(in_chosen) and len(in_rejected)):
        raise TensorError(
            "open_dataset: an answer has no labels, so its pair says nothing. Drop such pairs in the job, with "
            'Filter("list_max(chosen_labels) >= 0 and list_max(rejected_labels) >= 0").'
        )
    unlabelled = min(in_chosen[0], in_rejected[0])
    prompt = np.flatnonzero(chosen[:unlabelled] != rejected[:unlabelled]).min(initial=unlabelled)
    return {
        "prompt_ids": chosen[:prompt],
        "chosen_ids": chosen[prompt : in_chosen[-1] + 1],
        "rejected_ids": rejected[prompt : in_rejected[-1] + 1],
    }

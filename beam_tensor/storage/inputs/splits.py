"""Keeping the files of a training split and of a held-out one from being read as one input."""

import re
from collections.abc import Callable, Sequence

from beam_tensor.errors import TensorError

_TRAINING, _HELD_OUT = "train(?:ing)?", "test(?:ing)?|val(?:id(?:ation)?)?|dev|eval(?:uation)?|h[eo]ld[-_]?out"
_SPLIT = re.compile(rf"(?:^|(?<=[-_./= ]))({_TRAINING}|{_HELD_OUT})(?:set|data)?\d*(?=[-_./ ]|$)")


def check_one_split(path: str, names: Sequence[str], wants: Callable[[str], bool]) -> None:
    """Take the names of the files below a path. A `key=value` folder that becomes a column keeps its rows apart."""
    if "train" not in "".join(names).lower():
        return
    words = {name: _SPLIT.findall(_without_keys(name, wants).lower()) for name in sorted(names, reverse=True)}
    shared = set.intersection(*map(set, words.values()))
    # Where a name has several such words, the last says what the file is: train/ may hold val.csv.
    splits = {name: [word for word in found if word not in shared][-1:] or found[-1:] for name, found in words.items()}
    by_side = {split.startswith("train"): name for name, last in splits.items() for split in last}
    if len(by_side) == 2:
        raise TensorError(
            f"{path} takes in both {by_side[True]} and {by_side[False]}, so training rows would be mixed with held-out "
            "ones. Narrow it to one split. To mix them, give a list with a path or a glob for each."
        )


def _without_keys(name: str, wants: Callable[[str], bool]) -> str:
    return "/".join(part for part in name.split("/") if "=" not in part or not wants(part.partition("=")[0]))

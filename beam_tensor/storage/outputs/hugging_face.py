"""`.huggingface.yaml`, which tells `datasets.load_dataset` which files of a folder are the data, and of which split."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from beam_tensor.storage.outputs.manifest import Manifest

DATASET_CARD = ".huggingface.yaml"
CARD_HEADER = "# Written by beam_tensor, for datasets.load_dataset.\n"
# To `datasets`, the split "all" is every split, and the configuration "default" is loaded without being asked for.
_RESERVED = ("all", "default")


def dataset_card(manifests: Mapping[str, Manifest]) -> str:
    """Describe Parquet outputs, given by their paths from the card's folder, which itself is ".".

    They are the splits of one data set. If their columns differ, each is a configuration of its own, since `datasets`
    would cast them all to the columns of the first.
    """
    # One split without rows would keep `datasets` from loading any.
    listed = {path: manifest for path, manifest in manifests.items() if manifest.rows} or manifests
    splits = _split_names(listed)
    first, *others = (manifest.decode_schema() for manifest in listed.values())
    if all(first.equals(other) for other in others):
        configs = [_config("default", splits, listed)]
    else:
        configs = [_config(split, {path: split}, listed) for path, split in splits.items()]
    return CARD_HEADER + json.dumps({"configs": configs}, indent=2, ensure_ascii=False) + "\n"  # JSON is YAML


def _config(name: str, splits: Mapping[str, str], manifests: Mapping[str, Manifest]) -> dict[str, Any]:
    return {
        "config_name": name,
        # `datasets` caches by the folder's name and this card. Without the digests it would serve an earlier output.
        "description": "Digest " + ", ".join(manifests[path].digest for path in splits),
        "data_files": [
            {"split": split, "path": f"{path}/part-*.parquet".removeprefix("./")} for path, split in splits.items()
        ],
    }


def _split_names(paths: Iterable[str]) -> dict[str, str]:
    """
    >>> list(_split_names([".", "short/held-out", "a-b", "a_b", "all"]).values())
    ['train', 'short_held_out', 'a_b_', 'a_b', 'all_']
    """
    names: dict[str, str] = dict.fromkeys(paths, "")
    for path in names:
        name = "train" if path == "." else re.sub(r"\W", "_", path)
        while name.lower() in _RESERVED or name in names.values() or (name != path and name in names):
            name += "_"
        names[path] = name
    return names

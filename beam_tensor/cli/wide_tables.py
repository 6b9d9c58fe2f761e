"""Telling a wide table, whose rows each have a label and many features, and which kind of feature each column is."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_tensor.cli.text_shapes import Recognised, is_text

# Words in a column's name, the most telling first.
KEYS = ("user", "customer", "visitor", "member", "account", "patient", "reviewer", "client", "uid", "session")
ITEMS = ("item", "product", "movie", "article", "sku", "asin", "aid", "track", "song", "video", "book")
_LABELS = ("clicked", "click", "is_click", "is_clicked", "converted", "label", "target", "y", "class")
# Words in the name of a column of integers that are codes, and not amounts.
_CODES = {"id", "uid", "code", "zip", "type", "category", "userid", "itemid"}
# Words that mark codes only as the whole name, since `item_count` is an amount.
_ENTITIES = {*KEYS, *ITEMS, "ad", "advertiser", "campaign", "site", "app", "device", "brand", "shop", "store"}
_LEAST_FEATURES, MANY_ROWS = 6, 1000
# A value this many standard deviations from the mean would swamp a model's other inputs.
_OUTLIER = 10


def recognise_table(sample: pa.Table, time: str | None) -> Recognised | None:
    """The ids of the rows and a second label are no features, since either may give the label away."""
    flat = {field.name.lower(): field.name for field in sample.schema if _is_plain(field.type)}
    labels = [flat[name] for name in _LABELS if name in flat]
    kinds: dict[str, list[str]] = {"categories": [], "numbers": [], "skewed": []}
    for name in (field.name for field in sample.schema if _is_plain(field.type)):
        is_unique = pc.count_distinct(sample[name]).as_py() == sample.num_rows
        is_row_id = is_unique and (name.lower() in ("id", "index") or _names_rows(sample[name]))
        if name not in (*labels, time) and not is_row_id:
            kinds[_kind_of(name, sample[name])].append(name)
    if not labels or sum(map(len, kinds.values())) < _LEAST_FEATURES:
        return None
    return Recognised("table", {"label": labels[0]} | ({"time": time} if time else {}), features=kinds)


def _names_rows(column: pa.ChunkedArray) -> bool:
    """Text that never repeats among many rows would be unknown in every new one."""
    return is_text(column.type) and len(column) >= MANY_ROWS


def _is_plain(type: pa.DataType) -> bool:
    return bool(is_text(type) or pa.types.is_integer(type) or pa.types.is_floating(type) or pa.types.is_boolean(type))


def _kind_of(name: str, column: pa.ChunkedArray) -> str:
    names_codes = name.lower().removesuffix("id") in _ENTITIES or name.lower() in _ENTITIES or _CODES & words_in(name)
    is_code = pa.types.is_integer(column.type) and names_codes
    if is_code or is_text(column.type) or pa.types.is_boolean(column.type):
        return "categories"
    values = column.to_numpy().astype(np.float64)
    if not len(values) or not np.isfinite(values).all():
        return "skewed"
    return "skewed" if np.abs(values - values.mean()).max() > _OUTLIER * values.std() else "numbers"


def words_in(name: str) -> set[str]:
    """
    >>> sorted(words_in("userID_hash"))
    ['hash', 'id', 'user']
    """
    return {part.lower() for part in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)}

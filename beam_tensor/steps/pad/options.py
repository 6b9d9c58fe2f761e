"""The arguments of `Pad`, checked."""

from collections.abc import Sequence
from typing import Any

from beam_tensor.arguments import check_choice, check_count, check_name, check_names
from beam_tensor.arrow.blanks import values_by_column
from beam_tensor.chunks import marks
from beam_tensor.errors import TensorError
from beam_tensor.steps.overflow import KEEPS, OVERFLOWS, refuse_unused_keep


class PadOptions:
    def __init__(
        self,
        columns: str | Sequence[str],
        length: int | Sequence[int] | None = None,
        value: Any = None,
        side: str = "right",
        overflow: str = "error",
        keep: str = "start",
        multiple_of: int = 1,
        null_items: str = "error",
        length_column: str | None = None,
        mask_column: str | None = None,
        position_column: str | None = None,
    ) -> None:
        self.columns = check_names("Pad: columns", columns)
        self.side = check_choice("Pad: side", side, ["right", "left"])
        self.overflow = check_choice("Pad: overflow", overflow, OVERFLOWS)
        self.keep = check_choice("Pad: keep", keep, KEEPS)
        self.null_items = check_choice("Pad: null_items", null_items, ["error", "pad"])
        self.multiple_of = check_count("Pad: multiple_of", multiple_of)
        # One entry per ragged level. None pads to each batch's own width.
        self.length = None if length is None else _check_length(length, self.multiple_of)
        self.values = values_by_column("Pad: value", value, self.columns)
        self.length_column = _optional_name("length_column", length_column) or f"{self.columns[0]}_length"
        self.mask_column = _optional_name("mask_column", mask_column)
        self.position_column = _optional_name("position_column", position_column)
        self.label, self.drops_rows = ", ".join(self.columns), overflow == "drop" and length is not None
        refuse_unused_keep("Pad", overflow, keep)

    def length_columns(self, levels: int) -> list[str]:
        return marks.names_by_level(self.length_column, levels)


def _check_length(length: Any, multiple_of: int) -> tuple[int, ...]:
    entries = length if isinstance(length, list | tuple) and length else [length]
    widths = tuple(check_count("Pad: length", entry) for entry in entries)
    if widths[-1] % multiple_of:
        raise TensorError(f"Pad: length {widths[-1]} is not a multiple of {multiple_of}. Leave out `multiple_of`.")
    return widths


def _optional_name(argument: str, name: Any) -> str | None:
    return None if name is None else check_name(f"Pad: {argument}", name)

"""One value of any type, short enough to read."""

import numpy as np
import pyarrow as pa

from beam_tensor.arrow.bfloat16 import as_bfloat16, is_bfloat16

_ITEMS, _INNER_ITEMS, _CHARACTERS = 16, 4, 400


def describe_value(field: pa.Field, value: pa.Scalar, full: bool) -> str:
    """
    >>> describe_value(pa.field("x", pa.null()), pa.scalar([{"a": [0.5] * 9, "b": "c"}, None]), full=False)
    "[{a: [0.5, 0.5, 0.5, 0.5, ... 5 more], b: 'c'}, null]"
    >>> describe_value(pa.field("x", pa.null()), pa.scalar([0] * 30 + [7, 8]), full=False)
    '[0 (30 times), 7, 8]'
    """

    def describe(value: pa.Scalar, most: int) -> str:
        type = value.type
        if not value.is_valid:
            return "null"
        if isinstance(value, pa.ExtensionScalar | pa.UnionScalar):
            return describe(value.value, most)
        if isinstance(value, pa.ListScalar):
            items, shown = value.values, []
            # Padding on the left would hide the real items, whether or not the column says that it is padded.
            if not full and len(items) > most and most // 2 < (run := _leading_run(field, items)) < len(items):
                items, shown = items[run:], [f"{describe(items[0], _INNER_ITEMS)} ({run:,} times)"]
            shown += [describe(item, _INNER_ITEMS) for item in items[: None if full else most]]
            rest = 0 if full else len(items) - most
            return f"[{', '.join(shown + [f'... {rest:,} more'] * (rest > 0))}]"
        if isinstance(value, pa.StructScalar):
            return "{" + ", ".join(f"{it.name}: {describe(value[at], most)}" for at, it in enumerate(type)) + "}"
        if pa.types.is_temporal(type) and not pa.types.is_interval(type):  # Python's own types hold no nanoseconds
            return str(value.cast(pa.string())) + (type.unit if pa.types.is_duration(type) else "")
        if is_bfloat16(field):
            return str(as_bfloat16(np.array([value.as_py()], np.uint16))[0])
        if pa.types.is_floating(type):
            return str(np.dtype(f"f{type.byte_width}").type(value.as_py()))
        if isinstance(value, pa.BinaryScalar):  # text too
            return repr(value.as_py()) if full else shorten(repr(value.as_py()))
        return str(value.as_py())

    return describe(value, _ITEMS)


def _leading_run(field: pa.Field, items: pa.Array) -> int:
    """Return how many items at the start equal the first. They are compared as text too, since NaN equals nothing."""
    first, text = items[0], describe_value(field, items[0], full=True)
    differ = (not item.equals(first) and describe_value(field, item, full=True) != text for item in items)
    return next((at for at, differs in enumerate(differ) if differs), len(items))


def shorten(text: str, characters: int = _CHARACTERS) -> str:
    """Keep both ends of a long text, where a template's marks and an end token are."""
    if len(text) <= characters + 40:
        return text
    return f"{text[: characters // 2]} ... {len(text) - characters:,} more ... {text[-characters // 2 :]}"

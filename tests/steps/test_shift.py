import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from beam_tensor.chunks import marks
from beam_tensor.chunks.chunk import Chunk
from beam_tensor.errors import TensorError
from beam_tensor.steps.shift import ShiftStep

EVENTS = st.lists(st.tuples(st.none() | st.integers(1, 6), st.none() | st.booleans()), max_size=5)


def shifted(table, marked=None, columns="item", **arguments):
    table = pa.table(table)
    fields = [marks.with_marks(field, (marked or {}).get(field.name, {})) for field in table.schema]
    result = ShiftStep(columns, **arguments)(Chunk(pa.table(table.columns, schema=pa.schema(fields)))).table
    result.validate(full=True)
    return result


@settings(max_examples=60, deadline=None)
@given(st.lists(st.none() | EVENTS, max_size=8), st.booleans(), st.sampled_from([pa.list_, pa.large_list]))
def test_each_target_is_the_next_item_if_that_is_known_and_scored(rows, is_encoded, lists):
    items, flags = ([row and [event[at] for event in row] for row in rows] for at in range(2))
    table = {"item": pa.array([[9], *items], lists(pa.uint8()))[1:], "scored": pa.array(flags, lists(pa.bool_()))}
    result = shifted(table, {"item": {marks.VOCABULARY: "item"}} if is_encoded else {}, scored="scored")

    expected = []
    for row in filter(None, rows):
        targets = [item if scored and item and (item > 2 or not is_encoded) else 0 for item, scored in row[1:]]
        if any(targets):
            expected.append({"item": [item for item, _ in row[:-1]], "target": targets})
    assert result.to_pylist() == expected
    assert result.schema.types == [lists(pa.uint8())] * 2


def test_named_lists_and_those_of_the_same_group_lose_their_last_item_and_others_do_not():
    table = dict.fromkeys(["item", "named", "time", "tags"], pa.array([[5, 6, 7]]))
    result = shifted(table, {name: {marks.GROUP: "user"} for name in ("item", "time")}, ["item", "named"], into="next")
    assert result.to_pylist() == [{"item": [5, 6], "named": [5, 6], "time": [5, 6], "tags": [5, 6, 7], "next": [6, 7]}]


@pytest.mark.parametrize(
    ("table", "arguments", "message"),
    [
        ({"item": [[0, 1], [1, 0]]}, {}, "holds the id 0"),
        ({"item": [["a", "b"]]}, {}, "Put Vocabulary first"),
        ({"item": [[1, 2]], "target": [1]}, {}, "Set `into`"),
        ({"item": [[1, 2]], "time": [[1]]}, {"columns": ["item", "time"]}, "differ in length"),
        ({"item": [[1, 2]], "time": [[1, 2]]}, {"scored": "time"}, "lists of bools"),
    ],
)
def test_mistakes_are_explained(table, arguments, message):
    with pytest.raises(TensorError, match=message):
        shifted(table, **arguments)

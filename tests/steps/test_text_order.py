"""Text that spells numbers or times is put in their true order, or refused, by every step that orders it."""

import pyarrow as pa
import pytest

from beam_tensor.chunks.chunk import Chunk, Numbering
from beam_tensor.errors import TensorError
from beam_tensor.steps.expressions import Expression
from beam_tensor.steps.group.step import GroupStep
from beam_tensor.steps.number import NumberStep
from tests.without_beam import run_step

# Each is in its true order.
REFUSED = [
    ["9", "10"],
    ["-2", "-1"],
    ["9.5", "10.25"],
    ["$900", "$1,000"],
    ["9/30/2024 8:00", "10/1/2024 9:00"],
    ["12/31/2023", "01/01/2024"],
    ["12 5, 2012", "08 3, 2013"],
    ["12 15, 2012", "01 12, 2014"],
    ["31_12_2023 23h59", "01_01_2024 00h00"],
    ["2024 9 30", "2024 10 1"],
    ["Monday 9 30th, 2024", "Tuesday 10 1st, 2024"],
    ["11:00 PM, 12/31/2023", "01:00 AM, 01/01/2024"],
    ["31.12.23", "01.01.24"],
    ["2024-9-30", "2024-10-1"],
    ["2024-01-01T10:00:00+02:00", "2024-01-01T09:00:00+00:00"],
    ["2024-01-01T10:00:00Z", "2024-01-01T09:00:00-05:00"],
    ["2024-01-01T09:00:00Z", "2024-01-01T09:00:00.5Z"],
    ["2024-01-01T09:00:00", "2024-01-01 10:00:00"],
    ["2024-01-01 11:00 AM", "2024-01-01 01:00 PM"],
    ["9:30", "10:00"],
    ["Sep 30, 2024", "Oct 1, 2024"],
    ["30 September 2024", "01 October 2024"],
    ["30/Sep/2024:08:00:00 +0000", "01/Oct/2024:08:00:00 +0000"],
    ["Wed Sep 25 08:00:00 +0000 2024", "Tue Oct 01 08:00:00 +0000 2024"],
    ["Wed, 25 Sep 2024 08:00:00 GMT", "Tue, 01 Oct 2024 08:00:00 GMT"],
]
KEPT = [
    ["apple", "pear"],
    ["March", "May"],
    ["sku-10", "sku-9"],
    ["123-45-6789", "123-46-0000"],
    ["2024-00010", "2024-9000"],
    ["a1-10", "a1-9"],
    ["2023 12 31", "2024 01 01"],
    ["2023-12-31_23-59-59", "2024-01-01_00-00-00"],
    ["20231231 23:59", "20240101 00:00"],
    ["007", "010"],
    ["12345678901234567890", "12345678901234567891"],
    ["0.25", "0.5"],
    ["2023-12-31", "2024-01-01"],
    ["2023/12/31 09:00", "2024/01/01 08:00"],
    ["2023-12", "2024-01"],
    ["09:30", "10:00"],
    ["2024-01-01T09:00:00Z", "2024-01-01T10:00:00Z"],
    ["2024-01-01T09:00:00-05:00", "2024-01-01T10:00:00-05:00"],
    ["2024-01-01 09:00:00 UTC", "2024-01-01 10:00:00 UTC"],
    ["2024-01-01T09:00:00", "2024-01-01T09:00:00.500000"],
    ["2024-01-01T09:00:00.000000001", "2024-01-01T09:00:00.000000002"],
]
ORDERINGS = [
    "a < b",
    "NOT a >= b",
    "a BETWEEN a AND b",
    "least(b, a) = a",
    "list_max([b, NULL, a]) = b",
    "l.list_sort() = [a, b]",
    "list_aggregate(l, 'min') = a",
    "[t FOR t IN l IF t < b] = [a]",
]


def ordered(kind, texts, rows_each, name="t"):
    table = pa.table({"user": [0] * len(texts), name: texts})
    numbering = Numbering("here", len(table), 1)
    chunks = [Chunk(table.slice(start, rows_each), start, numbering) for start in range(0, len(table), rows_each)]
    step = NumberStep(name) if kind == "Number" else GroupStep("user", order_by=name)
    column = pa.concat_tables(chunk.table for chunk in run_step(step, chunks))[name].to_pylist()
    return column if kind == "Number" else column[0]


def holds(text, a, b):
    return Expression("Filter", text).evaluate(pa.table({"a": [a], "b": [b], "l": [[b, a]]}))[0].as_py()


@pytest.mark.parametrize("rows_each", [1, 2])
@pytest.mark.parametrize("kind", ["Number", "Group"])
def test_a_column_has_its_true_order_or_is_refused_wherever_it_is_cut(kind, rows_each):
    for texts in REFUSED:
        with pytest.raises(TensorError, match=f"{kind}: column 't' is text.*`types`"):
            ordered(kind, texts[::-1], rows_each)
    for texts in KEPT:
        assert ordered(kind, texts[::-1], rows_each) == texts


@pytest.mark.parametrize("rows_each", [1, 2, 9])
def test_most_of_a_column_decides_whether_it_holds_words(rows_each):
    titles = ["1984", "300", "Alien", "Brazil", "Casablanca"]
    assert ordered("Number", titles[::-1], rows_each) == titles
    with pytest.raises(TensorError, match=r"also holds 'unknown', which is neither.*`types`"):
        ordered("Number", ["9", "10", "unknown", "", "", None], rows_each)


@pytest.mark.parametrize("text", ORDERINGS)
def test_an_expression_gives_the_true_order_or_names_the_mend(text):
    step = 1 if text == "a < b" else 8  # the others share its check of a pair
    for a, b in REFUSED[::step]:
        with pytest.raises(TensorError, match=r"ordered by their characters.*`types`"):
            holds(text, a, b)
    for a, b in KEPT[::step]:
        assert holds(text, a, b), (a, b)


def test_iso_times_compare_with_a_shorter_literal_and_other_times_do_not():
    for literal in ("2023-12-08", "2023-12", "2023-12-08 09:00"):
        assert holds(f"a < '{literal}' AND b >= '{literal}'", "2023-11-30T23:00:00Z", "2023-12-08T10:00:00Z")
    with pytest.raises(TensorError, match="`time_format`"):
        holds("a < '2023-12-08'", "10/1/2024 9:00", "")


def test_the_words_of_a_sentence_sort_as_text_and_so_does_encoded_text():
    assert holds("list_sort(a.split(' '))", "from 9 to 10 sharp", "") == ["10", "9", "from", "sharp", "to"]
    assert holds("encode(a) < encode(b)", "10", "9")
    assert ordered("Number", [b"9", b"10"], 1) == [b"10", b"9"]


@pytest.mark.parametrize("kind", ["Number", "Group"])
def test_a_name_that_starts_with_a_dot_is_only_a_name(kind):
    assert ordered(kind, ["b", "a"], 1, name=".z") == ["a", "b"]

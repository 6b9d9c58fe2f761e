from collections import Counter
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from beam_tensor.arrow.bfloat16 import DTYPE, is_bfloat16
from beam_tensor.arrow.conform import plain_table
from beam_tensor.arrow.ragged import lengths_of
from beam_tensor.arrow.take import scatter_rows
from beam_tensor.chunks.chunk import UNNUMBERED
from beam_tensor.chunks.cutting import Cut
from beam_tensor.chunks.facts import Facts
from beam_tensor.errors import RowError, TensorError
from beam_tensor.steps.batch import add_filler
from beam_tensor.steps.pack.segments import DEFAULT_WITHIN, best_fit_rows
from beam_tensor.steps.pack.segments import best_fit_segments as packed_segments
from beam_tensor.steps.pack.step import PackStep
from beam_tensor.steps.pad.step import PadStep
from pipelines import make_data
from tests.layouts import arrays
from tests.packing import balanced_report, best_fit, best_fit_segments, chunks_of, packed_rows, table_of
from tests.support import public_data
from tests.without_beam import pad_table


def pack_chunk(chunk, *arguments, **keywords):
    for stage in PackStep(*arguments, **keywords).stages(Facts(), 10**6):
        chunk = stage(chunk)
    return chunk


def pack(columns, *arguments, **keywords):
    return pack_chunk(chunks_of(pa.table(columns))[0], *arguments, **keywords)


def balanced(*chunks):
    return balanced_report([replace(chunk, numbering=UNNUMBERED) for chunk in chunks])


def test_each_sequence_has_its_own_segment_and_positions():
    assert pack({"x": [[1, 2], [3, 4, 5]]}, "x", 6).table.to_pydict() == {
        "x": [[1, 2, 3, 4, 5, 0]],
        "segment_ids": [[1, 1, 2, 2, 2, 0]],
        "position_ids": [[0, 1, 0, 1, 2, 0]],
    }


def test_a_row_takes_as_many_sequences_as_fit():
    assert pack({"x": [[1, 2]] * 4}, "x", 9).table["segment_ids"].to_pylist() == [[1, 1, 2, 2, 3, 3, 4, 4, 0]]


@given(st.lists(st.integers(1, 30), max_size=60), st.integers(0, 40))
def test_the_kernel_is_best_fit_decreasing(sizes, spare):
    segments = packed_segments(np.array(sizes, np.int64), np.zeros(len(sizes), np.int64), 30 + spare)
    expected = best_fit(sizes, 30 + spare)

    assert segments.sequences.tolist() == [index for row in expected for index in row]
    assert segments.counts.tolist() == list(map(len, expected))


@given(
    lengths=st.lists(st.none() | st.integers(0, 20), max_size=30),
    length=st.integers(1, 16),
    overflow=st.sampled_from(["truncate", "split", "drop"]),
    within=st.integers(1, 12),
    edges=st.sets(st.integers(0, 8)),
)
def test_every_item_comes_out_once_or_is_counted(lengths, length, overflow, within, edges):
    table = table_of(lengths)
    chunks = [
        pack_chunk(chunk, ["x", "y"], length, {"y": -1}, {"y": 7}, overflow, within=within)
        for chunk in chunks_of(table, [edge * within for edge in edges])
    ]
    rows, report = [row for chunk in chunks for row in chunk.table.to_pylist()], balanced(*chunks)

    assert rows == packed_rows(best_fit_segments(table, length, overflow, within), length)
    assert report["null_rows"] == lengths.count(None)
    if overflow == "split":
        assert sorted(x for row in rows for x in row["x"] if x) == [x for r in table["x"].to_pylist() for x in r or []]
    if overflow == "truncate":
        assert report["rows_truncated"] == sum((n or 0) > length for n in lengths)
        assert best_fit_rows([n or 0 for n in lengths], length, within) == len(rows)


def fill_rate(sequences, length):
    lengths = lengths_of(sequences)
    return lengths.sum() / (best_fit_rows(lengths, length) * length)


def test_real_tokens_fill_97_percent():
    table = pq.read_table(public_data("gsm8k_gpt2_tokens.parquet"))
    assert balanced(pack(table, ["input_ids", "labels"], 1024))["fill_rate"] >= 0.97


def test_the_sample_tokens_fill_99_percent():
    assert fill_rate(make_data.tokens(np.random.default_rng(0), 3 * DEFAULT_WITHIN + 9)["input_ids"], 4096) >= 0.99


def test_the_order_of_packed_rows_never_changes():
    packed = pack(table_of([3, 1, 4, 1, 5, 2, 6, 5, 3, 5, 2, 2]), "x", 6, within=8)
    assert packed.table["id"].to_pylist() == [[3, 7], [1, 4], [0], [2, 5], [6], [9], [8, 10], [11]]


@pytest.mark.parametrize("arrange", [np.asarray, np.sort])
@pytest.mark.parametrize("choices", [range(1, 300), [100, 100, 100, 100, 400]])
def test_packed_rows_are_not_in_order_of_length(choices, arrange):
    lengths = arrange(np.random.default_rng(0).choice(choices, 8000))
    segments = packed_segments(lengths, np.zeros_like(lengths), 512)
    longest = np.maximum.reduceat(segments.lengths, segments.counts.cumsum() - segments.counts)

    for trait in longest, segments.counts:
        assert abs(np.corrcoef(trait, np.arange(len(trait)))[0, 1]) < 0.1


@pytest.mark.parametrize(
    ("type", "rows", "value", "first", "expected"),
    [
        (pa.string(), [["a", "b"], ["c"]], None, "<s>", ["<s>", "b", "<s>", ""]),
        (pa.bool_(), [[True, True], [True]], True, False, [False, True, False, True]),
        (pa.list_(pa.int8(), 2), [[[1, 2], [3, 4]], [[5, 6]]], [8, 9], 0, [[0, 0], [3, 4], [0, 0], [8, 9]]),
        (pa.struct({"a": pa.int8()}), [[(1,), (2,)], [(3,)]], None, 9, [{"a": a} for a in (9, 2, 9, 0)]),
        (pa.int64(), [[1, 2], [3]], 2**63 - 1, None, [1, 2, 3, 2**63 - 1]),
    ],
)
def test_items_of_any_type_keep_it(type, rows, value, first, expected):
    packed = pack({"x": pa.array(rows[:1] + rows, pa.list_(type))[1:]}, "x", 4, value, first)

    assert packed.table["x"].to_pylist() == [expected]
    assert packed.table["x"].type.value_type == type
    assert balanced(packed)["items_out"] == 3


def test_bfloat16_values_are_stored_as_bits():
    field = pa.field("x", pa.list_(pa.uint16()), metadata={DTYPE: "bfloat16"})
    packed = pack(pa.table([[[5, 6]]], schema=pa.schema([field])), "x", 3, 1.0, -2.0).table

    assert packed["x"].to_pylist() == [[0xC000, 6, 0x3F80]]
    assert is_bfloat16(packed.field("x"))


@pytest.mark.parametrize(("overflow", "kept"), [("truncate", 4), ("split", 6), ("drop", 0)])
def test_columns_of_fixed_size_are_accounted_for(overflow, kept):
    fixed = pa.array([[1, 2, 3], [4, 5, 6]], pa.list_(pa.int8(), 3))
    report = balanced(pack({"x": fixed, "embedding": fixed}, "x", 2, overflow=overflow))

    assert (report["items_in"], report["items_out"]) == (6 * bool(kept), kept)


def test_other_columns_may_be_padded_before_or_after():
    (chunk,) = chunks_of(table_of([2, 5, 3]))
    packed = pack_chunk(PadStep("tags", 4)(chunk), "x", 4, overflow="split")
    padded = PadStep("id", 3, -1)(packed)

    assert sorted(padded.table["id"].to_pylist()) == [[0, -1, -1], [1, -1, -1], [1, 2, -1]]
    assert balanced(padded)["columns"]["tags"]["items_padded"] == 4 * 4 - 4


def test_truncation_may_keep_the_end():
    assert pack({"x": [[1, 2, 3]]}, "x", 2, overflow="truncate", keep="end").table["x"].to_pylist() == [[2, 3]]


def test_tokens_packed_without_extra_columns_take_two_bytes_each():
    tokens = pa.array([[1, 2, 3], [4, 5]], pa.list_(pa.uint16()))
    packed = pack({"x": tokens}, "x", 8, segment_column=None, position_column=None)

    assert (packed.table.schema.names, packed.table.nbytes) == (["x"], 16)
    assert (balanced(packed)["items_out"], balanced(packed)["items_padded"]) == (5, 3)


def test_the_extra_columns_may_have_other_names():
    packed = pack({"x": [[1], [2, 3]]}, "x", 4, segment_column="document", position_column=None)
    assert packed.table.to_pydict() == {"x": [[1, 2, 3, 0]], "document": [[1, 2, 2, 0]]}


def test_filler_rows_hold_the_pad_value():
    filled = add_filler("Batch", pack({"id": [4], "x": [[1]]}, "x", 2, value=9), 1)

    assert [column[1].as_py() for column in filled.table.select(["id", "x", "segment_ids"])] == [[], [9, 9], [0, 0]]
    assert balanced(filled)["fill_rate"] == 0.25


def test_rows_without_an_item_type_give_no_rows():
    packed = pack({"x": [[], None]}, "x", 2)

    assert (len(packed), packed.table["x"].type.value_type, balanced(packed)["rows_dropped"]) == (0, pa.int64(), 2)


@pytest.mark.parametrize(
    ("columns", "overflow", "message"),
    [
        ({"x": [[], [1], [1, 2, 3]]}, "error", "a row of 3 items, above length 2"),
        ({"x": [[], [None, 2, 3], [None]]}, "drop", "null item"),
        ({"x": [[], [1], [1]], "y": [[], [1], []]}, "error", "have 1 and 0 items"),
    ],
)
def test_a_bad_row_is_named(columns, overflow, message):
    with pytest.raises(RowError, match=message) as error:
        pack(columns, list(columns), 2, overflow=overflow)
    assert error.value.row == 2


@pytest.mark.parametrize(
    ("columns", "arguments", "message"),
    [
        ({"x": [[[1]]]}, {}, "whose items are ragged too"),
        ({"x": ["text"]}, {}, "Put Tokenize before"),
        ({"x": [[1]], "position_ids": [0]}, {}, "already a column 'position_ids'"),
        (pad_table(pa.table({"x": [[1]]}), "x", 2), {}, "already padded"),
        ({"x": [[1]]}, {"first_value": 0.5}, "Set `first_value`"),
        ({"x": [[1]]}, {"first_value": {"y": 0}}, "not in `columns`"),
        ({"x": [[1]]}, {"strategy": "bestfit"}, "Did you mean 'best_fit'"),
        ({"x": [[1]]}, {"within": 0}, "within must be a whole number"),
        ({"x": [[1]]}, {"length": 2**40}, "Set a shorter `length`"),
    ],
)
def test_mistakes_are_explained(columns, arguments, message):
    with pytest.raises(TensorError, match=message):
        pack(columns, "x", **{"length": 4, **arguments})


def test_a_chunk_that_cuts_a_run_is_refused():
    with pytest.raises(TensorError, match="cut before this step"):
        pack_chunk(chunks_of(table_of([1] * 9), [6])[0], "x", 4, within=4)


def test_the_pieces_of_split_rows_copy_their_other_columns_a_chunk_at_a_time():
    table = pa.table({"text": [str(row) * 10_000 for row in range(10)], "x": [[1] * 400] * 10})
    gather, copy, _ = PackStep("x", 4, overflow="split").stages(Facts(), 10**6)
    gathered = gather(chunks_of(table)[0])
    assert gathered.table.nbytes < 2 * table.nbytes
    parts = [copy(part).table for part in Cut(10**6).split(gathered, copy.output_bytes(gathered))]
    assert max(part.nbytes for part in parts) < 1.5 * 10**6
    assert sorted(pa.concat_tables(parts)["text"].to_pylist()) == [
        [t] for t in table["text"].to_pylist() for _ in range(100)
    ]


@given(arrays(2))
def test_a_column_of_any_type_repeats_with_the_pieces(array):
    table = plain_table(pa.table({"other": array, "x": [[0, 0, 0, 0], [1, 1]]}))
    packed = pack(table, "x", 2, overflow="split").table.to_pydict()
    assert packed["other"] == [[table["other"][x[0]].as_py()] for x in packed["x"]]


def test_a_run_in_which_one_text_repeats_is_put_together_and_packed_without_a_copy():
    pieces = [pa.table({"text": [letter * 10_000] * 50 + [None], "x": [[1, 2]] * 51}) for letter in "ba"]
    table = scatter_rows(pa.concat_tables(pieces), np.roll(np.arange(102), 51))
    assert table.equals(pa.concat_tables(pieces[::-1]))
    assert table["text"].chunk(0).buffers()[2].address == pieces[1]["text"].chunk(0).buffers()[2].address
    gather, copy, _ = PackStep("x", 2).stages(Facts(table.schema), 10**6)
    gathered = gather(chunks_of(table)[0])
    assert gathered.table.nbytes < 30_000
    assert Counter(copy(gathered).table["text"].combine_chunks().flatten()) == Counter(table["text"])

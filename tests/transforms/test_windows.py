import apache_beam as beam
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from apache_beam.testing import test_stream
from apache_beam.transforms import trigger
from apache_beam.transforms.window import FixedWindows, Sessions, SlidingWindows, TimestampedValue

import beam_tensor as bt
from tests.support import chain, collect, pipeline, ragged_table, write_input

STREAMING = ("--runner=BundleBasedDirectRunner", "--streaming")
TABLE = ragged_table(25)
ROWS = TABLE.to_pylist()


def stream(*groups, tables=False):
    """Each row has its id as its time. The watermark passes a group's last row before the next group comes."""
    events = test_stream.TestStream()
    for ids in groups:
        events.add_elements([TimestampedValue(TABLE.slice(id, 1) if tables else ROWS[id], id) for id in ids])
        events.advance_watermark_to(max(ids))
    return events.advance_watermark_to_infinity()


def ids_by_window(table, window=beam.DoFn.WindowParam):
    return int(window.start), sorted(table["id"].to_pylist())


def run(*steps, flags=STREAMING):
    return sorted(collect(lambda p: chain(p, steps), *flags))


def sizes(batches):
    return sorted((start, len(ids)) for start, ids in batches)


def test_rows_are_padded_as_they_come_and_stay_in_their_windows():
    def describe(row, window=beam.DoFn.WindowParam):
        return int(window.start), int(row["id"]), row["x"].shape

    rows = run(
        stream(range(15), range(15, 25)),
        beam.WindowInto(FixedWindows(10)),
        bt.FromRows(TABLE.schema),
        bt.MapTables(lambda table: table.filter(pc.field("id") != 2)),
        bt.Pad("x", 8, overflow="drop"),
        bt.ToArrays(),
        beam.Map(describe),
    )
    assert rows == [(id // 10 * 10, id, (8,)) for id in range(25) if id != 2 and len(ROWS[id]["x"]) <= 8]


def test_fill_unpad_and_split_stay_in_their_windows():
    def describe(row, window=beam.DoFn.WindowParam):
        return row["id"], int(window.start), row["x"], row["one"]

    def build(p):
        tables = chain(p, [stream(range(8, 12)), beam.WindowInto(FixedWindows(10)), bt.FromRows(TABLE.schema)])
        steps = [bt.Pad("x", 12), bt.Fill("one", 1), bt.Unpad("x"), bt.Split("id", {"a": 0.5, "b": 0.5})]
        return tuple(chain(tables, steps).values()) | beam.Flatten() | bt.ToRows() | beam.Map(describe)

    assert sorted(collect(build, *STREAMING)) == [(id, id // 10 * 10, ROWS[id]["x"], 1) for id in range(8, 12)]


def test_unbounded_input_needs_no_windows_to_be_padded():
    steps = [bt.FromRows(TABLE.schema), bt.Pad("x", 12), bt.ToRows(), beam.Map(lambda row: (row["id"], len(row["x"])))]
    assert run(stream(range(3), range(3, 5)), *steps) == [(id, 12) for id in range(5)]


def test_each_window_has_one_remainder_whatever_the_order_of_arrival():
    def batches(events):
        steps = [beam.WindowInto(FixedWindows(10)), bt.Batch(4), bt.Pad("x"), bt.ToTables(), beam.Map(ids_by_window)]
        return run(events, *steps, flags=(*STREAMING, "--tensor_chunk_bytes=150"))

    forward = batches(stream(range(13), range(13, 25), tables=True))
    assert sizes(forward) == [(0, 2), (0, 4), (0, 4), (10, 2), (10, 4), (10, 4), (20, 1), (20, 4)]
    assert sorted((start, id) for start, ids in forward for id in ids) == [(id // 10 * 10, id) for id in range(25)]
    assert batches(stream(range(24, -1, -1), tables=True)) == forward


def test_a_dropped_remainder_is_a_dead_letter_in_its_window():
    def build(p):
        tables = chain(p, [stream(range(24)), beam.WindowInto(FixedWindows(10)), bt.FromRows(TABLE.schema)])
        return (tables | bt.Batch(4, remainder="drop").with_dead_letters()).dropped | beam.Map(ids_by_window)

    assert sizes(collect(build, *STREAMING)) == [(0, 2), (10, 2)]


def test_each_pane_of_a_trigger_is_batched_by_itself():
    windows = beam.WindowInto(
        FixedWindows(100),
        trigger=trigger.AfterWatermark(early=trigger.AfterCount(1)),
        accumulation_mode=trigger.AccumulationMode.DISCARDING,
    )
    steps = [windows, bt.FromRows(TABLE.schema), bt.Batch(4), bt.ToTables(), beam.Map(ids_by_window)]
    batches = run(stream(range(5), range(5, 11)), *steps)

    assert sizes(batches) == [(0, 1), (0, 2), (0, 4), (0, 4)]
    assert sorted(id for _, ids in batches for id in ids) == list(range(11))


@pytest.mark.parametrize(
    ("windows", "expected"),
    [
        (Sessions(3), [(0, [0, 1, 2]), (11, [11, 12])]),
        (SlidingWindows(20, 10), [(-10, [0, 1, 2]), (0, [0, 1, 2, 11, 12]), (10, [11, 12])]),
    ],
    ids=["sessions", "sliding"],
)
def test_bounded_input_in_other_windows(windows, expected):
    timed = beam.Map(lambda id: TimestampedValue(ROWS[id], id)).with_output_types(dict)
    steps = [beam.WindowInto(windows), bt.FromRows(TABLE.schema), bt.Batch(8), bt.ToTables(), beam.Map(ids_by_window)]
    assert run(beam.Create([0, 1, 2, 11, 12]), timed, *steps, flags=()) == expected


def test_chunks_that_are_put_in_a_window_keep_their_order(tmp_path):
    steps = [beam.WindowInto(FixedWindows(10)), bt.Batch(10), bt.ToTables(), beam.Map(lambda t: t["id"].to_pylist())]
    batches = run(bt.ReadSequences(write_input(tmp_path, TABLE, 4)), *steps, flags=["--tensor_chunk_bytes=200"])
    assert batches == [list(range(10)), list(range(10, 20)), list(range(20, 25))]


def test_batching_an_endless_global_window_is_refused():
    with pytest.raises(bt.TensorError, match=r"Put beam\.WindowInto before it"):
        pipeline(*STREAMING) | stream([1], tables=True) | bt.Batch(2)


def test_windows_are_refused_by_a_step_that_needs_the_whole():
    with pytest.raises(bt.TensorError, match="its input is in windows"):
        pipeline() | beam.Create([pa.table({})]) | beam.WindowInto(FixedWindows(1)) | bt.Shuffle(seed=1)

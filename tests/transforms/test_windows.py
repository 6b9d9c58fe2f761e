import apache_beam as beam
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from apache_beam.testing import test_stream
from apache_beam.transforms import trigger
from apache_beam.transforms.window import FixedWindows, Sessions, SlidingWindows, TimestampedValue
from apache_beam.utils.windowed_value import WindowedValue

import beam_tensor as bt
from tests.support import chain, collect, pipeline, ragged_table, run_job, write_input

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


def stamped(row, time=beam.DoFn.TimestampParam, window=beam.DoFn.WindowParam, pane=beam.DoFn.PaneInfoParam):
    return int(row["id"]), time.micros, repr(window), pane.timing, pane.index


def tagged(name, pcoll):
    return pcoll | f"Stamp {name}" >> beam.Map(stamped) | f"Tag {name}" >> beam.Map(lambda stamp: (name, stamp))


def by_tag(build, *flags):
    """`build` gives several PCollections of rows by name. Return each one's ids, times, windows and panes."""

    def flattened(p):
        named = [tagged(name, rows) | f"Join {name}" >> beam.WindowInto(GLOBAL) for name, rows in build(p).items()]
        return named | beam.Flatten()

    found = collect(flattened, *flags)
    return {name: sorted(stamp for tag, stamp in found if tag == name) for name in dict(found)}


GLOBAL = beam.window.GlobalWindows()
ACCUMULATING, DISCARDING = trigger.AccumulationMode.ACCUMULATING, trigger.AccumulationMode.DISCARDING


def test_times_windows_panes_and_late_rows_come_through_as_through_a_map(tmp_path):
    run_job(write_input(tmp_path / "in", TABLE), [bt.Vocabulary("x")], tmp_path / "out")
    windows = beam.WindowInto(
        SlidingWindows(20, 10),
        trigger=trigger.AfterWatermark(early=trigger.AfterCount(2), late=trigger.AfterCount(1)),
        accumulation_mode=DISCARDING,
        allowed_lateness=100,
    )

    def build(p):
        events = stream([1, 2, 3], [4, 12, 23], [5, 24])  # 5 is late
        grouped = chain(p, [events, windows, beam.WithKeys(0), beam.GroupByKey(), beam.FlatMap(lambda pane: pane[1])])
        # Each row gets a time of its own again, inside the pane that the GroupByKey made.
        rows = grouped | beam.Map(with_own_time).with_output_types(dict)
        tables = rows | bt.FromRows(TABLE.schema) | bt.Vocabulary("x", load=tmp_path / "out/_fitted/x.parquet")
        kept, dropped = tables | bt.Filter("id <> 2").with_dead_letters()
        return {
            "map": rows,
            "rows": kept | bt.Pad("x", 12) | bt.ToRows(),
            "dropped": dropped | "Dropped" >> bt.ToRows(),
            "arrays": tables | bt.MapTables(lambda table: table.sort_by([("id", "descending")])) | bt.ToArrays(),
            "tables": tables | "Own" >> beam.FlatMap(pa.Table.to_pylist),
        }

    found = by_tag(build, *STREAMING)
    assert {timing for *_, timing, _ in found["map"]} == {0, 1, 2}  # early, on time and late
    assert found["arrays"] == found["tables"] == sorted(found["rows"] + found["dropped"]) == found["map"]
    assert {id for id, *_ in found["dropped"]} == {2}


def with_own_time(row, element=beam.DoFn.WindowedValueParam, window=beam.DoFn.WindowParam):
    return WindowedValue(row, element.timestamp + row["id"], [window], element.pane_info)


def test_windows_may_be_assigned_after_our_steps():
    def build(p):
        rows = p | beam.Create(ROWS) | beam.Map(lambda row: TimestampedValue(row, row["id"])).with_output_types(dict)
        tables = rows | bt.FromRows(TABLE.schema) | bt.Filter("id >= 0")
        return {
            "map": rows | "Rows" >> beam.WindowInto(FixedWindows(10)),
            "after": tables | bt.ToRows() | "After" >> beam.WindowInto(FixedWindows(10)),
            "between": tables | "Between" >> beam.WindowInto(FixedWindows(10)) | bt.Pad("x", 12) | "Out" >> bt.ToRows(),
        }

    found = by_tag(build)
    assert found["after"] == found["between"] == found["map"]


EVENTS = pa.schema({"user": pa.string(), "item": pa.int64()})


def events(*groups):
    """An event is its time, user and item. The watermark passes a group before the next one comes."""
    replay = test_stream.TestStream()
    for group in groups:
        replay.add_elements([TimestampedValue({"user": user, "item": item}, time) for time, user, item in group])
        replay.advance_watermark_to(max(time for time, _, _ in group))
    return replay.advance_watermark_to_infinity()


def with_bounds(row, window=beam.DoFn.WindowParam):
    return int(window.start), int(window.end), row["user"], row["item"]


CLICKS = [(3, "a", 9), (1, "a", 5), (2, "b", 5)], [(4, "a", 9), (6, "b", 7), (12, "a", 9), (9, "b", 1)]


@pytest.mark.parametrize(
    ("windows", "step", "expected"),
    [
        (FixedWindows(10), bt.Group("user"), [(0, 10, "a", [5, 9, 9]), (0, 10, "b", [5, 7, 1]), (10, 20, "a", [9])]),
        (Sessions(5), bt.Group("user"), [(1, 9, "a", [5, 9, 9]), (2, 14, "b", [5, 7, 1]), (12, 17, "a", [9])]),
        (
            FixedWindows(10),
            bt.Dedup("item"),
            [(0, 10, "a", 5), (0, 10, "a", 9), (0, 10, "b", 1), (0, 10, "b", 7), (10, 20, "a", 9)],
        ),
    ],
    ids=["group", "sessions", "dedup"],
)
def test_each_window_is_a_data_set_in_the_order_of_event_times(windows, step, expected):
    steps = [beam.WindowInto(windows), bt.FromRows(EVENTS), step, bt.ToRows(), beam.Map(with_bounds)]
    assert run(events(*CLICKS), *steps) == expected


def test_a_short_history_is_a_dead_letter_in_its_window():
    def build(p):
        tables = chain(p, [events(*CLICKS), beam.WindowInto(FixedWindows(10)), bt.FromRows(EVENTS)])
        dropped = (tables | bt.Group("user", min_length=2).with_dead_letters()).dropped
        return dropped | bt.ToRows() | beam.Map(with_bounds)

    assert collect(build, *STREAMING) == [(10, 20, "a", 9)]


def test_a_late_event_completes_an_accumulating_history():
    windows = beam.WindowInto(FixedWindows(10), allowed_lateness=60, accumulation_mode=ACCUMULATING)
    replay = events([(3, "a", 9), (30, "b", 1)], [(1, "a", 5), (31, "b", 2)])
    histories = run(replay, windows, bt.FromRows(EVENTS), bt.Group("user"), bt.ToRows(), beam.Map(with_bounds))
    assert histories == [(0, 10, "a", [5, 9]), (0, 10, "a", [9]), (30, 40, "b", [1, 2])]


def fixed(**arguments):
    return beam.WindowInto(FixedWindows(10), **arguments)


COUNTING = trigger.Repeatedly(trigger.AfterAny(trigger.AfterCount(100), trigger.AfterProcessingTime(5)))
EARLY = trigger.AfterWatermark(early=trigger.AfterProcessingTime(5))


@pytest.mark.parametrize(
    ("steps", "message", "mended"),
    [
        ([bt.Group("user")], "Put beam.WindowInto before it", [fixed(), bt.Group("user")]),
        (
            [fixed(trigger=COUNTING, accumulation_mode=DISCARDING), bt.Batch(2)],
            "would count whole tables",
            [fixed(trigger=EARLY, accumulation_mode=DISCARDING), bt.Batch(2)],
        ),
        (
            [fixed(allowed_lateness=5), bt.Dedup("user")],
            "must see all rows of a window",
            [fixed(allowed_lateness=5, accumulation_mode=ACCUMULATING), bt.Dedup("user")],
        ),
        (
            [fixed(trigger=EARLY, accumulation_mode=ACCUMULATING), bt.Group("user"), bt.Batch(2)],
            "would count rows twice",
            [fixed(trigger=EARLY, accumulation_mode=ACCUMULATING), bt.Group("user"), "Anew" >> fixed(), bt.Batch(2)],
        ),
    ],
)
def test_a_trigger_that_cannot_be_honoured_is_refused_while_building(steps, message, mended):
    def build(steps):
        return chain(pipeline(*STREAMING), [events(*CLICKS), bt.FromRows(EVENTS), *steps])

    with pytest.raises(bt.TensorError, match=message):
        build(steps)
    assert not build(mended).is_bounded


def test_a_trigger_in_the_global_window_is_refused_by_a_step_that_needs_the_whole():
    windows = beam.WindowInto(GLOBAL, trigger=COUNTING, accumulation_mode=DISCARDING)
    with pytest.raises(bt.TensorError, match="its input is in windows"):
        pipeline() | beam.Create([TABLE]) | windows | bt.Shuffle(seed=1)

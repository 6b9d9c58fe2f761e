"""What all transforms have in common, with each other and with Beam's own."""

import logging
import warnings
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pytest
from apache_beam.metrics.metric import Lineage, MetricsFilter
from apache_beam.pipeline import PipelineVisitor
from apache_beam.testing import test_stream
from apache_beam.transforms.display import DisplayData

import beam_tensor as bt
from beam_tensor.engine.coders import ChunkCoder
from scripts.list_transforms import FILES
from tests.etl import assert_balanced, pieces
from tests.support import SMALL_CHUNKS, chain, collect, pipeline, ragged_table, write_input
from tests.tokenizing import write_tokenizer

TABLE = pa.table(
    {
        **dict(zip(["id", "x"], ragged_table(12).columns, strict=True)),
        "wide": pa.array([[row, 0] for row in range(12)], pa.list_(pa.int8(), 2)),
        "wide_length": np.ones(12, np.int64),
        "text": ['[{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hi"}]'] * 12,
    }
)
# Every transform that takes tables, with arguments that suit TABLE.
ARGUMENTS = {
    "Batch": (5,),
    "Bucket": ("x", [4, 12], 2, None, "error", "keep", 1),
    "Compute": ({"new": "id + 1"},),
    "Concat": (),
    "Dedup": ("id",),
    "Fill": ("new", 1, (2,)),
    "Filter": ("id > 3",),
    "Group": ("id",),
    "MapTables": (pa.table,),
    "Mix": ("wide_length", {1: 1}, None, 20, 1),
    "Negatives": ("new", "x", None, 0.0, [0, 50], None, 1),
    "Normal": ("new", 0.0, 1.0, None, 1),
    "Normalize": ("x",),
    "Number": (),
    "Pack": ("x", 16),
    "Pad": ("x", 12),
    "Permute": ("id",),
    "RandPerm": ("new", 1),
    "Report": (),
    "Select": (["x", "id"],),
    "Shuffle": (1,),
    "Slice": ("x", 1),
    "Slide": ("x", 3),
    "Split": ("id", {"a": 0.5, "b": 0.5}),
    "ToArrays": (),
    "ToRows": (),
    "ToTables": (),
    "Tokenize": ("text", "tokenizer"),
    "TokenizeChat": ("text", "tokenizer"),
    "Uniform": ("new", -1.0, 1.0, 1),
    "Unpad": ("wide", "wide_length"),
    "Vocabulary": ("x",),
    "WriteTensors": ("out",),
}
OTHERS = {"FromRows": (TABLE.schema,), "ReadSequences": ("in",), "Rows": (3,)}
IN_ANY_WINDOW = {"Batch", "Fill", "MapTables", "Pad", "Split", "ToArrays", "ToRows", "ToTables", "Unpad"}
IN_ANY_WINDOW |= {"Compute", "Filter", "Select", "Slice", "Slide"}
IN_ANY_WINDOW |= {"Tokenize", "TokenizeChat"}
ENDS = {"Report", "ToArrays", "ToRows", "WriteTensors"}


@pytest.fixture(autouse=True)
def _scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_tokenizer("tokenizer")


def applied(name, pcoll):
    """Return the output of a transform, or the first of them."""
    output = ((pcoll,) if name == "Concat" else pcoll) | getattr(bt, name)(*ARGUMENTS[name])
    return next(iter(output.values())) if isinstance(output, dict) else output


def test_these_tests_name_every_transform():
    public = {name for name in bt.__all__ if name[0].isupper() and issubclass(getattr(bt, name), beam.PTransform)}
    assert {*ARGUMENTS, *OTHERS} == public


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_the_lists_of_transforms_are_up_to_date(path):
    assert path.read_text() == FILES[path](), "Run `make lists`."


@pytest.mark.parametrize("name", ARGUMENTS)
def test_plain_tables_and_record_batches_are_taken(name):
    def build(p):
        output = applied(name, p | beam.Create([TABLE[:5], *TABLE[5:].to_batches()]))
        return output if name in ENDS else output | bt.Report()

    elements = collect(build)
    if name in ("ToArrays", "ToRows"):
        assert sorted(row["id"] for row in elements) == list(range(12))
    else:
        (report,) = [element.get("report", element) for element in elements]
        assert report["rows_in"] == 12
        assert report["rows_out"] > 0
        assert_balanced(report)


@pytest.mark.parametrize("name", ARGUMENTS)
def test_unbounded_input_is_refused_unless_windows_will_do(name):
    stream = test_stream.TestStream().add_elements([TABLE])
    tables = pipeline("--streaming") | stream | beam.WindowInto(beam.window.FixedWindows(5))
    if name in IN_ANY_WINDOW:
        output = applied(name, tables)
        assert (output.is_bounded, output.windowing.windowfn) == (False, tables.windowing.windowfn)
    else:
        with pytest.raises(bt.TensorError, match=f"{name} needs the whole data set, but its input is unbounded"):
            applied(name, tables)


@pytest.mark.parametrize("name", ARGUMENTS)
def test_elements_of_another_type_are_refused_while_building(name):
    with pytest.raises(bt.TensorError, match="Put FromRows before this step"):
        applied(name, pipeline() | beam.Create([{"id": 1}]))


@pytest.mark.parametrize(
    ("element", "message"), [({"id": 1}, "not dict"), (bt.Chunk(TABLE), r"with_output_types\(beam_tensor.Chunk\)")]
)
def test_without_a_type_hint_they_are_refused_on_the_worker(element, message):
    with pytest.raises(bt.TensorError, match=message):
        collect(lambda p: p | beam.Impulse() | beam.Map(lambda _: element).with_output_types(Any) | bt.Pad("x", 12))


@pytest.mark.parametrize(("name", "arguments"), {**ARGUMENTS, **OTHERS}.items(), ids=[*ARGUMENTS, *OTHERS])
def test_there_is_display_data(name, arguments):
    assert DisplayData.create_from(getattr(bt, name)(*arguments)).to_proto()


@pytest.mark.parametrize("name", ARGUMENTS)
def test_building_is_quiet_and_types_the_output(name, caplog):
    with warnings.catch_warnings(action="error"), caplog.at_level(logging.WARNING):
        warnings.filterwarnings("ignore", "tokenizers 0")
        output = applied(name, pipeline() | beam.Impulse() | bt.FromRows(TABLE.schema))

    assert output.element_type in ([beam.typehints.Dict[str, Any]] if name in ENDS else [bt.Chunk, pa.Table])
    assert caplog.messages == []


def test_no_table_is_pickled_inside_the_graph():
    class Coders(PipelineVisitor):
        def visit_transform(self, node):
            if isinstance(node.transform, beam.GroupByKey):
                grouped.append((node.full_label, beam.coders.registry.get_coder(node.inputs[0].element_type)))
            outputs.extend(pcoll.element_type for tag, pcoll in node.outputs.items() if tag != "dead_letters")

    def leaves(coder):
        return [leaf for part in coder._get_component_coders() for leaf in leaves(part)] or [coder]

    grouped, outputs, p = [], [], pipeline("--tensor_exchange=shuffle")
    tables = p | beam.Impulse() | beam.Map(lambda _: TABLE).with_output_types(pa.Table)
    chain(tables, [bt.Shuffle(seed=1), bt.Pad("x", 4, overflow="drop"), bt.Batch(2), bt.WriteTensors("out")])
    _ = tables | beam.WindowInto(beam.window.FixedWindows(5)) | bt.Batch(3)
    p.visit(Coders())

    kinds = {type(leaf).__name__ for _, coder in grouped for leaf in leaves(coder)}
    beams_own = {"FastPrimitivesCoder", "PaneInfoCoder"}
    assert kinds - beams_own == {"BooleanCoder", "BytesCoder", "ChunkCoder", "VarIntCoder"}
    pickling = [label for label, coder in grouped if "FastPrimitivesCoder" in map(class_name, leaves(coder))]
    assert [label for label in pickling if not label.endswith("/Share")] == []  # the commit's tasks, not rows
    assert (outputs.count(pa.Table), bt.Chunk in outputs) == (2, True)  # the user's tables, and those in windows


def class_name(value):
    return type(value).__name__


def test_the_coder_carries_a_slice_alone_and_all_its_bookkeeping():
    coder = beam.coders.registry.get_coder(bt.Chunk)
    type = pa.list_(pa.field("item", pa.int64(), nullable=False), 2)
    table = pa.table({"x": pa.FixedSizeListArray.from_arrays(np.arange(20_000), type=type)})
    chunk = bt.Chunk(table.slice(7, 3), 7, batches=np.array([0, 2, 3]))
    encoded = coder.encode(chunk)
    decoded = coder.decode(encoded)

    assert isinstance(coder, ChunkCoder)
    assert len(encoded) < 2000
    assert (decoded.table, decoded.start, decoded.batches.tolist()) == (chunk.table, 7, [0, 2, 3])
    assert coder.estimate_size(chunk) == 48


@pytest.mark.parametrize("plain", [False, True])
def test_counters_and_lineage(tmp_path, plain):
    p = pipeline(SMALL_CHUNKS)
    rows = p | (beam.Create(pieces(TABLE, 5)) if plain else bt.ReadSequences(write_input("in", TABLE, 2)))
    _ = (rows | bt.Pad("x", 8, overflow="drop").with_dead_letters()).kept | bt.WriteTensors("out")
    metrics = p.run().metrics()

    counters = dict.fromkeys(["rows_in", "rows_dropped", "rows_out"], 0)
    for counter in metrics.query(MetricsFilter().with_namespace("beam_tensor").with_names(counters))["counters"]:
        counters[counter.key.metric.name] += counter.result
    assert counters == {"rows_in": 12, "rows_dropped": 4, "rows_out": 8}
    for kind, folders in [(Lineage.SOURCE, [] if plain else ["in"]), (Lineage.SINK, ["out"])]:
        assert [name.rstrip("`").rpartition(str(tmp_path))[2] for name in Lineage.query(metrics, kind)] == [
            f"/{folder}" for folder in folders
        ]

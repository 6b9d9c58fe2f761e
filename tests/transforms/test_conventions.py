"""What all transforms have in common, with each other and with Beam's own."""

import copy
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
from beam_tensor.engine.transform import Source
from beam_tensor.transforms import TRANSFORMS
from scripts.list_transforms import FILES
from tests import conformance
from tests.etl import assert_balanced, pieces
from tests.support import SMALL_CHUNKS, chain, collect, pipeline, ragged_table, write_input

TABLE = ragged_table(12)
NAMES = sorted(TRANSFORMS.values())
TAKE_TABLES = [name for name in NAMES if not issubclass(getattr(bt, name), Source) and name != "FromRows"]


@pytest.fixture(autouse=True)
def _scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    return conformance.examples(tmp_path_factory.mktemp("examples"))


def test_every_transform_has_an_example_to_run(examples):
    public = {name for name in bt.__all__ if name[0].isupper() and issubclass(getattr(bt, name), beam.PTransform)}
    assert public == {*NAMES} == {*examples}


def test_all_give_the_same_in_a_chain_and_after_a_users_step_on_both_runners(tmp_path):
    """The first pipeline has each transform twice, and checks the type of every element."""
    ways = conformance.in_a_chain, conformance.on_record_batches
    chained, plain = conformance.results(pipeline("--runtime_type_check"), tmp_path, *ways)
    other_runner = pipeline("--runner=BundleBasedDirectRunner")

    assert [name for name in chained if not (chained[name] and plain[name])] == []
    assert conformance.results(other_runner, tmp_path, conformance.after_a_users_step) == [chained]
    for report in (each for results in plain.values() for each in results if isinstance(each, dict)):
        assert report["rows_out"] > 0
        assert_balanced(report)


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_the_lists_of_transforms_are_up_to_date(path):
    assert path.read_text() == FILES[path](), "Run `make lists`."


@pytest.mark.parametrize("name", TAKE_TABLES)
def test_a_stream_stays_in_its_windows_or_is_refused_while_building(name, examples):
    stream = test_stream.TestStream().add_elements([TABLE])
    tables = pipeline("--streaming") | stream | beam.WindowInto(beam.window.FixedWindows(5))
    try:
        outputs, refusal = conformance.leaves(examples[name].applied(tables)), None
    except bt.TensorError as error:
        outputs, refusal = [], str(error)
    assert refusal is None or "needs the whole data set" in refusal
    assert all(not output.is_bounded and output.windowing.windowfn == tables.windowing.windowfn for output in outputs)


@pytest.mark.parametrize("name", TAKE_TABLES)
def test_elements_of_another_type_are_refused_while_building(name, examples):
    rows = pipeline() | beam.Create([{"id": 1}])
    with pytest.raises(bt.TensorError, match="Put FromRows before this step"):
        _ = ({"a": rows} if name == "Concat" else rows) | copy.copy(examples[name].transform)


@pytest.mark.parametrize(
    ("element", "message"), [({"id": 1}, "not dict"), (bt.Chunk(TABLE), r"with_output_types\(beam_tensor.Chunk\)")]
)
def test_without_a_type_hint_they_are_refused_on_the_worker(element, message):
    with pytest.raises(bt.TensorError, match=message):
        collect(lambda p: p | beam.Impulse() | beam.Map(lambda _: element).with_output_types(Any) | bt.Pad("x", 12))


@pytest.mark.parametrize("name", NAMES)
def test_there_is_display_data(name, examples):
    assert DisplayData.create_from(examples[name].transform).to_proto()


@pytest.mark.parametrize("name", NAMES)
def test_building_is_quiet_and_types_the_output(name, examples, caplog):
    with warnings.catch_warnings(action="error"), caplog.at_level(logging.WARNING):
        warnings.filterwarnings("ignore", "tokenizers 0")
        outputs = conformance.leaves(conformance.one_by_one(pipeline(), examples[name]))

    assert {output.element_type for output in outputs} <= {beam.typehints.Dict[str, Any], bt.Chunk, pa.Table}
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

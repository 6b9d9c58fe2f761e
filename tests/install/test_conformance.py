"""The parts of the conformance suite that need dill or pandas."""

import apache_beam as beam
import pytest
from apache_beam.internal import pickler

import beam_tensor as bt
from tests import conformance
from tests.support import pipeline, ragged_table, write_input


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    return conformance.results(pipeline(), tmp_path_factory.mktemp("expected"), conformance.in_a_chain)


def test_all_run_under_dill(expected, tmp_path):
    """`dill_unsafe` is Beam's dill pickler without its check for one old release."""
    try:
        p = pipeline("--pickle_library=dill_unsafe")
        assert pickler.is_currently_dill()
        assert conformance.results(p, tmp_path, conformance.one_by_one) == expected
    finally:
        pickler.set_library("default")


@pytest.fixture
def interactive():
    from apache_beam.runners.interactive import interactive_beam as ib
    from apache_beam.runners.interactive.interactive_runner import InteractiveRunner
    from apache_beam.runners.portability.fn_api_runner import FnApiRunner

    p = beam.Pipeline(InteractiveRunner(FnApiRunner()))
    ib.watch({"p": p})  # as it watches a notebook's variables
    return p


def test_all_run_in_interactive_beam(expected, interactive, tmp_path):
    assert conformance.results(interactive, tmp_path, conformance.one_by_one) == expected


def test_interactive_beam_collects_the_rows_after_a_filter(interactive, tmp_path):
    from apache_beam.runners.interactive import interactive_beam as ib

    table = ragged_table(6)
    read = interactive | bt.ReadSequences(write_input(tmp_path, table)) | bt.Filter("id > 3")
    plain = interactive | beam.Create(table.to_pylist()) | bt.FromRows(table.schema) | "Plain" >> bt.Filter("id > 3")
    _ = plain | bt.Pad("x", 12)
    ib.watch(locals())

    kept = table.to_pylist()[4:]
    assert [row for chunk in ib.collect(read, raw_records=True) for row in chunk.table.to_pylist()] == kept
    assert [row for each in ib.collect(plain, raw_records=True) for row in each.to_pylist()] == kept

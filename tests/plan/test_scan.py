"""A stage that counts across chunks may drop rows, and later steps find them numbered again."""

from itertools import accumulate

import numpy as np

import beam_tensor as bt
from beam_tensor.chunks.accounting import drop_rows
from beam_tensor.engine.transform import Dropping, arguments_of
from beam_tensor.steps.scan import Scan
from beam_tensor.steps.step import Step
from tests.support import SMALL_CHUNKS, pipeline, ragged_table, read_manifest, read_rows, write_input


class EveryOtherOddStep(Step, Scan):
    name = "EveryOtherOdd"
    drops_rows, keeps_rows = True, False

    def __init__(self):
        pass

    def summarise(self, chunk):
        return int((chunk.table["id"].to_numpy() % 2).sum())

    def combine(self, summaries):
        return list(accumulate(summaries, initial=0))[:-1]

    def apply(self, chunk, before):
        is_odd = chunk.table["id"].to_numpy() % 2 == 1
        return drop_rows(chunk, is_odd & ((before + np.cumsum(is_odd)) % 2 == 0), "another odd one")


class EveryOtherOdd(Dropping):
    __init__ = arguments_of(EveryOtherOddStep)


def test_a_scan_that_drops_rows(tmp_path):
    source = write_input(tmp_path / "in", ragged_table(200), row_group_size=30)
    with pipeline(SMALL_CHUNKS) as p:
        kept, dropped = p | bt.ReadSequences(source) | EveryOtherOdd().with_dead_letters()
        _ = {"kept": kept | bt.Batch(7), "dropped": dropped} | bt.WriteTensors(tmp_path / "out")

    assert [row["id"] for row in read_rows(tmp_path / "out/kept")] == [id for id in range(200) if id % 4 != 3]
    assert sorted(row["id"] for row in read_rows(tmp_path / "out/dropped")) == list(range(3, 200, 4))
    assert read_manifest(tmp_path / "out/kept")["report"]["rows_dropped"] == 50

"""The report alone, for pipelines that do not end in WriteTensors."""

from collections.abc import Iterator
from typing import Any

import apache_beam as beam

from beam_tensor.chunks.chunk import Chunk
from beam_tensor.chunks.facts import require_finite
from beam_tensor.chunks.summary import Summary, summarise
from beam_tensor.engine.apply import apply
from beam_tensor.engine.boundary import as_chunks, facts_of
from beam_tensor.engine.exchange.share import funnel
from beam_tensor.engine.transform import displayed
from beam_tensor.storage.outputs.reporting import report_of


class Report(beam.PTransform):
    """Give the counts of rows and items that `WriteTensors` would record, as a PCollection of one dict.

    The counts are exact even if the runner retries work. It needs the whole data set, so the input must be bounded and
    in the global window.
    """

    def display_data(self) -> dict[str, Any]:
        return displayed({})

    def expand(self, pcoll: beam.PCollection) -> beam.PCollection:
        require_finite("Report", facts_of(pcoll))
        summaries = as_chunks(pcoll) | "Summarise" >> apply(_summarise, Summary)
        # From an impulse, so that there is a report even if there was no element at all.
        gathered = beam.pvalue.AsList(funnel(summaries, "Funnel"))
        return pcoll.pipeline | beam.Impulse() | "Total" >> apply(_total, dict[str, Any], gathered)


def _summarise(chunk: Chunk) -> Iterator[Summary]:
    yield summarise(chunk)


def _total(_: bytes, summaries: list[Summary]) -> Iterator[dict[str, Any]]:
    yield report_of(summaries).model_dump(mode="json")

"""A streaming job that pads requests for a model, and prints a score for each.

So that it runs anywhere, the stream is a replay of made-up JSON messages. `ScoreRequests` takes any PCollection of such
messages, such as the one that `beam.io.ReadFromPubSub` gives.

    python pipelines/streaming_inference.py --runner=BundleBasedDirectRunner
"""

import argparse
import json
from collections.abc import Iterator, Sequence
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
from apache_beam.ml.inference.base import ModelHandler, RunInference
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.testing.test_stream import TestStream

import beam_tensor as bt

REQUEST = pa.schema({"id": pa.int64(), "input_ids": pa.list_(pa.int32())})
VOCABULARY, LENGTH, WINDOW_SECONDS = 1000, 16, 5


class MeanWeight(ModelHandler):
    """A model as small as can be: one weight per token, averaged over a row's real tokens."""

    def load_model(self) -> np.ndarray:
        return np.linspace(-1, 1, VOCABULARY)

    def run_inference(self, batch: Sequence[dict[str, Any]], model: np.ndarray, inference_args: Any = None) -> Any:
        ids, mask = (np.stack([row[name] for row in batch]) for name in ("input_ids", "attention_mask"))
        scores = (model[ids] * mask).sum(axis=1) / np.maximum(1, mask.sum(axis=1))
        return [{"id": int(row["id"]), "score": float(score)} for row, score in zip(batch, scores, strict=True)]


class ScoreRequests(beam.PTransform):
    def expand(self, messages: beam.PCollection) -> beam.PCollection:
        return (
            messages
            | beam.Map(json.loads)
            | beam.WindowInto(beam.window.FixedWindows(WINDOW_SECONDS))
            | bt.FromRows(REQUEST)
            | bt.Pad("input_ids", LENGTH, overflow="truncate", keep="end", mask_column="attention_mask")
            | bt.ToArrays(per="row")
            | RunInference(MeanWeight())
        )


def requests(count: int) -> Iterator[dict[str, Any]]:
    random = np.random.default_rng(0)
    for id in range(count):
        yield {"id": id, "input_ids": random.integers(VOCABULARY, size=random.integers(1, 2 * LENGTH)).tolist()}


def replay(count: int) -> TestStream:
    """One request a second."""
    stream = TestStream()
    for second, request in enumerate(requests(count)):
        stream.advance_watermark_to(second + 1).add_elements([json.dumps(request).encode()])
    return stream.advance_watermark_to_infinity()


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--requests", type=int, default=12)
    arguments, beam_options = parser.parse_known_args(argv)

    with beam.Pipeline(options=PipelineOptions(beam_options, streaming=True)) as p:
        _ = p | replay(arguments.requests) | ScoreRequests() | beam.Map(json.dumps) | beam.Map(print)


if __name__ == "__main__":
    main()

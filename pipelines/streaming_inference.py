"""A streaming job that turns events into each user's sessions, and prints a model's score for each session.

Items get the ids that they had in training, from the vocabulary that the training job saved. So that it runs anywhere,
the stream is a replay of made-up JSON messages. `ScoreSessions` takes any PCollection of such messages whose event
times are set, such as the one that `beam.io.ReadFromPubSub` gives.

    beam-tensor run configs/next_item.yaml
    python pipelines/streaming_inference.py out-next-item/_fitted/item.parquet
"""

import argparse
import json
from collections.abc import Iterator, Sequence
from typing import Any

import apache_beam as beam
import numpy as np
from apache_beam.ml.inference.base import KeyedModelHandler, ModelHandler, RunInference
from apache_beam.testing.test_stream import TestStream
from apache_beam.transforms.window import Sessions, TimestampedValue

import beam_tensor as bt

EVENT = {"user": "string", "item": "string"}
LENGTH, GAP_SECONDS = 4, 60


class MeanId(ModelHandler):
    """A stand-in for a model, whose score is the mean of a session's real item ids."""

    def load_model(self) -> None:
        return None

    def run_inference(self, batch: Sequence[dict[str, Any]], model: None, inference_args: Any = None) -> Any:
        ids, mask = (np.stack([row[name] for row in batch]) for name in ("item", "mask"))
        scores = (ids * mask).sum(axis=1) / mask.sum(axis=1)
        return [{"user": row["user"], "score": float(score)} for row, score in zip(batch, scores, strict=True)]


class ScoreSessions(beam.PTransform):
    def __init__(self, vocabulary: str) -> None:
        super().__init__()
        self._vocabulary = vocabulary

    def expand(self, messages: beam.PCollection) -> beam.PCollection:
        return (
            messages
            | beam.Map(json.loads)
            | beam.WindowInto(Sessions(GAP_SECONDS))
            | bt.FromRows(EVENT, extra="ignore")
            | bt.Group("user", max_length=LENGTH)  # the latest items, in the order of their event times
            | bt.Vocabulary("item", load=self._vocabulary)
            | bt.Pad("item", LENGTH, side="left", mask_column="mask")
            | bt.ToArrays()
            # RunInference joins rows into batches, so each one takes its session's start along as a key.
            | beam.Map(lambda row, window=beam.DoFn.WindowParam: (int(window.start), row))
            | RunInference(KeyedModelHandler(MeanId()))
            | beam.MapTuple(lambda start, scored: {**scored, "start": start})
        )


def events(count: int) -> Iterator[dict[str, Any]]:
    """Yield an event of one of three users every 15 seconds. The items are named as in the sample log."""
    random = np.random.default_rng(0)
    for number in range(count):
        yield {"time": 15 * number, "user": f"u{random.integers(3)}", "item": f"sku-{random.integers(10)}"}


def replay(count: int) -> TestStream:
    """Messages come in threes, the latest first, and the watermark follows."""
    stream, waiting = TestStream(coder=beam.coders.BytesCoder()), list(events(count))
    for first in range(0, count, 3):
        some = waiting[first : first + 3][::-1]
        stream.add_elements([TimestampedValue(json.dumps(event).encode(), event["time"]) for event in some])
        stream.advance_watermark_to(some[0]["time"] + 1)
    return stream.advance_watermark_to_infinity()


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("vocabulary", help="the file _fitted/item.parquet of the training job's output")
    parser.add_argument("--events", type=int, default=30)
    arguments, beam_options = parser.parse_known_args(argv)

    with bt.make_pipeline(["--runner=BundleBasedDirectRunner", "--streaming", *beam_options]) as p:
        messages = p | replay(arguments.events).with_output_types(bytes)
        _ = messages | ScoreSessions(arguments.vocabulary) | beam.Map(json.dumps) | beam.Map(print)


if __name__ == "__main__":
    main()

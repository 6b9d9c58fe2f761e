"""What can be tested without Beam's `yaml` extra. Whole YAML pipelines are in tests/install."""

import apache_beam as beam
import pytest

import beam_tensor as bt
from beam_tensor.transforms import beam_yaml
from tests.support import collect, ragged_table


def test_error_handling_gives_dropped_rows_as_beam_yaml_errors():
    def build(p):
        rows = p | beam.Create(ragged_table(2).to_pylist()) | bt.FromRows(ragged_table(0).schema)
        outputs = rows | beam_yaml.pad(columns="x", length=3, overflow="drop", error_handling={"output": "long"})
        return outputs["long"] | beam.Reshuffle() | beam.Map(lambda error: (error.element.id, error.msg))

    assert collect(build) == [(1, "x is longer than 3")]


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"error_handling": {"output": "bad"}}, "Set a policy to drop"),
        ({"remainder": "drop", "error_handling": {"output": "bad", "threshold": 0.1}}, "only the key `output`"),
    ],
)
def test_error_handling_that_would_do_nothing_is_refused(config, message):
    with pytest.raises(bt.TensorError, match=message):
        beam_yaml.batch(size=2, **config)

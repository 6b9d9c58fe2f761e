"""What a node of a plan becomes in a pipeline."""

from dataclasses import replace
from typing import NamedTuple

import apache_beam as beam

from beam_tensor.engine.apply import count_in_metrics
from beam_tensor.plan.account import Account


class Lowered(NamedTuple):
    # Its chunks; for a node that gives fitted tables, pairs of a name and a table.
    main: beam.PCollection
    # Plain tables, from each place at which it may drop rows.
    dead_letters: tuple[beam.PCollection, ...] = ()


def with_metrics(account: Account) -> Account:
    return replace(account, observe=count_in_metrics)

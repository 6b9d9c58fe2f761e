"""`beam-tensor head` and `bt.head`."""

import argparse
import os

import pyarrow as pa

from beam_tensor.arguments import check_count
from beam_tensor.cli.display import short_path, show
from beam_tensor.cli.inputs import Settings, parse_settings, read_with_settings
from beam_tensor.cli.matches import match_facts
from beam_tensor.cli.stores import outputs_at
from beam_tensor.cli.token_text import TRAINED, token_readers
from beam_tensor.cli.values import describe_value
from beam_tensor.storage.head import input_head, output_head
from beam_tensor.storage.store import absolute
from beam_tensor.storage.stores import store_for


def head(path: str | os.PathLike[str], rows: int = 5, *, settings: Settings | None = None) -> pa.Table:
    """Return the first rows of an input or an output, as they are stored. Of an output with splits, name one.

    `settings` are arguments of `ReadSequences`, such as `{"csv": {"delimiter": ";"}}`. With any, the path is an input.
    """
    rows, path = check_count("head: rows", rows, least=0), absolute(path)
    store = store_for(path)
    if not settings and outputs_at(store, path):
        return output_head(store, path, rows)
    return read_with_settings(lambda options: input_head(store, path, options, rows), settings or {})


def command(arguments: argparse.Namespace) -> None:
    path, settings = absolute(arguments.path), parse_settings(arguments.settings)
    for place in outputs_at(store_for(path), path) or [path]:
        table = head(place, arguments.rows, settings=settings)
        readers = token_readers(table.schema, arguments.tokenizer)
        legend = f" ({'trained tokens'.join(TRAINED)})" if any(reader.labels for reader in readers.values()) else ""
        show(short_path(place) + (legend if table.num_rows else ": no rows"), [])
        for row in range(table.num_rows):
            facts = []
            for field, column in zip(table.schema, table.columns, strict=True):
                if field.name in readers and column[row].is_valid:
                    lines = readers[field.name].lines(table.slice(row, 1), arguments.full)
                else:
                    lines = [describe_value(field, column[row], arguments.full)]
                facts += [("" if index else field.name, line) for index, line in enumerate(lines)]
                facts += match_facts(table.slice(row, 1), field.name, arguments.full)
            show(f"Row {row}", facts)

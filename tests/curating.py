"""Running a curation step in memory, and made-up pages for it."""

import re

import pyarrow as pa

from beam_tensor.chunks.chunk import Chunk, Numbering
from beam_tensor.chunks.facts import Facts
from beam_tensor.chunks.summary import summarise
from beam_tensor.chunks.tally import count_input
from beam_tensor.plan.builder import Builder
from beam_tensor.plan.calls import StepCall
from beam_tensor.plan.graph import Node, Plan
from beam_tensor.plan.operations.sources import Given
from beam_tensor.plan.run_here import Result, run_here
from beam_tensor.storage.outputs.reporting import report_of
from tests.planning import SETTINGS


def curate(step, columns, *arguments, **keywords):
    """Return the rows that a step keeps, its dead letters and its counts. The rows get an `id`."""
    table = pa.table(columns)
    table = table.append_column("id", pa.array(range(table.num_rows), pa.int64()))
    known = Facts(table.schema, table.num_rows, table.nbytes)
    source = Node.of(Given(label="", cut=SETTINGS.cut, fingerprint="rows", known=known))
    kept, dropped, _ = Builder(SETTINGS).apply(StepCall.of(step, *arguments, **keywords), source, "step", "reason")
    chunk = Chunk(table, numbering=Numbering("rows", table.num_rows, 1), tally=count_input(table))
    results = run_here(Plan((kept, dropped), SETTINGS), {source: Result(chunk)})
    letters = [row for table in results[dropped].dead_letters for row in table.to_pylist()]
    return results[kept].chunk.table, letters, report_of([summarise(results[kept].chunk)]).steps[-1]


def page(random, words):
    return " ".join(f"w{number}" for number in random.integers(10**6, size=words))


def edited(random, text, changes):
    words = text.split()
    for place in random.choice(len(words), changes, replace=False):
        words[place] = page(random, 1)
    return " ".join(words)


def plain_words(text):
    return re.findall(r"[^\W_]+", text.lower().replace("'", ""))


def runs_of(words, ngram):
    return {tuple(words[at : at + ngram]) for at in range(len(words) - ngram + 1)}


def chat(*contents, system=None):
    turns = [{"role": ("user", "assistant")[at % 2], "content": content} for at, content in enumerate(contents)]
    return [{"role": "system", "content": system}] * bool(system) + turns

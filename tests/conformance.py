"""Every public transform in one pipeline, applied in several ways that must all give the same result.

Nothing is listed here. A transform's case is the first `show` or `run` in its entry in the manual, up to the transform.
"""

import contextlib
import copy
import doctest
import operator
import pickle
import uuid
from collections.abc import Mapping
from functools import reduce
from pathlib import Path
from typing import NamedTuple

import apache_beam as beam
import pyarrow as pa
import pyarrow.parquet as pq

import beam_tensor as bt
from beam_tensor.engine.transform import Chain
from tests.manual import FENCE, PAGES, blocks, entries
from tests.support import chain
from tests.tokenizing import write_tokenizer

# The manual names these. Tiny ones stand in for them.
MODELS = ("HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2")


class Example(NamedTuple):
    folder: Path  # where its relative paths start
    steps: list  # from the source to the transform

    @property
    def transform(self):
        return self.steps[-1]

    def applied(self, tables):
        """Apply all but the source."""
        with contextlib.chdir(self.folder):
            return chain(tables, map(copy.copy, self.steps[1:]))


class _Shown(Exception):
    pass


def examples(root):
    """Return an example for each transform. One whose own entry has no `show` takes it from another's."""
    found = {}
    for page in PAGES:
        files = [block for block in blocks(page) if block.title]
        for name, text in entries(page).items():
            (folder := root / page.stem / name).mkdir(parents=True)
            with contextlib.chdir(folder):
                steps = _steps_shown(text, files)
            for end, step in enumerate(steps, 1):
                if (kind := type(step).__name__) == name or (kind in bt.__all__ and kind not in found):
                    found[kind] = Example(folder, steps[:end])
    return found


def _steps_shown(entry, files):
    def rows(**columns):
        pq.write_table(pa.table(columns), "in.parquet")
        return bt.ReadSequences("in.parquet")

    def show(steps):
        raise _Shown(steps)

    for file in files:
        Path(file.title).parent.mkdir(exist_ok=True)
        Path(file.title).write_text(file.code)
    for model in MODELS:
        if model in entry:
            write_tokenizer(model)
    code = "".join(code for language, _, code in FENCE.findall(entry) if language == "python")
    if "show(" in code or "run(" in code:
        try:
            source = "".join(example.source for example in doctest.DocTestParser().get_examples(code))
            exec(source, {"beam": beam, "bt": bt, "pa": pa, "pq": pq, "rows": rows, "show": show, "run": show})
        except _Shown as shown:
            return _links(*shown.args)
    return []


def _links(transform):
    parts = transform.links if isinstance(transform, Chain) else getattr(transform, "_parts", None)
    return [transform] if parts is None else [link for part in parts for link in _links(part)]


def in_a_chain(start, example):
    with contextlib.chdir(example.folder):
        return start | reduce(operator.or_, example.steps)


def one_by_one(start, example):
    with contextlib.chdir(example.folder):
        return chain(start, map(copy.copy, example.steps))  # Beam ties some transforms to their first pipeline


def after_a_users_step(start, example):
    """What was known of the rows while the pipeline was built is then lost."""

    def passed_on(name, pcoll):
        return pcoll | f"User's {name}" >> beam.Map(lambda element: element).with_output_types(pcoll.element_type)

    with contextlib.chdir(example.folder):
        before = chain(start, example.steps[:-1])
        if isinstance(before, Mapping):
            return {name: passed_on(name, pcoll) for name, pcoll in before.items()} | example.transform
        return (passed_on("", before) if example.steps[:-1] else before) | example.transform


def on_record_batches(start, example):
    """The rows then have another order, so the result is a report, for the transforms that can be followed by one."""
    with contextlib.chdir(example.folder):
        rows = start | example.steps[0]
    if rows.element_type is bt.Chunk:
        rows = rows | "Plain" >> beam.FlatMap(lambda chunk: chunk.table.to_batches(2)).with_output_types(pa.RecordBatch)
    output = leaves(example.applied(rows))[0]
    return output | "Total" >> bt.Report() if output.element_type in (bt.Chunk, pa.Table) else output


def leaves(output):
    return list(output.values()) if isinstance(output, Mapping) else [output]


class _Case(beam.PTransform):
    def __init__(self, way, example, saved):
        super().__init__()
        self._way, self._example, self._saved = way, example, saved

    def expand(self, start):
        outputs = enumerate(leaves(self._way(start, self._example)))
        return tuple(output | f"Save {index}" >> beam.Map(_save, str(self._saved), index) for index, output in outputs)


def _save(element, folder, output):
    Path(folder, uuid.uuid4().hex).write_bytes(pickle.dumps((output, element)))


def results(pipeline, root, *ways):
    """Run a pipeline with every example in each way, and return for each way what each transform gave."""
    saved = {way: {} for way in ways}
    for way in ways:
        for name, example in examples(root / way.__name__).items():
            (folder := root / way.__name__ / f"{name}.result").mkdir()
            _ = pipeline | f"{name} {way.__name__}" >> _Case(way, example, folder)
            saved[way][name] = folder
    pipeline.run().wait_until_finish()
    return [{name: _read(folder) for name, folder in saved[way].items()} for way in ways]


def _read(folder):
    elements = [pickle.loads(path.read_bytes()) for path in folder.iterdir()]
    chunks = [(output, element) for output, element in elements if isinstance(element, bt.Chunk)]
    if chunks:
        chunks.sort(key=lambda pair: (pair[0], pair[1].extent.start))
        return [f"{output}: {row}" for output, chunk in chunks for row in chunk.table.to_pylist()]
    return sorted((value for _, element in elements for value in _values(element)), key=repr)


def _values(element):
    if isinstance(element, pa.Table):
        return list(map(repr, element.to_pylist()))
    if "rows_in" in element:  # a report
        return [element]
    return [element["digest"] if "digest" in element else repr(element)]

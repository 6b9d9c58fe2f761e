"""Counting the rows of text files whose types were declared, which workers do in place of the launcher."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from beam_tensor.errors import TensorError
from beam_tensor.storage.inputs.formats import KEYED_FORMATS, TEXT_FORMATS, reading
from beam_tensor.storage.inputs.fragments import Count, Fragment
from beam_tensor.storage.inputs.listing import printable
from beam_tensor.storage.inputs.missing_columns import check_missing_columns
from beam_tensor.storage.inputs.options import ReadOptions
from beam_tensor.storage.inputs.plan import InputFile, ReadPlan
from beam_tensor.storage.store import Store

_CHUNKS_PER_RANGE = 4


class ByteRange(NamedTuple):
    file_index: int
    file: InputFile
    begin: int
    end: int | None  # None is the end of the file


class CountedRange(NamedTuple):
    file_index: int
    begin: int
    counts: Sequence[Count]


def ranges_to_count(
    store: Store, files: Sequence[InputFile], options: ReadOptions, chunk_bytes: int
) -> Iterator[ByteRange]:
    step = _CHUNKS_PER_RANGE * chunk_bytes
    for index, file in enumerate(files):
        if file.fragments is None:
            is_splittable = TEXT_FORMATS[file.format].is_splittable(file.source(store, options))
            cuts = list(range(step, file.size, step)) if is_splittable else []
            yield from (
                ByteRange(index, file, begin, end) for begin, end in zip([0, *cuts], [*cuts, None], strict=True)
            )


def count_range(store: Store, options: ReadOptions, chunk_bytes: int, range: ByteRange) -> CountedRange:
    with reading(range.file.path):
        counts = TEXT_FORMATS[range.file.format].count(
            range.file.source(store, options), range.begin, range.end, chunk_bytes
        )
    return CountedRange(range.file_index, range.begin, counts)


def with_counts(files: Sequence[InputFile], options: ReadOptions, counted: Iterable[CountedRange]) -> list[InputFile]:
    """Give the files their fragments. A range that a runner counted twice is taken once."""
    files, found, keys_by_file = list(files), set[str](), []
    distinct = {(range.file_index, range.begin): range.counts for range in counted}
    for index, places in groupby(sorted(distinct), key=lambda place: place[0]):
        quoted, lines, fragments, keys = False, 0, list[Fragment](), set[str]()
        for place in places:
            count = distinct[place][quoted]
            fragments += (fragment._replace(line=lines + fragment.line) for fragment in count.fragments)
            quoted, lines, keys = count.ends_quoted, lines + count.lines, keys | (count.keys or set())
        partition = tuple((key, value) for key, value in files[index].partition if key not in keys)
        files[index] = files[index]._replace(fragments=fragments, partition=partition)
        found |= keys | dict(partition).keys()
        if fragments and files[index].format in KEYED_FORMATS:
            keys_by_file.append((printable(files[index].path), keys | dict(partition).keys()))
    # Without a header, this is the first time that a misspelt name can show.
    searched = all(file.format in KEYED_FORMATS for file in files) and any(file.fragments for file in files)
    if searched and (missing := options.declared_names.intersection(options.columns or ()) - found):
        raise TensorError(f"ReadSequences: no line has the key {min(missing)!r}. Mend `columns`.")
    check_missing_columns(keys_by_file, options)
    return files


def counted_here(store: Store, plan: ReadPlan, chunk_bytes: int) -> ReadPlan:
    """Do the workers' counting in this process, for a read outside a job."""
    if plan.rows is not None:
        return plan
    ranges = ranges_to_count(store, plan.files, plan.options, chunk_bytes)
    counted = (count_range(store, plan.options, chunk_bytes, range) for range in ranges)
    return replace(plan, files=with_counts(plan.files, plan.options, counted))

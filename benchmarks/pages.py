"""The inputs of the curation benchmarks. Each is a folder of Parquet files with an `id` and a `text`."""

from collections.abc import Callable, Iterator
from importlib import metadata
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from beam_tensor.arrow.row_hash import hash_values
from pipelines import make_data

EDITS = np.array([0, 0.003, 0.01, 0.03, 0.1, 0.3])
_FILE_ROWS, _GROUP_ROWS = 25_000, 10_000
_SECTION_CHARACTERS = 1500


def web(rows: int) -> Iterator[pa.Table]:
    """Pages of 60 to 720 words. Each fifth copies the page `original`, with the share `edits` of its words changed."""
    for ids in _files(rows):
        is_copy = ids % 5 == 4
        earlier = (_uniform(ids, "earlier") * ids).astype(np.int64)
        original = np.where(is_copy, earlier // 5 * 5 + earlier % 5 % 4, ids)
        edits = EDITS[ids // 5 % len(EDITS)] * is_copy
        lengths = (60 * 12 ** _uniform(original, "length")).astype(np.int64)
        offsets, owners = np.append(0, lengths.cumsum()), np.repeat(np.arange(len(ids)), lengths)
        places = np.arange(offsets[-1]) - offsets[owners]
        is_edited = np.random.default_rng(ids[0]).random(len(owners), np.float32) < edits[owners]
        keys = np.where(is_edited, ids[owners], original[owners]) << 10 | places
        words = make_data._words().take((len(make_data._words()) ** _uniform(keys, "word")).astype(np.int64) - 1)
        text = pc.binary_join(pa.ListArray.from_arrays(offsets, words), " ")
        yield pa.table({"id": ids, "text": text, "original": original, "edits": edits})


def copies(rows: int) -> Iterator[pa.Table]:
    """One page again and again. Every other copy ends in a number of its own, so half are not exact."""
    page = " ".join(make_data._words()[100:330].to_pylist())
    for ids in _files(rows):
        yield pa.table({"id": ids, "text": pc.binary_join_element_wise(page, pa.array(ids % 2 * ids).cast("str"), " ")})


def manuals(rows: int) -> Iterator[pa.Table]:
    """Real text, cut at paragraphs: Python's language reference, and the descriptions of the installed packages."""
    sections = []
    for document in [
        *topics.values(),
        *sorted(each.metadata.json.get("description", "") for each in metadata.distributions()),
    ]:
        sections.append("")
        for paragraph in document.split("\n\n"):
            sections += [""] * (len(sections[-1]) >= _SECTION_CHARACTERS)
            sections[-1] += paragraph + "\n\n"
    texts = [section.strip() for section in sections if section.strip()]
    texts = texts[:: -(-len(texts) // rows)]
    yield pa.table({"id": range(len(texts)), "text": texts})


def input_in(scratch: Path, make: Callable[[int], Iterator[pa.Table]], rows: int) -> Path:
    folder = scratch / f"{make.__name__}-{rows}"
    if not folder.exists():
        (partial := scratch / "partial" / folder.name).mkdir(parents=True, exist_ok=True)
        for number, table in enumerate(make(rows)):
            pq.write_table(table, partial / f"part-{number:05d}.parquet", row_group_size=_GROUP_ROWS)
        partial.rename(folder)
    return folder


def _files(rows: int) -> list[np.ndarray]:
    return np.array_split(np.arange(rows), -(-rows // _FILE_ROWS))


def _uniform(keys: np.ndarray, purpose: str) -> np.ndarray:
    """Return a number in [0, 1) that depends only on its key, so that any file can copy a page of another."""
    return hash_values(pa.array(keys), seed=int.from_bytes(purpose.encode())) / 2.0**64

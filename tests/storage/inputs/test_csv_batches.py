"""Small CSV files are described in batches, which must give what describing each of them alone does."""

import gzip
import random

import pyarrow as pa
import pytest

from beam_tensor.errors import TensorError
from beam_tensor.storage.inputs import csv_batches, csv_file
from tests.reading import chunks_of, plan, read

CELLS = [
    ["1", "-7", "", "NA"],
    ["1.5", "2.50", "1e3", "nan"],
    ["007", "18446744073709551615", "9007199254740993"],
    ["true", "FALSE", ""],
    ["2024-01-02", "2024-01-02 03:04:05", "2024-01-02T03:04:05.25"],
    ["2024-01-02T03:04:05Z", "2024-01-02 03:04:05 UTC"],
    ["1/22/2024", "1/2/2024 3:04", "NULL"],
    ["word", '"two\nlines"', '"a ""b"", c"', "é"],
    ["-", "$12", "3"],
]
FAULTS = ['1,"open', "1,2,3", '1,"a"b', "id,value", "1,\udcff", " , ", ""]


def write_files(folder, rng):
    pools = rng.sample(CELLS, rng.choice([1, 1, 2]))
    for index in range(rng.randint(2, 5)):
        pool = rng.choice(pools)
        rows = [f"{row},{rng.choice(pool)}" for row in range(rng.randint(0, 3))]
        if rng.random() < 0.1:
            rows.insert(rng.randint(0, len(rows)), rng.choice(FAULTS))
        header, end = rng.choice(["id,value"] * 8 + ["value,id", "id,value,"]), rng.choice(["\n", "\r\n", "\r"])
        text = rng.choice(["", "", "\ufeff"]) + end.join([header, *rows]) + rng.choice([end, ""])
        content = text.replace(",", rng.choice(",,,;")).encode(errors="surrogateescape")
        if rng.random() < 0.2:
            (folder / f"{index}.csv.gz").write_bytes(gzip.compress(content))
        else:
            (folder / f"{index}.csv").write_bytes(content)


def outcome(folder, options):
    try:
        planned = plan(folder, **options)
        fragments = [[(part.locator, part.rows) for part in file.fragments or ()] for file in planned.files]
        rows = [chunk.table.to_pylist() for chunk in chunks_of(folder, **options)]
        return planned.schema.serialize().to_pybytes(), fragments, repr(rows)
    except TensorError as error:
        return str(error)


@pytest.mark.parametrize(
    "options", [{}, {"bad_rows": "drop"}, {"columns": ["id"]}, {"types": {"id": "int64", "value": "string"}}], ids=str
)
def test_a_batch_gives_what_its_files_give_alone(tmp_path, monkeypatch, options):
    refused = 0
    for seed in range(60):
        (folder := tmp_path / str(seed)).mkdir()
        write_files(folder, random.Random(seed))
        together = outcome(folder, options)
        with monkeypatch.context() as patch:
            patch.setattr(csv_batches, "MAX_FILE_BYTES", -1)
            assert together == outcome(folder, options), seed
        refused += isinstance(together, str)
    assert 0 < refused < 45


def test_many_files_take_few_calls_of_the_parser_and_the_last_cell_still_counts(tmp_path, monkeypatch):
    for index in range(300):
        (tmp_path / f"{index:03d}.csv").write_text(f"id,value\n{index},{0.5 if index == 299 else 1}")
    calls, cells = [], csv_file.CsvFile.cells
    monkeypatch.setattr(csv_file.CsvFile, "cells", lambda *arguments: calls.append(1) or cells(*arguments))
    assert plan(tmp_path).schema == pa.schema({"id": pa.int64(), "value": pa.float64()})
    assert len(calls) == 3
    assert read(tmp_path).to_pydict() == {"id": list(range(300)), "value": [1] * 299 + [0.5]}


def test_a_quote_left_open_is_not_closed_by_the_next_file(tmp_path):
    (tmp_path / "a.csv").write_text('id,text\n1,fine\n2,"open\n')
    (tmp_path / "b.csv").write_text('id,text\n3,inches"\n')
    with pytest.raises(TensorError, match=r"a\.csv\. In line 3, a cell has no closing quote"):
        plan(tmp_path)

"""JSON Lines as an output: what Python's own parser finds there, and what we read back."""

import datetime
import decimal
import json
import math

import numpy as np
import pyarrow as pa
import pytest

import beam_tensor as bt
from beam_tensor.arrow.bfloat16 import DTYPE
from beam_tensor.errors import TensorError
from beam_tensor.storage.outputs.staging import check_storable
from beam_tensor.storage.outputs.step import WriteStep
from tests.reading import read
from tests.storage.written import write_output

PLAIN = pa.table(
    {
        'a "key"\n': ["".join(map(chr, range(200))), "", None, "日本語 🙂 \u2028"],
        "id": pa.array([2**64 - 1, 0, None, 2**53 + 1], pa.uint64()),
        "small": pa.array([-128, None, 0, 127], pa.int8()),
        "single": pa.array([0.1, 7.038531e-26, None, 3e38], pa.float32()),
        "flag": [True, None, False, True],
        "nothing": pa.nulls(4),
        "lists": [[[None, 1.0], [], None], None, [], [[-0.0]]],
        "fixed": pa.array([[1, 2], None, [3, None], [5, 6]], pa.list_(pa.int32(), 2)),
        "chat": [[{"role": "user", "n": None}, None], [], None, [{"role": None, "n": 1}]],
        "meta": [{"inner": {"a": "x"}}, None, {"inner": None}, {"inner": {"a": None}}],
    }
)


def lines_of(folder):
    return [line for path in sorted(folder.glob("part-*")) for line in pa.input_stream(str(path)).read().splitlines()]


@pytest.mark.parametrize("format", ["jsonl", "jsonl.gz"])
@pytest.mark.parametrize("shard_rows", [1, 3])
def test_any_parser_finds_the_rows_and_we_find_their_types_too(tmp_path, format, shard_rows):
    write_output(tmp_path, PLAIN, format, shard_rows)
    assert list(map(json.loads, lines_of(tmp_path))) == PLAIN.to_pylist()
    assert read(tmp_path).equals(PLAIN)
    assert bt.head(tmp_path, 3).equals(PLAIN[:3])


def test_floats_keep_every_bit_and_stay_floats(tmp_path):
    drawn = np.random.default_rng(0).integers(2**64, size=5000, dtype=np.uint64).view(np.float64)
    values = [*drawn[~np.isnan(drawn)].tolist(), 1.0, -0.0, 1e21, 2.0**53, 5e-324, math.inf, -math.inf, math.nan]
    write_output(tmp_path, pa.table({"x": values}), "jsonl", 10_000)
    assert [repr(json.loads(line)["x"]) for line in lines_of(tmp_path)] == list(map(repr, values))
    assert list(map(repr, read(tmp_path)["x"].to_pylist())) == list(map(repr, values))


def test_types_that_json_lacks(tmp_path):
    columns = {
        "at": (
            pa.array([1_700_000_000_000_000_001], pa.timestamp("ns", "Asia/Tokyo")),
            '"2023-11-14T22:13:20.000000001Z"',
        ),
        "local": (pa.array([0], pa.timestamp("s")), '"1970-01-01T00:00:00"'),
        "day": (pa.array([datetime.date(2024, 2, 29)]), '"2024-02-29"'),
        "clock": (pa.array([datetime.time(8, 30, 0, 5)]), '"08:30:00.000005"'),
        "wait": (pa.array([90], pa.duration("s")), "90"),
        "price": (pa.array([decimal.Decimal("12345678901234567890.10")]), "12345678901234567890.10"),
        "half": (pa.array(np.array([1.5], np.float16)), "1.5"),
        "map": (pa.array([[("k", 1)]], pa.map_(pa.string(), pa.int8())), '[{"key":"k","value":1}]'),
    }
    table = pa.table({name: array for name, (array, _) in columns.items()})
    brain = pa.field("brain", pa.list_(pa.uint16()), metadata={DTYPE: "bfloat16"})
    table = table.append_column(brain, pa.array([[0x3FC0]], brain.type))
    write_output(tmp_path, table, "jsonl")
    members = ",".join(f'"{name}":{text}' for name, (_, text) in columns.items())
    assert lines_of(tmp_path) == [f'{{{members},"brain":[1.5]}}'.encode()]
    assert read(tmp_path).equals(table)


def test_an_output_without_rows_keeps_its_schema(tmp_path):
    assert read(write_output(tmp_path, PLAIN[:0], "jsonl")).schema == PLAIN.schema


def test_what_json_cannot_hold_is_refused(tmp_path):
    with pytest.raises(TensorError, match="jsonl cannot hold column 'image' of type binary"):
        check_storable("jsonl", pa.schema({"image": pa.binary()}))
    with pytest.raises(TensorError, match="no place for batches"):
        check_storable("jsonl", PLAIN.schema, batched=True)
    with pytest.raises(TensorError, match="years 0 to 9999"):
        write_output(tmp_path, pa.table({"at": pa.array([1_700_000_000_000], pa.timestamp("s"))}), "jsonl")


def test_other_programs_may_name_their_files_as_we_do(tmp_path):
    (tmp_path / "part-00000000.jsonl").write_text('{"a": 1}\n')
    assert read(tmp_path).to_pylist() == bt.head(tmp_path).to_pylist() == [{"a": 1}]
    (tmp_path / "_beam-tensor-journal-run").write_text("[]")
    with pytest.raises(TensorError, match="unfinished output"):
        read(tmp_path)


def test_each_branch_may_have_its_own_format():
    step = WriteStep("out", {"clean": "jsonl", "tokens": "megatron", "tokens/test": "arrow"})
    outputs = step.outputs(["clean", "tokens/train", "tokens/test"], "run")
    assert [(it.format, it.shard_bytes) for it in outputs] == [("jsonl", None), ("megatron", 4 << 30), ("arrow", None)]
    with pytest.raises(TensorError, match="no entry for 'other'"):
        step.outputs(["clean", "tokens/test", "other"], "run")
    with pytest.raises(TensorError, match=r"names 'clean', which is no split or branch\. Did you mean 'cleaned'"):
        step.outputs(["cleaned", "tokens/test"], "run")

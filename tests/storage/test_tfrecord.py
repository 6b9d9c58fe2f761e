"""TFRecord in both directions, against protobuf's encoder, a plain CRC and files that TensorFlow wrote."""

import datetime
import functools
import random
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from beam_tensor.arrow.bfloat16 import DTYPE
from beam_tensor.errors import TensorError
from beam_tensor.storage.inputs.bad_rows import DropNoted
from beam_tensor.storage.outputs.staging import check_storable
from tests.example_proto import example_class
from tests.reading import chunks_of, read
from tests.storage.tensorflow.write_samples import ROWS
from tests.storage.written import write_output

SAMPLES = Path(__file__).with_name("tensorflow")
SCHEMA = pa.schema({"ids": pa.list_(pa.int64()), "score": pa.list_(pa.float32()), "words": pa.list_(pa.binary())})
KINDS = {"ids": "int64_list", "score": "float_list", "words": "bytes_list"}
EXAMPLES = {packed: example_class(packed) for packed in (True, False)}


def example(row, packed=True, **kinds):
    kinds = KINDS | kinds
    entries = [{"key": key, "value": {kinds[key]: {"value": items}}} for key, items in row.items()]
    return EXAMPLES[packed](features={"feature": entries}).SerializeToString()


@functools.cache
def checksummed(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    crc ^= 0xFFFFFFFF
    return data + (((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32).to_bytes(4, "little")


def framed(records):
    return b"".join(checksummed(len(record).to_bytes(8, "little")) + checksummed(record) for record in records)


def drawn_rows():
    draw = random.Random(0)
    items = {
        "ids": lambda: draw.getrandbits(draw.randint(1, 63)) * draw.choice([1, 1, -1]),
        "score": lambda: float(np.float32(draw.gauss())),
        "words": lambda: draw.randbytes(draw.choice([0, 5, 127, 128])),
    }
    lengths = [0, 1, 1, 2, 31, 32, 150]
    return [
        {key: [item() for _ in range(draw.choice(lengths))] for key, item in items.items() if draw.random() < 0.8}
        for _ in range(60)
    ]


@pytest.mark.parametrize("name", ["plain.tfrecord", "gzip.tfrecord"])
def test_we_read_what_tensorflow_wrote(name):
    assert read(SAMPLES / name).equals(pa.Table.from_pylist(ROWS, SCHEMA))


@pytest.mark.parametrize("format", ["tfrecord", "tfrecord.gz"])
def test_we_write_the_bytes_that_protobuf_would(tmp_path, format):
    rows = ROWS + drawn_rows()
    write_output(tmp_path, pa.Table.from_pylist(rows, SCHEMA), format, 7, shard_bytes=1 << 30)
    assert pa.input_stream(str(tmp_path / f"part-00000000.{format}")).read() == framed(map(example, rows))


@pytest.mark.parametrize("chunk_bytes", [100, 20_000])
@pytest.mark.parametrize("packed", [True, False])
@pytest.mark.parametrize("options", [{}, {"columns": SCHEMA.names, "types": SCHEMA}])
def test_we_read_what_protobuf_writes(tmp_path, options, packed, chunk_bytes):
    rows = drawn_rows()
    (tmp_path / "a.tfrecord-00000-of-00001").write_bytes(framed(example(row, packed) for row in rows))
    assert read(tmp_path, chunk_bytes=chunk_bytes, grain=3, **options).equals(pa.Table.from_pylist(rows, SCHEMA))


def test_joined_examples_are_one_in_which_the_last_entry_counts(tmp_path):
    no_kind = EXAMPLES[True](features={"feature": [{"key": "score", "value": {}}]}).SerializeToString()
    (tmp_path / "a").write_bytes(framed([example({"ids": [1], "score": [2.0]}) + example({"ids": [3]}), no_kind, b""]))
    assert read(tmp_path, format="tfrecord").to_pydict() == {"ids": [[3], None, None], "score": [[2.0], None, None]}


def test_types_make_scalars_and_text(tmp_path):
    rows = [{"ids": [1], "words": [b"a"]}, {"ids": []}, {"ids": [2, 3]}, {"words": [b"\xff"]}]
    records = [*map(example, rows), example({"ids": [4.0]}, ids="float_list"), b"\x12\x00"]
    (tmp_path / "a.tfrecord").write_bytes(framed(records[:5]))
    with pytest.raises(TensorError, match="In row 4, the items of 'ids' change from int64 to float"):
        read(tmp_path)
    with pytest.raises(TensorError, match=r"'ids' holds 2 items, which is not int8 \(row 2\)"):
        read(tmp_path, types={"ids": "int8"})

    (tmp_path / "a.tfrecord").write_bytes(framed(records))
    with pytest.raises(TensorError, match=r"not a tf\.train\.Example"):
        read(tmp_path, columns="words")
    (chunk,) = map(DropNoted(), chunks_of(tmp_path, types={"ids": "int8", "words": "string"}, bad_rows="drop"))
    assert chunk.table.to_pydict() == {"ids": [1, None, 4], "words": ["a", None, None]}
    assert chunk.dropped[0].chunk.table["source_row"].to_pylist() == [2, 3, 5]


def test_a_changed_byte_or_a_missing_end_names_the_file(tmp_path):
    content, path = framed([example(ROWS[3])] * 2), tmp_path / "a.tfrecord"
    for at in range(len(content)):
        path.write_bytes(content[:at] + bytes([content[at] ^ 4]) + content[at + 1 :])
        with pytest.raises(TensorError, match=r"a\.tfrecord\. The record at byte \d+ fails its checksum"):
            read(path, bad_rows="drop")
    path.write_bytes(content[:-1])
    with pytest.raises(TensorError, match=r"a\.tfrecord\. It is cut short"):
        read(path, bad_rows="drop")


def test_any_bytes_in_a_record_are_an_example_or_a_bad_row(tmp_path):
    draw, records = random.Random(1), []
    for _ in range(2000):
        record = bytearray(example(ROWS[0] | {"words": [b"a"]}, draw.random() < 0.5))
        record[draw.randrange(len(record))] = draw.choice([0, 1, 0x0A, 0x12, 0x7F, 0x80, 0xFF])
        records.append(bytes(record))
    (tmp_path / "a.tfrecord").write_bytes(framed(records))
    options = {"columns": "ids", "types": {"ids": "list<int64>"}, "bad_rows": "drop", "source_columns": True}
    kept = pa.concat_tables(DropNoted()(chunk).table for chunk in chunks_of(tmp_path, **options)).to_pylist()
    assert 500 < len(kept) < 1900
    for row in kept:
        entries = {it.key: it.value for it in EXAMPLES[True].FromString(records[row["source_row"]]).features.feature}
        if "ids" in entries and entries["ids"].HasField("int64_list"):
            assert row["ids"] == list(entries["ids"].int64_list.value)


def test_our_output_comes_back_with_its_types(tmp_path):
    grid = pa.list_(pa.list_(pa.float32(), 2), 2)
    table = pa.table(
        {
            "label": pa.array([1, None, -3], pa.int8()),
            "flag": [True, False, None],
            "text": ["", None, "é"],
            "day": [datetime.date(2024, 2, 29), None, None],
            "at": pa.array([5, None, 7], pa.timestamp("ms", "UTC")),
            "half": pa.array(np.array([1.5, 0, -2], np.float16)),
            "grid": pa.array([[[1, 2], [3, 4]], None, [[5, 6], [7, 8]]], grid),
            "frames": pa.array([[[1, 2]], [], None], pa.list_(pa.list_(pa.uint16(), 2))),
            "nothing": pa.nulls(3),
        }
    )
    brain = pa.field("brain", pa.uint16(), metadata={DTYPE: "bfloat16"})
    table = table.append_column(brain, pa.array([0x3FC0, 0, None], brain.type))
    write_output(tmp_path, table, "tfrecord", 2)
    assert read(tmp_path).equals(table)
    plain = read(tmp_path, format="tfrecord").to_pylist()[0]
    assert (plain["grid"], plain["label"], plain["brain"]) == ([1, 2, 3, 4], [1], [1.5])


def test_what_a_feature_cannot_hold_is_refused(tmp_path):
    types = {pa.float64(): "Cast it to FLOAT", pa.list_(pa.list_(pa.int8())): "Pad it", pa.struct([]): "flat list"}
    for type, message in types.items():
        with pytest.raises(TensorError, match=f"column 'x' .*{message}"):
            check_storable("tfrecord", pa.schema({"x": type}))
    for column, message in [([[1, None]], "null items"), (pa.array([2**63], pa.uint64()), "above int64")]:
        with pytest.raises(TensorError, match=message):
            write_output(tmp_path, pa.table({"x": column}), "tfrecord")

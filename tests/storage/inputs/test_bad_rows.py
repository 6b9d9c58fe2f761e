"""Which rows `bad_rows="drop"` sets aside, whatever the chunks."""

import gzip
import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from beam_tensor.errors import TensorError
from beam_tensor.storage.inputs.bad_rows import DropNoted
from tests.reading import chunks_of, origin

SIZES = [64, 1000, 1 << 20]
BAD_JSON = [
    b'{"id": 1, "text": "cut',
    b"null",
    b"[1, 2]",
    b'{"id": 1,, "text": "x"}',
    b'{"id": tru, "text": "x"}',
    b'{"id": 1.5, "text": "caf\xe9"}',
    b'{"id": 1, "text": "\\ud83d"}',
    b'{"id": 1, "text": "\\udc00"}',
    b'{"id": 1, "id": 2}',
    b'{"id": 1}{"id": 2}',
    b"\0\0\0",
    b'{"text": ' + b"[" * 5000 + b"]" * 5000 + b"}",
]


def screened(path, **options):
    """Return the rows that are left, where each says that it came from, and the dead letters."""
    chunks = [DropNoted()(chunk) for chunk in chunks_of(path, bad_rows="drop", **options)]
    letters = [
        {**letter, "reason": reason}
        for chunk in chunks
        for dropped in chunk.dropped
        for letter, reason in zip(dropped.chunk.table.to_pylist(), dropped.reason(None).to_pylist(), strict=True)
    ]
    places = [origin(chunk, row).rpartition(", ")[2] for chunk in chunks for row in range(len(chunk))]
    return pa.concat_tables(chunk.table for chunk in chunks), places, letters


def mixed(good, bad, first_line=1):
    """Shuffle records among blank lines. Return the text, and the lines of the good and of the bad ones."""
    records = [*good, b"", b" "]
    for number, record in enumerate(bad):
        records.insert(random.Random(number).randrange(1, len(records)), record)
    records.insert(3, b"")
    lines, line = {}, first_line
    for record in records:
        lines[record], line = line, line + record.count(b"\n") + 1
    return b"\n".join(records) + b"\n", [f"line {lines[it]}" for it in good], sorted((lines[it], it) for it in bad)


@pytest.mark.parametrize("chunk_bytes", SIZES)
@pytest.mark.parametrize("options", [{}, {"columns": ["id", "text"], "types": {"id": "int64", "text": "string"}}])
@pytest.mark.parametrize("name", ["a.jsonl", "a.jsonl.gz"])
def test_broken_json_lines_are_set_aside_and_decide_no_type(tmp_path, name, options, chunk_bytes):
    rows = [{"id": id, "text": "🙂\\udc00" * (id % 3)} for id in range(40)]
    text, places, bad = mixed([json.dumps(row).encode() for row in rows], BAD_JSON)
    (tmp_path / name).write_bytes(gzip.compress(text) if name.endswith("gz") else text)
    table, found_places, letters = screened(tmp_path / name, chunk_bytes=chunk_bytes, **options)
    assert table.equals(pa.Table.from_pylist(rows))
    assert found_places == places
    expected = [(line, record.decode(errors="backslashreplace")) for line, record in bad]
    assert [(letter["source_line"], letter["record"]) for letter in letters] == expected
    assert {letter["source_file"] for letter in letters} == {str(tmp_path / name)}


@pytest.mark.parametrize("chunk_bytes", SIZES)
@pytest.mark.parametrize("types", [{"id": "int32"}, {"id": "int32", "text": "string", "score": "int64"}])
@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
def test_broken_csv_records_are_set_aside_and_decide_no_type(tmp_path, newline, types, chunk_bytes):
    good = [b'%d,"two\nlines",%d' % (id, id) if id % 5 == 0 else b"%d,word,%d" % (id, id) for id in range(60)]
    bad = [b"1,short", b"1,too,many,cells", b"x,word,high", b"1,caf\xe9,1.5", b'1,"a"b,1', b"id,text,score"]
    text, places, bad = mixed(good, bad, first_line=2)
    (tmp_path / "a.csv").write_bytes((b"id,text,score\n" + text).replace(b"\n", newline))
    table, found_places, letters = screened(tmp_path / "a.csv", chunk_bytes=chunk_bytes, types=types)
    assert table.schema == pa.schema({"id": pa.int32(), "text": pa.string(), "score": pa.int64()})
    assert (table["score"].to_pylist(), found_places) == (list(range(60)), places)
    assert [letter["source_line"] for letter in letters] == [line for line, _ in bad]


@pytest.mark.parametrize("chunk_bytes", SIZES)
def test_a_declared_type_says_which_side_of_a_clash_is_bad(tmp_path, chunk_bytes):
    (path := tmp_path / "a.jsonl").write_text('{"x": [1]}\n' * 20 + '{"x": "one"}\n{"x": [300]}\n{"x": [2]}\n')
    with pytest.raises(TensorError, match=r"In line 21, 'x' changes from array to string.*declare its type"):
        screened(path, chunk_bytes=chunk_bytes)
    table, _, letters = screened(path, chunk_bytes=chunk_bytes, types={"x": "list<int8>"})
    assert (table["x"].to_pylist(), [it["source_line"] for it in letters]) == ([[1]] * 20 + [[2]], [21, 22])


def test_values_that_cannot_be_cast_in_a_file_without_lines(tmp_path):
    columns = {"n": ["1", "x", "3", "4"], "day": ["01.02.2024", "02.02.2024", "30.02.2024", None], "l": [[1]] * 4}
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    table, places, letters = screened(tmp_path, types={"n": "int8"}, time_format={"day": "%d.%m.%Y"})
    assert (table["n"].to_pylist(), places) == ([1, 4], ["row 0", "row 3"])
    assert [(it["source_row"], it["source_line"]) for it in letters] == [(1, None), (2, None)]
    assert "column 'n' holds 'x', which is not int8" in letters[0]["reason"]


def test_bad_rows_in_the_other_text_formats(tmp_path):
    (tmp_path / "a.json").write_text('[\n {"a": 1},\n null,\n {\n  "a": "x"\n },\n {"a": 2}\n]')
    table, places, letters = screened(tmp_path / "a.json", types={"a": "int64"}, chunk_bytes=16)
    assert (table["a"].to_pylist(), places) == ([1, 2], ["line 2", "line 7"])
    assert [letter["source_line"] for letter in letters] == [3, 4]

    (tmp_path / "a.txt").write_bytes(b"one\n\ncaf\xe9\nfour")
    table, places, letters = screened(tmp_path / "a.txt", format="text", chunk_bytes=1)
    assert (table["text"].to_pylist(), places) == (["one", "", "four"], ["line 1", "line 2", "line 4"])
    assert [(it["source_line"], it["record"]) for it in letters] == [(3, "caf\\xe9")]

    table, _, letters = screened(tmp_path, format="documents")
    assert (len(table), [letter["source_file"] for letter in letters]) == (1, [str(tmp_path / "a.txt")])


@pytest.mark.parametrize("chunk_bytes", SIZES)
@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", b'{"a": 1}\n{"a": ', "line 2, the file ends inside an object"),
        ("a.jsonl.gz", gzip.compress(b'{"a": 1}\n' * 1000, mtime=0)[:-12], "damaged or cut short"),
        ("a.json", b'[{"a": 1}, {"a": 2},', "array does not end"),
        ("a.json", b'[{"a": "x}, {"a": 2}, {"a": y"}, {"a": 2}]', "not valid"),
        ("a.jsonl", b'[{"a": 1}, {"a": 2}]\n', "set `format` to json"),
        ("a.jsonl", b'{"a": 1}\r{"a": 2}\r', "carriage returns"),
        ("a.jsonl", b"a\nb\n", "No row of .* gives a column"),
        ("a.csv", b'a,b\n1,x\n2,"open\n3,x\n4,"y"\n5,z\n', "line 3, a cell"),
    ],
    ids=["jsonl", "gzip", "array", "quotes", "array as lines", "returns", "all bad", "csv"],
)
def test_a_damaged_file_is_an_error(tmp_path, name, content, message, chunk_bytes):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(TensorError, match=message):
        screened(tmp_path / name, chunk_bytes=chunk_bytes)

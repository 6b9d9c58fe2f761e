"""The formats `json`, `text` and `documents`."""

import gzip
import json

import pytest

from beam_tensor.errors import TensorError
from tests.reading import read, tasks_of

ROWS = [{"id": id, "text": '],[{"\\,\n' * (id % 3), "tags": [[id], []], "meta": {"é": id}} for id in range(50)]
SIZES = [1, 200, 1 << 20]


@pytest.mark.parametrize("chunk_bytes", SIZES)
@pytest.mark.parametrize(
    "text",
    [json.dumps(ROWS), "\ufeff\n " + json.dumps(ROWS, indent="\t", ensure_ascii=False).replace("\n", "\r\n") + "\r\n"],
    ids=["one line", "as on Windows"],
)
def test_an_array_of_objects(tmp_path, text, chunk_bytes):
    (tmp_path / "a.json").write_bytes(text.encode())
    (tmp_path / "b.json.gz").write_bytes(gzip.compress(text.encode()))
    (tmp_path / "c.json").write_text("[ ]")
    (tmp_path / "d.json").write_text(json.dumps(ROWS[1]) + "\n")
    assert read(tmp_path / "a.json", chunk_bytes=chunk_bytes).to_pylist() == ROWS
    assert read(tmp_path, format="json", chunk_bytes=chunk_bytes).to_pylist() == [*ROWS, *ROWS, ROWS[1]]
    declared = read(tmp_path / "a.json", columns="id", types={"id": "int8"}, chunk_bytes=chunk_bytes)
    assert declared["id"].to_pylist() == list(range(50))


def test_an_array_on_one_line_is_shared_among_workers(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps(ROWS))
    assert len(tasks_of(tmp_path / "a.json", 1000)) > 3


@pytest.mark.parametrize("chunk_bytes", SIZES)
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[\n{"a": 1},\n{"a": 2}', "array does not end"),
        ('[\n{"a": 1}\n]\n[{"a": 2}]', "In line 4, more follows the array"),
        ('[\n{"a": 1},\n\n7]', "In line 4, there is something other than a JSON object"),
        ('[\n{"a": 1},\n{"a": "x},\n{"a": 2}]', "object at line 3, a quote"),
    ],
)
def test_a_broken_array_names_its_line(tmp_path, text, message, chunk_bytes):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(TensorError, match=message):
        read(tmp_path / "a.json", chunk_bytes=chunk_bytes)


@pytest.mark.parametrize("chunk_bytes", [1, 5, 1 << 20])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_row_for_each_line(tmp_path, newline, chunk_bytes):
    lines = ["", ' two, "three"\t', "", "", "é \u2028 \x0c"]
    (tmp_path / "a.txt").write_bytes(("\ufeff" + newline.join(lines)).encode())
    (tmp_path / "b.txt.gz").write_bytes(gzip.compress((newline.join(lines) + newline).encode()))
    (tmp_path / "c.txt").touch()
    (tmp_path / "README.md").write_text("not data")
    assert read(tmp_path, format="text", chunk_bytes=chunk_bytes).to_pydict() == {"text": lines * 2}


def test_a_row_for_each_file(tmp_path):
    (tmp_path / "a.md").write_bytes("\ufeff# é\r\n\r\ntext\n".encode())
    (tmp_path / "b.txt").touch()
    (tmp_path / "c.py.gz").write_bytes(gzip.compress(b"pass\n"))
    table = read(tmp_path, format="documents", source_columns=True)
    assert table["text"].to_pylist() == ["# é\r\n\r\ntext\n", "", "pass\n"]
    assert table["source_file"][1].as_py() == str(tmp_path / "b.txt")


@pytest.mark.parametrize("format", ["text", "documents"])
@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_refused(tmp_path, format, encoding):
    (tmp_path / "a.txt").write_text("one\ncafé\n", encoding)
    with pytest.raises(TensorError, match=r"a\.txt\..* as UTF-8"):
        read(tmp_path, format=format)

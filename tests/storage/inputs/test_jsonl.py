import gzip
import json
import lzma
from datetime import date
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from beam_tensor.errors import TensorError
from beam_tensor.storage.inputs import text as text_files
from tests.reading import plan, read, tasks_of

ROWS = [{"id": row, "x": list(range(row % 5)), "text": f"é\n{row}"} for row in range(60)]
TEXT = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS).encode()
# One line at a time, and all lines at once.
any_chunks = pytest.mark.parametrize("chunk_bytes", [8, 1 << 20])


def saved(folder, text, name="a.jsonl"):
    (folder / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return folder / name


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", TEXT),
        ("a.NDJSON", TEXT.rstrip()),
        ("a.json", b"\xef\xbb\xbf" + TEXT.replace(b"\n", b"\r\n")),
        ("a.jsonl", b"\n" + TEXT.replace(b"\n", b" \n\t\n  ")),
        ("a.jsonl", TEXT.replace(b"\n", b"\r")),
        ("a.json.gz", gzip.compress(TEXT[:999]) + gzip.compress(TEXT[999:])),
        ("a.jsonl.zst", pa.compress(TEXT, "zstd", asbytes=True)),
        ("a.jsonl.lz4", pa.compress(TEXT, "lz4", asbytes=True)),
        ("a.jsonl.xz", lzma.compress(TEXT)),
    ],
    ids=["plain", "no last newline", "windows", "blank lines", "cr", "gzip", "zstd", "lz4", "xz"],
)
def test_files_as_people_save_them(tmp_path, name, content):
    assert read(saved(tmp_path, content, name), chunk_bytes=400, grain=7).to_pylist() == ROWS


def test_a_plain_file_is_shared_among_workers(tmp_path):
    assert len(tasks_of(saved(tmp_path, TEXT), 400)) >= 5


@any_chunks
@pytest.mark.parametrize(
    ("values", "type"),
    [
        ([None, [], [None, None], [None, 1]], pa.list_(pa.int64())),
        ([[None, None], []], pa.list_(pa.null())),
        ([[None, [None, "a"]]], pa.list_(pa.list_(pa.string()))),
        ([1, 2**53, 1e-3, 1e300, float("-inf")], pa.float64()),
        ([-(2**63), 2**63 - 1], pa.int64()),
        ([[1], [2**64 - 1]], pa.list_(pa.uint64())),
        (["2024-06-01", "2024-06-01 12:00:00", "2024-06-01T12:00:00+02:00"], pa.string()),
        ([[{"on": "2024-06-01"}]], pa.list_(pa.struct({"on": pa.string()}))),
    ],
)
def test_types_hold_every_value_wherever_it_shows(tmp_path, values, type, chunk_bytes):
    column = read(saved(tmp_path, "\n".join(json.dumps({"x": value}) for value in values)), chunk_bytes=chunk_bytes)[
        "x"
    ]
    assert (column.type, column.to_pylist()) == (type, values)


def _nested(inner):
    items = inner.map(lambda values: st.none() | values)
    lists = items.map(lambda values: st.lists(values, max_size=3))
    return lists | items.map(lambda values: st.fixed_dictionaries({"k": values}))


SHAPES = st.recursive(st.sampled_from([st.booleans(), st.integers(-5, 5), st.text(max_size=2)]), _nested, max_leaves=4)


@given(SHAPES.flatmap(lambda values: st.lists(st.none() | values, min_size=1, max_size=6)), st.sampled_from([8, 999]))
def test_nulls_at_any_level(tmp_path, values, chunk_bytes):
    path = saved(tmp_path, "\n".join(json.dumps({"x": value}) for value in values))
    assert read(path, chunk_bytes=chunk_bytes)["x"].to_pylist() == values


@any_chunks
def test_a_missing_key_is_null(tmp_path, chunk_bytes):
    path = saved(tmp_path, '{"a": {"p": 1}}\n{}\n{"b": 2, "a": {"q": true}}')
    assert read(path, chunk_bytes=chunk_bytes).to_pydict() == {
        "a": [{"p": 1, "q": None}, None, {"p": None, "q": True}],
        "b": [None, None, 2],
    }


@any_chunks
@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b'{"x": "a"}', "'x' changes from array to string"),
        (b'{"x": [true]}', r"'x/\[\]' changes from number to boolean"),
        (b'{"x": [1], "x": [2]}', "specified twice"),
        (b'{"x": [.inf]}', "not valid"),
        (b"{'x': [1]}", "not valid"),
        (b'{"x": [1', "does not end"),
        (b'{\n"x": [1]\n}', "does not end"),
        (b"null", "other than a JSON object"),
        (b'[{"x": [1]}]', "other than a JSON object"),
        (b'{"x": [1]},', "other than a JSON object"),
        (b'{"y": "\xe9"}', "not UTF-8"),
        (b'{"\xe9": 1}', "not UTF-8"),
        (b'{"x": [9007199254740993]}', "9007199254740993, which would be rounded"),
        (b'{"y": 123456789012345678901234567890}', "would be rounded"),
        (b'{"y": ' + b"[" * 100_000 + b"]" * 100_000 + b"}", "nested more than"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_bad_line_is_named(tmp_path, line, message, chunk_bytes):
    path = saved(tmp_path, b'{"x": [0.5]}\r\n\r\n{"x": []}\n' + line + b'\n{"x": [2]}\n')
    with pytest.raises(TensorError, match=rf"a\.jsonl\. In line 4, .*{message}"):
        read(path, chunk_bytes=chunk_bytes)


@any_chunks
def test_a_column_of_mixed_kinds_can_be_left_out(tmp_path, chunk_bytes):
    path = saved(tmp_path, '{"x": [1], "meta": 1}\n{"x": [2.5], "meta": {"a": "b"}}\n')
    assert read(path, columns=["x"], chunk_bytes=chunk_bytes).to_pydict() == {"x": [[1], [2.5]]}
    with pytest.raises(TensorError, match="Did you mean 'meta'"):
        plan(path, columns=["x", "metta"], chunk_bytes=chunk_bytes)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", b"", "has no columns"),
        ("a.jsonl", b"\n \n", "has no columns"),
        ("a.jsonl", b"{}\n", "has no columns"),
        ("a.jsonl", TEXT.decode().encode("utf-16"), "line 1.*UTF-8"),
        ("a.jsonl.gz", gzip.compress(TEXT)[:-20], "cut short"),
        ("a.jsonl.xz", lzma.compress(TEXT)[:-20], "cut short"),
        ("a.jsonl.zst", pa.compress(TEXT, "zstd", asbytes=True)[:-20], "cut short"),
    ],
    ids=range(7),
)
def test_a_bad_file_is_named(tmp_path, name, content, message):
    with pytest.raises(TensorError, match=f"{name}.*{message}"):
        plan(saved(tmp_path, content, name))


def test_an_endless_line_is_not_held(tmp_path, monkeypatch):
    monkeypatch.setattr(text_files, "MAX_ROW_BYTES", 1000)
    with pytest.raises(TensorError, match="Line 2 is longer than the limit"):
        plan(saved(tmp_path, '{"x": ""}\n{"x": "' + "a" * 5000), chunk_bytes=400)


def test_json_files_in_a_folder_are_read_only_when_asked_for(tmp_path):
    saved(tmp_path, TEXT, "part-0.json")
    with pytest.raises(TensorError, match="set `format` to jsonl"):
        plan(tmp_path)
    assert read(tmp_path, format="jsonl").to_pylist() == read(tmp_path / "*.json").to_pylist() == ROWS


def test_json_lines_beside_parquet_in_partitions(tmp_path):
    for name in ("k=1", "k=2"):
        (tmp_path / name).mkdir()
    pq.write_table(
        pa.table({"x": pa.array([[1]], pa.list_(pa.int8())), "on": [date(2024, 6, 1)]}), tmp_path / "k=1/a.pq"
    )
    saved(tmp_path / "k=2", '{"x": [300], "on": null}')
    assert read(tmp_path).to_pydict() == {"x": [[1], [300]], "on": [date(2024, 6, 1), None], "k": [1, 2]}


@pytest.mark.parametrize(
    ("values", "type"),
    [([5, 2**64 - 3], pa.uint64()), ([-1, 2**63], pa.float64()), ([2**63, 0.5], pa.float64()), ([5, -1], pa.int64())],
)
def test_several_files_have_the_types_of_one(tmp_path, values, type):
    lines = [json.dumps({"x": [value]}) for value in values]
    for index, line in enumerate(lines):
        saved(tmp_path, line, f"{index}.jsonl")
    expected = pa.table(
        {"x": pa.array([[int(v) if type != pa.float64() else float(v)] for v in values], pa.list_(type))}
    )
    assert read(tmp_path) == read(saved(tmp_path, "\n".join(lines), "_both.jsonl")) == expected


@pytest.mark.parametrize("chunk_bytes", [4000, 1 << 20])
def test_keys_that_are_data_cost_nothing_if_left_out_and_are_refused_if_not(tmp_path, chunk_bytes):
    path = saved(tmp_path, "".join(f'{{"x": [1], "meta": {{"u{row}": 1}}}}\n' for row in range(10_000)))
    assert read(path, columns="x", chunk_bytes=chunk_bytes).to_pydict() == {"x": [[1]] * 10_000}
    assert read(path, json_columns="meta", chunk_bytes=chunk_bytes)["meta"][-1].as_py() == '{"u9999": 1}'
    with pytest.raises(TensorError, match=r"objects under 'meta' have .* different keys"):
        plan(path, chunk_bytes=chunk_bytes)


def test_many_keys_are_fine_if_lines_have_them(tmp_path):
    assert read(saved(tmp_path, json.dumps({"x": {f"k{key}": 1 for key in range(2500)}})))["x"].type.num_fields == 2500


def test_a_key_that_is_left_out_stops_nothing(tmp_path):
    others = [b'"m": 1, "m": 2', b'"\xe9": "\xe9"', b'"m": ' + b"[" * 9999 + b"]" * 9999, b'"m": 1e99999']
    path = saved(tmp_path, b"\n".join(b'{%b, "x": 1}' % other for other in others))
    assert read(path, columns="x").to_pydict() == {"x": [1] * 4}


def test_empty_files_among_others_and_a_long_zstd_window(tmp_path):
    parameters = zstandard.ZstdCompressionParameters.from_level(3, window_log=31)
    compressor = zstandard.ZstdCompressor(compression_params=parameters).compressobj()
    saved(tmp_path, 2 * (compressor.compress(TEXT) + compressor.flush()), "b.jsonl.zst")
    for name, content in {"a.jsonl": b"", "c.jsonl": b"\n", "d.jsonl.gz": gzip.compress(b"")}.items():
        saved(tmp_path, content, name)
    assert read(tmp_path).to_pylist() == 2 * ROWS


WORDS = st.text('"\\{}[],:\t\né', max_size=4)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=2),
    max_leaves=4,
)


@given(st.lists(st.tuples(VALUES, VALUES), min_size=1, max_size=5), st.sampled_from([",:", ", :\t"]), st.booleans())
def test_json_columns_are_kept_as_written(tmp_path, rows, marks, ascii):
    dump = partial(json.dumps, separators=(marks[: len(marks) // 2], marks[len(marks) // 2 :]), ensure_ascii=ascii)
    path = saved(tmp_path, "\r\n".join(dump({"other": other, "é": value, "id": 1}) for value, other in rows))
    expected = [None if value is None else dump(value) for value, _ in rows]
    for columns in (["é"], ["é", "id"]):
        assert read(path, columns=columns, json_columns="é", chunk_bytes=16)["é"].to_pylist() == expected


@pytest.mark.parametrize(
    "line", ['{"a": 1 "x": 2}', '{"x": 1,}', '{"x" 1}', '{"x": }', '{"x": [1}', '{"x": "a', '{"x": tru}', '{"x": nope}']
)
@pytest.mark.parametrize("options", [{}, {"json_columns": "x"}, {"types": {"x": "string"}}])
def test_a_bad_line_is_named_when_keys_are_chosen(tmp_path, line, options):
    with pytest.raises(TensorError, match=r"a\.jsonl\. In line 3, "):
        read(saved(tmp_path, f'{{"x": 1}}\n\n{line}\n{{}}'), columns="x", **options)


PLAIN_CHAT = [{"role": "user", "content": "Hi"}]


@any_chunks
@pytest.mark.parametrize("files", [False, True], ids=["one file", "a file each"])
@pytest.mark.parametrize(
    "later",
    [
        [{"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": {"b": 2.5, "a": 1}}}]}],
        [{"role": "user", "content": [{"type": "text", "text": "Hi"}]}],
        [{"role": "tool", "content": {"a": [1, "b"]}}],
        [{"type": "function", "function": {"name": "f", "parameters": {"type": "object"}}}],
    ],
)
def test_chats_that_fit_no_struct_are_kept_as_written(tmp_path, later, files, chunk_bytes):
    lines = [json.dumps({"id": 1, "messages": chat}) for chat in (PLAIN_CHAT, later)]
    for index, text in enumerate(lines if files else ["\n".join(lines)]):
        saved(tmp_path, text, f"{index}.jsonl")
    expected = {"id": [1, 1], "messages": [json.dumps(PLAIN_CHAT), json.dumps(later)]}
    assert read(tmp_path, chunk_bytes=chunk_bytes).to_pydict() == expected


@pytest.mark.parametrize("value", [PLAIN_CHAT, [{"step": 1, "input": {"a": 1}}]])
def test_plain_chats_and_other_lists_stay_structs(tmp_path, value):
    assert read(saved(tmp_path, json.dumps({"x": value})))["x"].to_pylist() == [value]

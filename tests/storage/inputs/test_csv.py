import csv
import gzip
import io
import lzma
import re
from contextlib import nullcontext
from datetime import UTC, date, datetime

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from beam_tensor.chunks.numeric_ids import require_distinct_ids
from beam_tensor.errors import TensorError
from beam_tensor.storage.inputs import csv_dialect
from tests.reading import chunks_of, origin, plan, read, tasks_of

ROWS = [{"id": row, "score": row / 2, "text": f'é, "{row}"\n' if row % 3 else "x"} for row in range(40)]
TYPES = {"id": "int64", "score": "float64", "text": "string"}
# One record at a time, and all at once.
any_chunks = pytest.mark.parametrize("chunk_bytes", [8, 1 << 20])


def written(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def table_text(**dialect):
    return written([list(TYPES), *(row.values() for row in ROWS)], **dialect)


def saved(folder, text, name="a.csv"):
    (folder / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return folder / name


TEXT = table_text()
SAVED = {
    "plain": ("a.csv", TEXT, {}),
    "no last newline": ("a.CSV", TEXT.rstrip(), {}),
    "excel": ("a.csv", TEXT.encode("utf-8-sig"), {}),
    "blank lines": ("a.csv", "\n" + table_text(lineterminator="\n\n"), {}),
    "cr": ("a.csv", table_text(lineterminator="\r", quoting=csv.QUOTE_ALL), {}),
    "tsv": ("a.tsv", table_text(delimiter="\t"), {}),
    "gzip": ("a.tsv.gz", gzip.compress(table_text(delimiter="\t").encode()), {}),
    "zstd": ("a.csv.zst", pa.compress(TEXT.encode(), "zstd", asbytes=True), {}),
    "dialect": ("a.dat", table_text(delimiter=";", quotechar="'"), {"csv": {"delimiter": ";", "quote": "'"}}),
    "format": ("a.txt", table_text(delimiter="\t"), {"format": "tsv"}),
    "title": ("a.csv", '"Report, 2024\r\n\r\n' + TEXT, {"csv": {"skip_rows": 2}}),
    "no header": ("a.csv", TEXT.partition("\n")[2].encode("utf-8-sig"), {"csv": {"names": list(TYPES)}}),
    "cp1252": ("a.csv", TEXT.encode("cp1252"), {"csv": {"encoding": "cp1252"}}),
    "utf-16": ("a.csv.xz", lzma.compress(TEXT.encode("utf-16")), {"csv": {"encoding": "utf-16"}}),
    "decimal": ("a.csv", table_text(delimiter=";").replace(".", ","), {"csv": {"delimiter": ";", "decimal": ","}}),
    "semicolons": ("a.csv", table_text(delimiter=";"), {}),
    "tabs in a csv": ("a.csv", table_text(delimiter="\t", quoting=csv.QUOTE_ALL), {}),
    "bars": ("a.csv", table_text(delimiter="|"), {}),
    "apostrophes": ("a.csv", table_text(quotechar="'", quoting=csv.QUOTE_ALL), {}),
    "backslashes": ("a.csv", table_text(escapechar="\\", doublequote=False), {}),
    "escape": ("a.csv", table_text(escapechar="^", doublequote=False), {"csv": {"escape": "^"}}),
    "colons": ("a.dat", table_text(delimiter="|").replace("|", "::"), {"csv": {"delimiter": "::"}}),
    "spaces": ("a.csv", table_text(delimiter="|").replace("|", ", "), {}),
    "spaces in the header": ("a.csv", TEXT.replace("id,score,text", " id ,score ,text "), {}),
    "hint": ("a.csv", "sep=;\r\n" + table_text(delimiter=";"), {}),
    "plain title": ("a.csv", "Events of June\n\n" + TEXT, {}),
    "padded title": ("a.csv", "Events of June;;\r\n;;\r\n" + table_text(delimiter=";"), {}),
    "comments": ("a.csv", "# Exported: 1 May, 2024\n# Source: shop\n" + TEXT, {}),
    "lines without cells": ("a.csv", table_text(lineterminator="\r\n  \r\n,,\r\n") + ",,,,", {}),
    "renamed": ("a.csv", TEXT.replace("id,score,text", "1,2,3"), {"csv": {"names": list(TYPES), "header": True}}),
}


@pytest.mark.parametrize("types", [None, TYPES], ids=["found", "declared"])
@pytest.mark.parametrize("kind", SAVED)
def test_files_as_people_save_them(tmp_path, kind, types):
    name, content, options = SAVED[kind]
    table = read(saved(tmp_path, content, name), chunk_bytes=100, grain=7, types=types, **options)
    assert (table.schema, table.to_pylist()) == (pa.schema(TYPES), ROWS)


CELLS = st.text('a",\r\n', max_size=6)
SIZES = st.integers(1, 30) | st.just(1 << 20)


@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=24), SIZES, st.booleans(), st.integers(1, 3))
def test_any_cells_are_read_wherever_the_file_is_cut(tmp_path, rows, chunk_bytes, declared, grain):
    types = {"a": "string", "b": "string"} if declared else None
    table = read(saved(tmp_path, written(["ab", *rows])), chunk_bytes=chunk_bytes, grain=grain, types=types)
    assert table.to_pylist() == [{"a": a or None, "b": b or None} for a, b in rows if a or b]


@given(st.lists(st.tuples(*[st.text('a":\\ \n', min_size=1, max_size=5)] * 2), min_size=1, max_size=9), SIZES)
def test_any_cells_are_read_with_an_escape_and_a_long_delimiter(tmp_path, rows, chunk_bytes):
    text = written(["xy", *rows], delimiter="|", escapechar="\\", doublequote=False, quoting=csv.QUOTE_ALL)
    path, types = saved(tmp_path, text.replace("|", "::")), {"x": "string", "y": "string"}
    table = read(path, chunk_bytes=chunk_bytes, types=types, csv={"delimiter": "::", "escape": "\\"})
    assert table.to_pylist() == [{"x": x, "y": y} for x, y in rows]


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("user;price, net\n1;2\n3;4\n", None, {"user": [1, 3], "price, net": [2, 4]}),
        ("id,why; how\n1,x\n", None, {"id": [1], "why; how": ["x"]}),
        ("sep=;\na;b\n1;2\n", None, {"a": [1], "b": [2]}),
        ("1::2::5\n3::A, B|C::4\n", {"names": ["u", "i", "r"]}, {"u": [1, 3], "i": ["2", "A, B|C"], "r": [5, 4]}),
        ("1;2\n3;4\n", {"header": False}, {"column_0": [1, 3], "column_1": [2, 4]}),
        ("name,2020\nx,1\n", {"header": True}, {"name": ["x"], "2020": [1]}),
        (",0,1\n0,5,6\n", None, {"column_0": [0], "0": [5], "1": [6]}),
        ("a,b,,\n1,2,,\n", None, {"a": [1], "b": [2]}),
        ("a,b,\n1,2,3\n", None, {"a": [1], "b": [2], "column_2": [3]}),
        ("tag,1st\n#a,2\nb,4\n", None, {"tag": ["#a", "b"], "1st": [2, 4]}),
        ("word,1st\n'tis,1\ndogs',2\n", None, {"word": ["'tis", "dogs'"], "1st": [1, 2]}),
        ("text\na|b\nc|d\n", None, {"text": ["a|b", "c|d"]}),
        ('a,b\n"C:\\",1\n"x",2\n', None, {"a": ["C:\\", "x"], "b": [1, 2]}),
        ('a,b\n"\\"C:\\d\\\\",\\\\e\n', {"escape": "\\"}, {"a": ['"C:\\d\\'], "b": ["\\\\e"]}),
        ("a,b\nx, y\n", None, {"a": ["x"], "b": [" y"]}),
    ],
)
def test_a_dialect_is_found_without_losing_a_row_or_a_character(tmp_path, content, options, expected):
    assert read(saved(tmp_path, content), csv=options).to_pydict() == expected


@any_chunks
def test_a_stray_quote_joins_no_rows_of_a_tsv(tmp_path, chunk_bytes):
    path = saved(tmp_path, 'id\ttext\n0\ta\n1\t"open\n2\tb\n3\tshut"\n', "a.tsv")
    with pytest.raises(TensorError, match=r"line 3, .*`quote`"):
        read(path, chunk_bytes=chunk_bytes)
    assert read(path, csv={"quote": None})["text"].to_pylist() == ["a", '"open', "b", 'shut"']
    assert read(path, csv={"quote": '"'})["text"].to_pylist() == ["a", "open\n2\tb\n3\tshut"]


@any_chunks
def test_a_cell_keeps_a_leading_byte_order_mark(tmp_path, chunk_bytes):
    path = saved(tmp_path, "\ufeffa,b\n" + "\ufeffx,1\n" * 3)
    assert read(path, chunk_bytes=chunk_bytes)["a"].to_pylist() == ["\ufeffx"] * 3


def test_a_row_may_spell_the_header(tmp_path):
    assert read(saved(tmp_path, 'a,b\n"\na,b\n",xa\na,bb\n'))["a"].to_pylist() == ["\na,b\n", "a"]
    path = saved(tmp_path, "word\nword\n")
    assert read(path, csv={"names": "word", "skip_rows": 1}).to_pydict() == {"word": ["word"]}


@any_chunks
def test_a_quote_inside_a_plain_cell_opens_nothing(tmp_path, chunk_bytes):
    path, rows = saved(tmp_path, "a,b\n" + '5" disk,x\n"y\n",6"\n' * 3), ['5" disk', "y\n"] * 3
    for types in (None, {"a": "string"}):
        assert read(path, columns="a", types=types, chunk_bytes=chunk_bytes)["a"].to_pylist() == rows


def test_only_an_empty_cell_is_null_in_text(tmp_path):
    path = saved(tmp_path, 'id,text\n007,null\n008,NA\n009,"a\nb"\n,""\n')
    assert read(path).to_pydict() == {"id": ["007", "008", "009", None], "text": ["null", "NA", "a\nb", None]}


def test_types_come_from_all_rows_and_a_large_file_is_shared(tmp_path):
    path = saved(tmp_path, "x\n" + "1\n" * 499_998 + "1.5\n2\n")
    assert read(path)["x"][-3:].to_pylist() == [1.0, 1.5, 2.0]
    assert len(tasks_of(path, 1 << 20)) >= 4


@pytest.mark.parametrize("files", [False, True], ids=["one file", "a file each"])
@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["-9223372036854775808", "", "9223372036854775807"], pa.array([-(2**63), None, 2**63 - 1])),
        (["5", "18446744073709551615"], pa.array([5, 2**64 - 1], pa.uint64())),
        (["1", "1e-3", ".5", "-2.", "-Infinity"], pa.array([1, 1e-3, 0.5, -2, float("-inf")])),
        (["true", "", "FALSE"], pa.array([True, None, False])),
        (["2024-06-01"], pa.array([date(2024, 6, 1)])),
        (["2024-06-01", "2024-06-01 12:00:00"], pa.array([datetime(2024, 6, 1, h) for h in (0, 12)], "timestamp[s]")),
        (
            ["2024-06-01T12:00:00Z", "2024-06-01T12:00:00.25+02:00"],
            pa.array([datetime(2024, 6, 1, 12, tzinfo=UTC), datetime(2024, 6, 1, 10, 0, 0, 250000, UTC)]),
        ),
        (["", ""], pa.nulls(2)),
        (["1", "NA", " 4 ", "null"], pa.array([1, None, 4, None])),
        (["2024-06-01", "N/A"], pa.array([date(2024, 6, 1), None])),
        (["2024-06-01 12:00:00 UTC"], pa.array([datetime(2024, 6, 1, 12, tzinfo=UTC)], pa.timestamp("s", "UTC"))),
        (["01/02/2024", "13/02/2024"], pa.array([date(2024, 2, 1), date(2024, 2, 13)])),
        (["1 Mar 2024", "NA", "2 April 2024"], pa.array([date(2024, 3, 1), None, date(2024, 4, 2)])),
        (["9/30/2024 8:00", "10/1/2024"], pa.array([datetime(2024, 9, 30, 8), datetime(2024, 10, 1)], "timestamp[s]")),
        (["Mar 1, 2024 10:00 PM"], pa.array([datetime(2024, 3, 1, 22)], "timestamp[s]")),
        (["13.2.2024 9:05:01.25"], pa.array([datetime(2024, 2, 13, 9, 5, 1, 250000)])),
        (
            ["2024-06-01 10:00", "2024-6-2 9:00"],
            pa.array([datetime(2024, 6, 1, 10), datetime(2024, 6, 2, 9)], "timestamp[s]"),
        ),
        (["9007199254740992.0", "1e308"], pa.array([2.0**53, 1e308])),
        (["9007199254740993.0"], None),
        (["1.5", "12e345"], None),
        (["2024-02-30"], None),
        (["13/01/2024", "01/13/2024"], None),
        (["2024-06-01", "13/01/2024"], None),
        (["3/1/24"], None),
        (["2024-06-01 12:00:00", "2024-06-01 12:00:00Z"], None),
        (["71053", "85123A", "-"], None),
        (["NA", "None"], None),
        (["-", "?"], None),
        (["1,2,3", "4", "5,6"], None),
        (["7", "007"], None),
        (["7", "+4930123"], None),
        (["0x1F", "12e3456"], None),
        (["18446744073709551616"], None),
        (["-1", "9223372036854775808"], None),
        (["0.5", "9007199254740993"], None),
        (["nan", "Inf"], None),
        (["1", "true"], None),
        (["1.2.3", "10.0.0.1"], None),
    ],
)
def test_a_type_is_chosen_only_if_it_holds_every_cell_as_written(tmp_path, cells, expected, files):
    for index, part in enumerate([[cell] for cell in cells] if files else [cells]):
        saved(tmp_path, written(["xy", *([cell, 1] for cell in part)]), f"{index}.csv")
    assert read(tmp_path)["x"].combine_chunks() == (pa.array(cells) if expected is None else expected)


@any_chunks
@pytest.mark.parametrize(
    ("cell", "setting", "value"),
    [
        ("?", {"null_values": "?"}, None),
        ("#DIV/0!", {"null_values": "#DIV/0!"}, None),
        ("1,5", {"decimal": ","}, 1.5),
        *((cell, {}, None) for cell in ("1,234.5", "$12", "(7.5)", "7-", "\u22127", "12%")),
    ],
)
def test_numbers_are_not_left_as_text_because_of_one_cell(tmp_path, cell, setting, value, chunk_bytes):
    path = saved(tmp_path, written([["x"], [1], [2], [cell]]))
    with pytest.raises(TensorError, match=f"'x' .*{re.escape(repr(cell))}.*`{next(iter(setting), 'types')}`"):
        plan(path, chunk_bytes=chunk_bytes)
    assert read(path, types={"x": "string"})["x"].to_pylist() == ["1", "2", cell]
    if setting:
        assert read(path, csv=setting)["x"].to_pylist() == [1, 2, value]


@any_chunks
@pytest.mark.parametrize(
    ("cells", "is_key"),
    [(["7.1", "7.10"], False), (["12e3", "12000"], False), (["7.10", "8.25"], True), (["7.0", "7", "1.25e-05"], True)],
)
def test_floats_with_several_spellings_are_no_keys(tmp_path, cells, is_key, chunk_bytes):
    path = saved(tmp_path, "\n".join(["item", *cells]))
    with nullcontext() if is_key else pytest.raises(TensorError, match="`types`"):
        require_distinct_ids("Group", plan(path, chunk_bytes=chunk_bytes).schema.field("item"))
    for type in ("string", "float64"):
        require_distinct_ids("Group", plan(path, types={"item": type}).schema.field("item"))


@any_chunks
@pytest.mark.parametrize("types", [None, {"a": "string", "b": "string"}], ids=["found", "declared"])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a;b\n1;2\n3\n", "line 3, the number of cells is 1"),
        ("a;b, c\n1;2,5\n", "line 1, the header has ';'.*`delimiter`"),
        ("Title,,\na,b,c\n", "line 1, the header has empty cells.*`skip_rows`"),
        ("1,10,5\n2,11,6\n", "line 1, the cells look like data.*`names`"),
        ("u1,2024-06-01\nu2,2024-06-02\n", "line 1, the cells look like data.*`names`"),
        ("1,NA\n2,6\n", "line 1, the cells look like data.*`names`"),
        ("a,b\n1,2\na,b\n3,4\n", "line 3, the header comes again"),
        ("\ufeffa,b\r\n1,2\r\n\ufeffa,b", "line 3, the header comes again"),
        ("a,b,1st\n1,2,3\nc,d,e,f\n4,5,6,7\n", "line 3, the number of cells is 4"),
        ('a,b\n"1\n",2\n\n3\n', "line 5, the number of cells is 1, and that of names is 2"),
        ('a,b\n1,2\n3,"4\n5,6\n', "line 3, a cell has no closing quote.*`quote`"),
        ('a,b\n1,2\n"3" x,4\n5,6\n', "line 3, a cell goes on after its closing quote.*`quote`"),
        (b"a,b\r1,2\r3,\xe9\r", "line 3, the text is not UTF-8.*`encoding`"),
        ("a,b\n1,2\n".encode("utf-16"), "line 1, the text is not UTF-8.*`encoding`"),
        ("a,b,a\n1,2,3\n", "two columns named 'a'"),
    ],
)
def test_a_fault_is_named_with_its_line_and_setting(tmp_path, content, message, types, chunk_bytes):
    with pytest.raises(TensorError, match=rf"a\.csv\. .*{message}"):
        read(saved(tmp_path, content), types=types, chunk_bytes=chunk_bytes)


@pytest.mark.parametrize("options", [{}, {"columns": "a"}, {"columns": "a", "types": {"a": "string"}}])
def test_a_title_that_could_be_a_header_names_the_setting(tmp_path, options):
    with pytest.raises(TensorError, match="`skip_rows`"):
        read(saved(tmp_path, "Events of June\n\na,b\nx,y\n"), **options)


def test_plain_files_are_not_sniffed(tmp_path, monkeypatch):
    monkeypatch.delattr(csv_dialect, "_sniff")
    for name, text in {"a": "x,y\n1,2\n", "b": '"x";"y"\r\n3;4', "c": "x\n5\n"}.items():
        saved(tmp_path, text, f"{name}.csv")
    assert read(tmp_path)["x"].to_pylist() == [1, 3, 5]


def test_files_that_differ_in_a_folder(tmp_path):
    for name, text in {"a": ",x,y\n0,1,a\n", "b": "y,x\nb,2.5\n", "c": "", "d": "x,y\n"}.items():
        saved(tmp_path, text, f"{name}.csv")
    assert read(tmp_path).to_pydict() == {"column_0": [0, None], "x": [1, 2.5], "y": ["a", "b"]}
    (chunk,) = chunks_of(tmp_path, columns="x", types={"x": "float32"})
    assert origin(chunk, 1) == f"{tmp_path}/b.csv, row 0"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"delimeter": ";"}, "Did you mean 'delimiter'"),
        ({"delimiter": ""}, "one or more characters"),
        ({"escape": "ab"}, "one ASCII character"),
        ({"delimiter": '"'}, "must differ"),
        ({"encoding": "hex"}, "no encoding 'hex'"),
        ({"skip_rows": -1}, "skip_rows must be"),
        ({"null_values": [None]}, "must be texts"),
        (";", "must be a dict"),
    ],
)
def test_bad_options(tmp_path, options, message):
    with pytest.raises(TensorError, match=re.escape(message)):
        plan(tmp_path, csv=options)

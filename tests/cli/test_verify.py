import json
import shutil

import pyarrow as pa
import pytest

from beam_tensor.cli.main import execute
from tests.storage.written import FORMATS, write_output

TABLE = pa.table({"id": range(40)})


@pytest.fixture
def verify(capsys):
    return lambda path: (execute(["verify", str(path)]), *capsys.readouterr())


@pytest.mark.parametrize("format", FORMATS)
def test_a_whole_output_passes_beside_notes_and_markers(format, tmp_path, verify):
    write_output(tmp_path, TABLE, format, shard_rows=10, batch=5)
    for name in ("README.md", "_SUCCESS", ".part-00000000.parquet.crc"):
        (tmp_path / name).write_text("a note")
    status, out, _ = verify(tmp_path)
    assert status == 0
    assert "is whole: 4 shards, 40 rows" in out


def test_every_fault_is_named(tmp_path, verify):
    gone, short, changed, *whole = sorted(write_output(tmp_path, TABLE, shard_rows=8).glob("part-*"))
    gone.unlink()
    short.write_bytes(short.read_bytes()[:-1])
    changed.write_bytes(changed.read_bytes().replace(b"id", b"di"))
    (tmp_path / "old").mkdir()
    for name in ("part-00000009.arrow", "[red]\x1b.arrow", "old/copy.arrow"):
        shutil.copy(whole[0], tmp_path / name)
    status, out, error = verify(tmp_path)
    assert status == 1
    assert [line.split(":")[0].split() for line in out.splitlines()[1:]] == [
        ["missing", gone.name],
        ["damaged", short.name],
        ["damaged", changed.name],
        ["extra", r"[red]\x1b.arrow"],
        ["extra", "old/copy.arrow"],
        ["extra", "part-00000009.arrow"],
    ]
    assert f"{gone.name} is missing" in error


def test_each_split_is_checked(tmp_path, verify):
    for name in ("test", "train"):
        write_output(tmp_path / name, TABLE)
    assert verify(tmp_path)[1].count("is whole") == 2
    (tmp_path / "test/_manifest.json").unlink()
    status, out, error = verify(tmp_path)
    assert status == 1
    assert "train is whole" in out
    assert "test/_manifest.json is missing" in error


@pytest.mark.parametrize(
    "change", [{"rows": 41}, {"digest": "0"}, {"shards": []}, {"format_version": 2}, {"rows": "x"}]
)
def test_a_changed_manifest_fails(tmp_path, verify, change):
    manifest = write_output(tmp_path, TABLE) / "_manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    status, _, error = verify(tmp_path)
    assert status == 1
    assert "_manifest.json is" in error


def test_a_folder_that_is_no_output_fails(tmp_path, verify):
    status, _, error = verify(tmp_path / "nothing")
    assert status == 1
    assert "no _manifest.json" in error

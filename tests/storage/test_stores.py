import glob
import os
import subprocess
import sys

import pytest
from apache_beam.io.filesystems import FileSystems
from apache_beam.io.localfilesystem import LocalFileSystem
from apache_beam.options.pipeline_options import PipelineOptions
from pyarrow import fs

from beam_tensor.errors import TensorError
from beam_tensor.storage import url_store
from beam_tensor.storage.beam_store import BeamStore
from beam_tensor.storage.buckets import locate
from beam_tensor.storage.store import AccessDenied, Entry, LocalStore
from beam_tensor.storage.stores import store_for
from tests.storage.s3_stand_in import S3StandIn

ROOT = "s3://bucket"
NAMES = ["a.pq", "b.csv", "day=1/c.pq", "day=1/deep/d.pq", "day=2/e é%20+.pq", "x[1]/f.pq", "x1/g.pq"]


@pytest.fixture
def s3(monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(FileSystems, "_pipeline_options", None)
    with S3StandIn() as server:
        variables = {"ENDPOINT_URL": server.url, "ACCESS_KEY_ID": server.key, "SECRET_ACCESS_KEY": "secret"}
        for name, value in (variables | {"EC2_METADATA_DISABLED": "true", "CONFIG_FILE": os.devnull}).items():
            monkeypatch.setenv(f"AWS_{name}", value)
        server.objects = {f"data/{name}": name.encode() for name in NAMES}
        yield server


def read(path):
    with store_for(path).open(path) as file:
        return file.read()


def test_a_listing_goes_on_after_an_empty_page(s3):
    s3.objects |= {"data/": b"", "data/day=1/": b"", "data/day=2_$folder$": b"", "data2/other.pq": b"other"}

    assert sorted(store_for(ROOT).walk(f"{ROOT}/data")) == sorted(
        Entry(f"{ROOT}/data/{name}", len(name.encode())) for name in NAMES
    )
    assert len(store_for(ROOT).walk(ROOT)) == len(NAMES) + 1
    assert store_for(ROOT).walk(f"{ROOT}/nothing") == []


@pytest.mark.parametrize(
    "pattern",
    [
        "*",
        "*.pq",
        "**/*.pq",
        "**",
        "day=*",
        "day=?/*.pq",
        "*/deep",
        "day=1/**/d.pq",
        "x[1]/*",
        "x[[]1]/*",
        "a*",
        "a.pq",
    ],
)
def test_a_pattern_picks_what_it_would_on_a_disk(s3, tmp_path, pattern):
    for name in NAMES:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    on_disk = {
        os.path.relpath(path, tmp_path) for path, _ in LocalStore().glob(f"{glob.escape(str(tmp_path))}/{pattern}")
    }

    found = [path.removeprefix(f"{ROOT}/data/") for path, _ in store_for(ROOT).glob(f"{ROOT}/data/{pattern}")]

    assert sorted(found) == sorted(on_disk) != []


def test_two_stars_before_a_suffix_cross_folders_as_in_beam(s3):
    assert len(store_for(ROOT).glob(f"{ROOT}/data/**.pq")) == len(NAMES) - 1


def test_a_pattern_lists_only_the_folders_that_it_picks(s3):
    store_for(ROOT).glob(f"{ROOT}/data/day=[1]/*.pq")

    assert {prefix for _, prefix, _ in s3.requests} == {"data/", "data/day=1/"}


def test_only_an_object_is_a_file(s3):
    store, path = store_for(ROOT), f"{ROOT}/data/day=2/e é%20+.pq"

    assert store.file(path) == Entry(path, len(read(path)))
    assert [store.file(f"{ROOT}{name}") for name in ("", "/data", "/data/a")] == [None] * 3
    with pytest.raises(FileNotFoundError):
        store.open(f"{ROOT}/data/a")


def test_a_range_takes_one_request_for_just_its_bytes(s3):
    s3.objects["spill"] = b"0123456789"

    parts = [store_for(ROOT).read_range(f"{ROOT}/spill", offset, 3).to_pybytes() for offset in (1, 6)]

    assert parts == [b"123", b"678"]
    assert s3.requests == [("HEAD", "spill", None), ("GET", "spill", "bytes=1-3"), ("GET", "spill", "bytes=6-8")]


@pytest.mark.parametrize("fault", [503, "cut"])
def test_a_failed_download_is_tried_again(s3, fault):
    s3.faults = [fault]

    assert read(f"{ROOT}/data/day=1/deep/d.pq") == b"day=1/deep/d.pq"
    assert not s3.faults


def test_the_stamp_changes_with_the_bytes_though_size_and_time_do_not(s3):
    def stamp_of(data):
        s3.objects["file"] = data
        return store_for(ROOT).stamp(f"{ROOT}/file")

    assert stamp_of(b"old") == stamp_of(b"old") != stamp_of(b"new")


def test_beams_options_come_before_the_environment(s3):
    with S3StandIn() as other:
        other.objects, other.key = {"data/a.pq": b"elsewhere"}, "other-key"
        flags = [f"--s3_endpoint_url={other.url}", "--aws_access_key_id=other-key", "--aws_secret_access_key=secret"]
        assert read(f"{ROOT}/data/a.pq") == b"a.pq"
        FileSystems.set_options(PipelineOptions(flags))
        assert read(f"{ROOT}/data/a.pq") == b"elsewhere"


def test_an_open_file_takes_up_renewed_credentials(s3, monkeypatch):
    with store_for(ROOT).open(f"{ROOT}/data/a.pq") as file:
        s3.key = "renewed"
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", s3.key)
        assert file.read() == b"a.pq"


def test_a_bucket_at_amazon_is_reached_in_its_own_region(s3, monkeypatch):
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    monkeypatch.setattr(fs, "resolve_s3_region", {"bucket": "eu-north-1"}.get)

    assert locate(f"{ROOT}/data")[0].region == "eu-north-1"


@pytest.mark.parametrize("action", ["file", "walk", "open"])
def test_a_refusal_is_not_taken_for_a_missing_file(s3, action):
    s3.key = "another"

    with pytest.raises(AccessDenied):
        getattr(store_for(ROOT), action)(f"{ROOT}/data/a.pq")


def test_reading_imports_no_beam_and_a_local_path_no_cloud_client(s3):
    program = f"""
import sys
from beam_tensor.storage.stores import store_for
store_for("/data")
assert "pyarrow.fs" not in sys.modules
assert store_for("{ROOT}").open("{ROOT}/data/a.pq").read() == b"a.pq"
assert "apache_beam" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_local_paths_and_urls_are_not_read_together():
    with pytest.raises(TensorError, match="Local paths and s3:// URLs cannot be read together"):
        store_for([ROOT, "/data"])


class OnlyInBeam(LocalFileSystem):
    """To the operating system, `own://a` is the relative path `own:/a`."""

    @classmethod
    def scheme(cls):
        return "own"


def test_a_file_system_that_only_beam_knows_is_used(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    store = store_for("own://bucket")

    with store.create("own://bucket/staged.gz") as file:
        file.write(b"plain")
    store.rename([("own://bucket/staged.gz", "own://bucket/part.gz")])

    assert store.walk("own://bucket") == [Entry("own://bucket/part.gz", 5)]
    assert store.read_range("own://bucket/part.gz", 1, 3).to_pybytes() == b"lai"
    with pytest.raises(TensorError, match="No file system is installed for unknown://a/b"):
        store_for("unknown://a").file("unknown://a/b")


def test_a_file_too_large_for_one_copy_is_left_to_beam(s3, monkeypatch):
    renamed, moves = [], [(f"{ROOT}/data/a.pq", f"{ROOT}/moved")]
    monkeypatch.setattr(BeamStore, "rename", lambda _, moves: renamed.extend(moves))
    monkeypatch.setattr(BeamStore, "delete", lambda *_: None)

    with pytest.raises(OSError, match="too large"):
        store_for(ROOT).rename(moves)
    monkeypatch.setattr(url_store, "_LARGEST_COPY_BYTES", 1)
    store_for(ROOT).rename(moves)

    assert renamed == moves

"""Input, output and the commit on gs://, with Google's own client against a stand-in."""

import json

import pytest
from harness.gcs import BUCKET
from harness.jobs import MainJob, manifest


@pytest.fixture
def run(gcs, plugin, tmp_path):
    """Start a job that writes the numbers below `rows`."""

    def start(output, *options, rows=5, **keys):
        job = {
            "input": {"rows": rows, "column": "id"},
            "output": {"path": f"gs://{BUCKET}/{output}", "format": "arrow"},
        }
        (tmp_path / "job.yaml").write_text(json.dumps(job | keys))
        return plugin.start("beam-tensor", "run", tmp_path / "job.yaml", *options, **gcs.variables)

    return start


def test_a_job_from_gcs_to_gcs_writes_the_local_output(gcs, plugin, corpus, local_output, tmp_path):
    job = MainJob(tmp_path, gcs.upload(corpus, "data[1]"), f"gs://{BUCKET}/out é")

    job.start(plugin, **gcs.variables).succeed()

    written = gcs.below("out é")
    assert json.loads(written.pop("_manifest.json"))["digest"] == manifest(local_output)["digest"]
    assert len(json.loads(written.pop("_inputs.json"))) == len(list(corpus.iterdir()))
    assert written.pop(".huggingface.yaml") == (local_output / ".huggingface.yaml").read_bytes()
    assert written == {shard.name: shard.read_bytes() for shard in local_output.glob("part-*")}
    gcs.objects["out é/part-00000001.parquet"] = written["part-00000001.parquet"][::-1]
    assert (
        "part-00000001.parquet is damaged" in plugin.start("beam-tensor", "verify", job.output, **gcs.variables).fail()
    )


def test_rows_spill_to_gcs_and_nothing_stays_there(gcs, run):
    def shards(output, *options):
        run(output, "--tensor_chunk_bytes=9000", *options, rows=1000, steps=[{"shuffle": {"seed": 1}}]).succeed()
        return {name: data for name, data in gcs.below(output).items() if name.startswith("part-")}

    assert shards("spilt", f"--tensor_spill_dir=gs://{BUCKET}/spill") == shards("plain")
    assert any("beam-tensor-shared-spill" in str(request) for request in gcs.requests)
    assert not gcs.below("spill")


@pytest.mark.parametrize("name", ["out[1]", "out*", "out?"])
def test_a_name_is_never_a_pattern(gcs, run, name):
    old = {"_manifest.json": b"{}", "part-00000000.arrow": b"first", "part-00000001.arrow": b"second"}
    gcs.objects.update({f"{folder}/{file}": data for folder in ("out1", name) for file, data in old.items()})

    run(name, "--overwrite").succeed()

    assert gcs.below("out1") == old
    assert sorted(gcs.below(name)) == ["_manifest.json", "part-00000000.arrow"]
    assert json.loads(gcs.below(name)["_manifest.json"])["rows"] == 5


def test_stale_shards_are_deleted_in_batches(gcs, run):
    gcs.objects.update({f"out/part-{number:08d}.parquet": b"old" for number in range(1500)})
    gcs.objects["out/_manifest.json"] = b"{}"

    run("out", "--overwrite").succeed()

    assert sorted(gcs.below("out")) == ["_manifest.json", "part-00000000.arrow"]
    assert len(gcs.requests) < 150


def test_a_rerun_removes_the_split_that_it_no_longer_writes(gcs, plugin, run):
    def split(*names):
        return [{"split": {"by": "id", "fractions": dict.fromkeys(names, 1 / len(names))}}]

    run("out", rows=99, steps=split("train", "valid", "test")).succeed()
    run("out", "--overwrite", rows=99, steps=split("train", "test")).succeed()

    assert {name.partition("/")[0] for name in gcs.below("out")} == {"_outputs.json", "train", "test"}
    plugin.start("beam-tensor", "verify", f"gs://{BUCKET}/out", **gcs.variables).succeed()


@pytest.mark.parametrize("permission", ["get", "list", "create", "delete"])
def test_a_refusal_names_the_path_and_the_cause(gcs, run, permission):
    gcs.denied.add(permission)

    (line,) = run("out").fail().splitlines()

    assert f"gs://{BUCKET}/out" in line
    assert "access denied" in line
    assert permission in line
    assert "credentials" in line


def test_a_bucket_that_does_not_exist_is_named(gcs, plugin, corpus, tmp_path):
    (line,) = MainJob(tmp_path, corpus, "gs://no-bucket/out").start(plugin, **gcs.variables).fail().splitlines()

    assert "gs://no-bucket/out" in line
    assert "bucket does not exist" in line
    assert "Make room" not in line

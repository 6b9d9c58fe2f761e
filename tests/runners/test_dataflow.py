"""Submitting to Dataflow, as far as a stand-in can show it. No test reaches Google."""

import json
import shutil
import uuid
import zipfile
from importlib import metadata

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness.gcs import BUCKET
from harness.installs import WHEEL, Install, copy_source, image_worker_pool
from harness.jobs import JOBS, MainJob, assert_same_output, manifest, preset
from harness.prism import run_graph
from harness.processes import Process

GRAPH_LIMIT_BYTES = 10_000_000


def submit(job, install, dataflow, *options, **variables):
    settings = [preset("dataflow"), *dataflow.options, dataflow.endpoint_option]
    return job.start(install, *settings, *options, **dataflow.variables, **variables)


def stage(job, install, dataflow, *options):
    """Stage the job without submitting it, as a Flex Template's launcher does."""
    template = f"--template_location=gs://{BUCKET}/template.json"
    submit(job, install, dataflow, template, *options, FLEX_TEMPLATE_PYTHON_PY_FILE="launch.py").succeed()
    assert not dataflow.requests


def package_files(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {name: archive.read(name) for name in archive.namelist() if name.startswith("beam_tensor/")}


@pytest.mark.parametrize("kind", [*(pytest.param(kind, marks=pytest.mark.long) for kind in ("main", "events")), "text"])
def test_the_staged_graph_writes_the_local_output_on_a_worker_without_the_plugin(
    plugin, reference, gcs, dataflow, tmp_path, kind
):
    source, expected = reference(kind)
    job = JOBS[kind](tmp_path, gcs.upload(source, "data"), f"gs://{BUCKET}/out")
    worker = Install(tmp_path / "worker")
    worker.start("python", "-c", "import beam_tensor").fail()

    with (
        submit(job, plugin, dataflow, "--tensor_max_fanout=4") as run,
        image_worker_pool(worker, **gcs.variables) as pool,
    ):
        run.wait_until(lambda: dataflow.requests)
        if kind == "text":
            shutil.rmtree(job.tokenizer)
        graph = dataflow.staged_graph()
        assert any("Relay" in step.unique_name for step in graph.components.transforms.values())
        run_graph(graph, pool, tmp_path)
        dataflow.state = "JOB_STATE_DONE"
        report = run.succeed()

    assert_same_output(gcs.download("out", tmp_path / "copy"), expected)
    assert {manifest(file.parent)["digest"] in report for file in expected.rglob("_manifest.json")} == {True}
    (installed,) = metadata.distributions(path=[str(worker.packages)])
    assert (f"tokenizers=={metadata.version('tokenizers')}" in installed.requires) == (kind == "text")
    assert len(dataflow.staged("beam-tensor-*.zst")) == (kind == "text")


def test_a_failed_job_fails_the_command_with_the_workers_message(plugin, job, dataflow):
    dataflow.fail_with("Traceback (most recent call last):\nbeam_tensor.errors.TensorError: Row 5 is too long.")
    message = submit(job, plugin, dataflow).fail()

    assert "Row 5 is too long." in message
    assert "Traceback" not in message


def test_an_install_from_a_git_url_stages_the_same_files_as_the_wheel(job, dataflow, tmp_path):
    source = copy_source(tmp_path / "source")
    identity = ["-c", "user.name=Test", "-c", "user.email=test@localhost"]
    for command in (["init"], ["add", "."], [*identity, "commit", "--message=Source"]):
        Process(["git", "-C", source, *command], tmp_path / "git.txt").succeed()
    stage(job, Install(tmp_path / "launcher", f"git+{source.as_uri()}"), dataflow)

    (staged,) = dataflow.staged("*.whl")
    assert package_files(staged) == package_files(WHEEL)


def test_an_editable_install_stages_its_edits_and_pins_its_libraries(job, dataflow, tmp_path):
    source = copy_source(tmp_path / "source")
    launcher = Install(tmp_path / "launcher", "--editable", source)
    (source / "beam_tensor" / "edit.py").write_bytes(b"LATER = True\n")
    stage(job, launcher, dataflow)

    (staged,) = dataflow.staged("*.whl")
    assert package_files(staged) == {**package_files(WHEEL), "beam_tensor/edit.py": b"LATER = True\n"}
    (installed,) = metadata.distributions(path=[str(Install(tmp_path / "worker", staged).packages)])
    assert {f"{name}=={metadata.version(name)}" for name in ("numba", "numpy", "pyarrow")} <= set(installed.requires)


def test_nothing_is_staged_for_an_image_of_the_users(plugin, job, dataflow):
    stage(job, plugin, dataflow, "--sdk_container_image=example/worker:1")

    assert not dataflow.staged("*.whl")
    (pool,) = json.loads(dataflow.file("template.json").read_text())["environment"]["workerPools"]
    assert [image["containerImage"] for image in pool["sdkHarnessContainerImages"]] == ["example/worker:1"]


def test_a_dry_run_validates_the_options_and_sends_nothing(plugin, job, dataflow, tmp_path):
    # Validation is off for a local endpoint, so there is none here, and the search for credentials is cut short.
    anonymous = "lambda *_, **__: (google.auth.credentials.AnonymousCredentials(), None)"
    (tmp_path / "sitecustomize.py").write_text(f"import google.auth.credentials\ngoogle.auth.default = {anonymous}\n")

    def dry_run(name):
        options = [preset("dataflow"), *dataflow.options, "--dry_run=true", f"--job_name={name}"]
        return job.start(plugin, *options, PYTHONPATH=tmp_path, **dataflow.variables)

    dry_run("good-name").succeed()
    message = dry_run("Bad_Name").fail()

    assert "Bad_Name" in message
    assert "Traceback" not in message
    assert not dataflow.staged("*")
    assert not job.output.exists()


@pytest.fixture
def many_files(tmp_path):
    """100,000 files with names that do not compress, as Spark gives them."""
    folder = tmp_path / "many"
    folder.mkdir()
    sink = pa.BufferOutputStream()
    pq.write_table(pa.table({"input_ids": [[1, 2, 3]]}), sink)
    content = sink.getvalue()
    for number in range(100_000):
        (folder / f"part-{number:05d}-{uuid.uuid4()}.parquet").write_bytes(content)
    return folder


@pytest.mark.long
def test_the_graph_of_100_000_files_stays_under_the_limit(plugin, many_files, dataflow, tmp_path):
    with submit(MainJob(tmp_path, many_files), plugin, dataflow) as run:
        (request,) = run.wait_until(lambda: dataflow.requests)

    (graph,) = dataflow.staged("pipeline.pb")
    assert graph.stat().st_size + len(request) < GRAPH_LIMIT_BYTES

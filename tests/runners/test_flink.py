"""Jobs on clusters of several hosts, from S3 to S3. Flink 1.20 uses its DataSet engine, and 2.2 its streaming one."""

import itertools

import pytest
from harness.flink import FlinkCluster
from harness.gate import STAGED_SHARD, Gate
from harness.jobs import JOBS, MainJob, assert_same_output, preset
from harness.s3 import BUCKET

# The main job's stage that receives the shuffle, pads and writes, by a part of its name.
LAST_STAGE = "Pad(input_ids)"
# These JVMs live for minutes on a small machine, where the optimising compiler costs more than it saves.
QUICK_START = "-XX:TieredStopAtLevel=1"
SETTINGS = {
    "heartbeat.interval": "2s",
    "heartbeat.timeout": "20s",
    "env.java.opts.jobmanager": QUICK_START,
    "env.java.opts.taskmanager": QUICK_START,
}


@pytest.fixture(scope="module", params=["1.20", "2.2"])
def cluster(request, network, plugin, s3):
    with FlinkCluster(request.param, network, plugin, SETTINGS, **s3.variables) as cluster:
        cluster.add_task_managers(2)
        assert cluster.get("config")["flink-version"].startswith(f"{request.param}.")
        yield cluster


@pytest.fixture
def start(cluster, plugin, s3):
    def start(job, *options):
        settings = [preset(f"flink-{cluster.version}"), "--parallelism=2", f"--job_server_jvm_properties={QUICK_START}"]
        return job.start(plugin, *settings, *cluster.options, *options, **s3.variables)

    return start


def cases(*quick):
    """Every version with every job. All but the quick ones are left to `make bench`."""
    every = itertools.product(["1.20", "2.2"], JOBS)
    marked = [pytest.param(*case, marks=[] if case in quick else pytest.mark.long) for case in every]
    return pytest.mark.parametrize(("cluster", "kind"), marked, indirect=["cluster"], scope="module")


@pytest.fixture
def job(kind, reference, s3, tmp_path):
    source, _ = reference(kind)
    return JOBS[kind](tmp_path, s3.upload(source, source.name), f"s3://{BUCKET}/{tmp_path.name}")


@pytest.fixture
def check_output(kind, reference, s3, tmp_path):
    return lambda: assert_same_output(s3.download(tmp_path.name, tmp_path / "copy"), reference(kind)[1])


def hold_while_writing(cluster):
    """Return a host, and a gate at which it will stand with one file written and the next begun."""
    host = next(iter(cluster.task_managers.values()))
    return host, Gate(host.folder / "gate", STAGED_SHARD, let_through=1)


@cases(("1.20", "main"), ("2.2", "events"), ("2.2", "curate"))
def test_the_cluster_writes_the_local_output(cluster, kind, job, start, check_output):
    start(job).succeed()

    check_output()
    assert cluster.failures() == 0
    if kind == "main":  # a fair share is half
        received = cluster.bytes_read_by_task_manager(LAST_STAGE)
        assert received.keys() == cluster.task_managers.keys()
        assert min(received.values()) > sum(received.values()) / 4


@cases(("2.2", "text"))
def test_a_host_that_is_killed_changes_nothing(cluster, job, start, check_output, s3):
    """On Flink 2.2 these rows spill to S3. In the next test they go through Flink's state."""
    host, gate = hold_while_writing(cluster)
    options = [f"--tensor_spill_dir=s3://{BUCKET}/spill"] if cluster.version == "2.2" else []
    with start(job, *options) as run:
        run.wait_until(gate.is_reached)
        cluster.kill(host)
        cluster.add_task_managers(1)
        run.succeed()

    assert cluster.failures() > 0
    assert not s3.names("spill")
    check_output()


@cases()
def test_a_host_that_is_cut_off_and_returns_changes_nothing(cluster, job, start, check_output):
    host, gate = hold_while_writing(cluster)
    with start(job) as run:
        run.wait_until(gate.is_reached)
        host.cut_off()
        gate.open()
        run.wait_until(lambda: not cluster.is_registered(host))
        host.reconnect()
        run.succeed()

    assert cluster.failures() > 0
    check_output()


@pytest.mark.long
@pytest.mark.parametrize("cluster", ["1.20", "2.2"], indirect=True)
def test_a_bad_row_is_named_without_a_stack_trace(start, s3, corpus, tmp_path):
    source = s3.upload(corpus, corpus.name)
    job = MainJob(tmp_path, source, f"s3://{BUCKET}/{tmp_path.name}", overflow="error")
    (line,) = start(job, "--number_of_execution_retries=0").fail().splitlines()

    assert line.startswith("error: Pad: column 'input_ids'")
    assert source in line
    assert "_manifest.json" not in s3.names(tmp_path.name)


def test_a_host_cannot_see_the_files_of_the_launcher_or_of_another_host(network, plugin, corpus):
    with network.add_host("first") as first, network.add_host("second") as second:
        look = "import os, sys; print(*map(os.path.exists, sys.argv[1:]))"
        seen = plugin.start("python", "-c", look, first.folder, second.folder, corpus, host=first).succeed()

    assert seen == "True False False\n"

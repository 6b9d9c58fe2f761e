"""The main job on standalone clusters. Flink 1.20 runs it with the DataSet engine, and 2.2 with the streaming one."""

import pytest
from harness.flink import FlinkCluster
from harness.gate import STAGED_SHARD, Gate
from harness.installs import SharedWorkerPool
from harness.jobs import MainJob, assert_same_output, preset

# The stage that receives the shuffle, pads and writes, by a part of its name.
LAST_STAGE = "Pad(input_ids)"
SETTINGS = {
    # A dead task manager is noticed after two missed beats.
    "heartbeat.interval": "2s",
    # These JVMs live for a minute on a small machine, where the optimising compiler costs more than it saves.
    "env.java.opts.jobmanager": "-XX:TieredStopAtLevel=1",
    "env.java.opts.taskmanager": "-XX:TieredStopAtLevel=1",
}


@pytest.fixture(scope="module", params=["1.20", "2.2"])
def cluster(request, tmp_path_factory):
    with FlinkCluster(request.param, tmp_path_factory.mktemp("flink"), SETTINGS) as cluster:
        cluster.add_task_managers(2)
        assert cluster.get("config")["flink-version"].startswith(f"{request.param}.")
        yield cluster


def start(job, plugin, cluster, pool, *options):
    quick_start = "--job_server_jvm_properties=-XX:TieredStopAtLevel=1"
    settings = [preset(f"flink-{cluster.version}"), "--parallelism=2", quick_start]
    if cluster.version != "1.20":
        settings.append(f"--state_backend_storage_path={job.file.with_name('state').as_uri()}")
    return job.start(plugin, *settings, *cluster.options, *pool.options, *options)


def test_both_task_managers_work_and_write_the_local_output(cluster, plugin, job, local_output):
    with SharedWorkerPool(plugin) as pool:
        start(job, plugin, cluster, pool).succeed()

    assert_same_output(job.output, local_output)
    # A fair share is half.
    received = cluster.bytes_read_by_task_manager(LAST_STAGE)
    assert received.keys() == cluster.task_managers.keys()
    assert min(received.values()) > sum(received.values()) / 4


def test_losing_a_task_manager_while_shards_are_written_changes_nothing(cluster, plugin, job, local_output, tmp_path):
    gate = Gate(tmp_path / "gate", STAGED_SHARD, let_through=3)
    with SharedWorkerPool(plugin, **gate.variables) as pool, start(job, plugin, cluster, pool) as run:
        run.wait_until(gate.is_reached)
        assert len(list(job.output.iterdir())) >= 3
        cluster.kill_task_manager(cluster.task_manager_running(LAST_STAGE))
        gate.open()
        cluster.add_task_managers(1)
        run.succeed()

    assert any(subtask["attempt"] > 0 for subtask in cluster.subtasks(LAST_STAGE))
    assert_same_output(job.output, local_output)


def test_a_job_that_renumbers_writes_the_local_output(cluster, plugin, dropping_job, local_dropping_output):
    with SharedWorkerPool(plugin) as pool:
        start(dropping_job, plugin, cluster, pool).succeed()

    assert_same_output(dropping_job.output, local_dropping_output)


def test_a_bad_row_is_named_without_a_stack_trace(cluster, plugin, corpus, tmp_path):
    job = MainJob(tmp_path, corpus, overflow="error")
    with SharedWorkerPool(plugin) as pool:
        message = start(job, plugin, cluster, pool, "--number_of_execution_retries=0").fail()

    (line,) = message.splitlines()
    assert line.startswith("error: Pad: column 'input_ids'")
    assert str(corpus) in line
    assert not (job.output / "_manifest.json").exists()

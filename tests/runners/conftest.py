import pytest
from harness.dataflow import DataflowStandIn
from harness.gate import STAGED_SHARD, Gate
from harness.installs import WHEEL, Install
from harness.jobs import ROWS, MainJob, manifest, write_corpus
from harness.prism import PRISM_OPTION


@pytest.fixture(scope="session")
def plugin(tmp_path_factory):
    """The built wheel, installed."""
    return Install(tmp_path_factory.mktemp("plugin"), WHEEL)


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    return write_corpus(tmp_path_factory.mktemp("corpus"))


@pytest.fixture(scope="session")
def local_output(tmp_path_factory, plugin, corpus):
    """What the main job writes with no runner named. Every runner has to write the same."""
    job = MainJob(tmp_path_factory.mktemp("local"), corpus)
    job.start(plugin).succeed()
    assert manifest(job.output)["rows"] == ROWS
    assert len(list(job.output.glob("part-*"))) > 20
    return job.output


@pytest.fixture(scope="session")
def local_dropping_output(tmp_path_factory, plugin, corpus):
    job = MainJob(tmp_path_factory.mktemp("local-dropping"), corpus, overflow="drop")
    job.start(plugin).succeed()
    assert 0 < manifest(job.output)["rows"] < ROWS
    return job.output


@pytest.fixture
def dropping_job(tmp_path, corpus):
    return MainJob(tmp_path, corpus, overflow="drop")


@pytest.fixture
def job(tmp_path, corpus):
    return MainJob(tmp_path, corpus)


@pytest.fixture
def dataflow(tmp_path):
    with DataflowStandIn(tmp_path / "bucket") as stand_in:
        yield stand_in


@pytest.fixture(scope="session")
def long_job(tmp_path_factory, plugin, corpus):
    """A job on Prism that stands at a gate until its test opens it."""
    folder = tmp_path_factory.mktemp("long-job")
    job, gate = MainJob(folder, corpus), Gate(folder / "gate", STAGED_SHARD)
    with job.start(plugin, "--runner=PrismRunner", PRISM_OPTION, **gate.variables) as run:
        yield job, run, gate


@pytest.fixture(scope="session", autouse=True)
def start_long_job_first(request):
    """It has to stand for five minutes, which costs nothing while the other tests run."""
    if any("long_job" in test.fixturenames for test in request.session.items):
        request.getfixturevalue("long_job")

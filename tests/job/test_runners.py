import copy
import gc
import pickle
import zipfile
from pathlib import Path

import pytest
from apache_beam.options.pipeline_options import (
    DirectOptions,
    FlinkRunnerOptions,
    GoogleCloudOptions,
    PortableOptions,
    SetupOptions,
)

from beam_tensor import machine
from beam_tensor.engine.options import tensor_options
from beam_tensor.errors import TensorError, TensorWarning
from beam_tensor.launch.runners import make_pipeline, pipeline_options
from beam_tensor.launch.worker_wheel import write_worker_wheel
from beam_tensor.version import __version__

CLUSTER = ["--runner=FlinkRunner", "--flink_master=localhost:8081"]
WHEEL = f"beam_tensor-{__version__}-py3-none-any.whl"


@pytest.fixture
def _flink_2_by_default(monkeypatch):
    """Each release of Beam knows other releases of Flink, and takes the last."""
    monkeypatch.setattr(FlinkRunnerOptions, "PUBLISHED_FLINK_VERSIONS", ["1.20", "2.2"])


def staged(pipeline):
    return [Path(path) for path in pipeline.options.view_as(SetupOptions).extra_packages or []]


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ([], []),
        (["--runner=PrismRunner"], []),
        (["--runner=FlinkRunner"], []),
        (CLUSTER, [WHEEL]),
        (["--runner=flink", "--environment_type=DOCKER"], [WHEEL]),
        (["--runner=PortableRunner", "--job_endpoint=localhost:8099"], [WHEEL]),
        ([*CLUSTER, "--environment_type=EXTERNAL", "--environment_config=localhost:50000"], []),
        ([*CLUSTER, "--environment_type=LOOPBACK"], []),
        ([*CLUSTER, "--environment_type=DOCKER", "--environment_config=example/worker"], []),
        ([*CLUSTER, "--sdk_container_image=example/worker"], []),
        ([*CLUSTER, "--extra_package=beam_tensor-9.9.tar.gz"], ["beam_tensor-9.9.tar.gz"]),
        ([*CLUSTER, "--extra_package=recipes-1.0.tar.gz"], [WHEEL, "recipes-1.0.tar.gz"]),
    ],
)
def test_the_plugin_is_staged_only_for_workers_that_would_lack_it(flags, expected):
    assert [path.name for path in staged(make_pipeline(flags))] == expected


def test_the_staged_wheel_lasts_as_long_as_its_pipeline():
    pipeline = make_pipeline(CLUSTER)
    (wheel,) = staged(pipeline)
    assert wheel.exists()
    del pipeline
    gc.collect()
    assert not wheel.exists()


@pytest.mark.usefixtures("_flink_2_by_default")
def test_options_for_another_pipeline_have_the_runners_settings_and_a_wheel_that_stays():
    options = pipeline_options(CLUSTER).get_all_options(retain_unknown_options=True)
    gc.collect()
    assert (options["streaming"], options["max_bundle_size"]) == (True, "1")
    with zipfile.ZipFile(*options["extra_packages"]) as wheel:
        assert "beam_tensor/launch/preset_files/flink-2.2.args" in wheel.namelist()
        assert b"tokenizers==" in wheel.read(f"beam_tensor-{__version__}.dist-info/METADATA")


def test_the_wheel_repeats_to_the_byte(tmp_path_factory):
    first, second = (write_worker_wheel(tmp_path_factory.mktemp("wheel")) for _ in range(2))
    assert first.read_bytes() == second.read_bytes()


def test_the_job_server_timeout_is_lifted_unless_it_is_set_or_guards_a_connection():
    def timeout(*flags):
        return make_pipeline(["--runner=PrismRunner", *flags]).options.view_as(PortableOptions).job_server_timeout

    assert timeout() > 30 * 24 * 3600
    assert timeout("--job_server_timeout", "7") == 7
    assert timeout("--job_endpoint=localhost:8073") == PortableOptions([]).job_server_timeout


@pytest.mark.parametrize(
    ("flags", "expected"),
    [([], (True, "1")), (["--max_bundle_size=9"], (True, "9")), (["--flink_version=1.20"], (False, None))],
)
@pytest.mark.usefixtures("_flink_2_by_default")
def test_flink_2_takes_one_element_a_bundle_unless_told_otherwise(flags, expected):
    options = make_pipeline([*CLUSTER, *flags]).options
    parsed = options.get_all_options(add_extra_args_fn=lambda parser: parser.add_argument("--max_bundle_size"))
    assert (parsed["streaming"], parsed["max_bundle_size"]) == expected


def test_a_preset_overrides_earlier_options_and_yields_to_later_ones(tmp_path):
    preset = tmp_path / "preset.args"
    preset.write_text(
        "# a comment\n--tensor_max_fanout 8  # another\n--tensor_chunk_bytes=1\n--tensor_spill_dir='/a b'\n"
    )
    options = tensor_options(make_pipeline(["--tensor_max_fanout=4", f"@{preset}", "--tensor_chunk_bytes=2"]))
    assert (options.tensor_max_fanout, options.tensor_chunk_bytes, options.tensor_spill_dir) == (8, 2, "/a b")


@pytest.mark.parametrize("content", [None, b"--tensor_spill_dir='unclosed", b"\xff"])
def test_an_unreadable_preset_is_named(tmp_path, content):
    preset = tmp_path / "preset.args"
    if content is not None:
        preset.write_bytes(content)
    with pytest.raises(TensorError, match=r"Cannot read the preset .*preset\.args"):
        make_pipeline([f"@{preset}"])


def test_the_local_preset_sets_the_number_of_threads():
    assert make_pipeline(["@local"]).options.view_as(DirectOptions).direct_num_workers == 4


@pytest.fixture
def threads(monkeypatch):
    def threads(cores, gigabytes, *flags):
        monkeypatch.setattr(machine, "cores", lambda: cores)
        monkeypatch.setattr(machine, "memory_limit", lambda: machine.MemoryLimit("it", gigabytes * 10**9, 2 * 10**8))
        return make_pipeline(flags).options.view_as(DirectOptions).direct_num_workers

    return threads


@pytest.mark.filterwarnings("error::beam_tensor.errors.TensorWarning")
def test_threads_fit_the_cores_and_the_memory(threads):
    assert threads(2, 4) == threads(2, 4, "--direct_num_workers=0") == 2
    assert threads(64, 4) == 11
    assert threads(64, 4, "--tensor_chunk_bytes=1000000") == 64
    assert threads(2, 4, "--direct_num_workers=5") == 5


def test_threads_that_do_not_fit_the_memory_are_warned_of(threads):
    with pytest.warns(TensorWarning, match=r"may take 21.7 GB, and it is 4 GB. Lower .* or --direct_num_workers"):
        assert threads(64, 4, "--direct_num_workers=64") == 64
    with pytest.warns(TensorWarning, match=r"Lower --tensor_chunk_bytes\.$"):
        assert threads(64, 4, "--tensor_chunk_bytes=1000000000") == 1


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda options: pickle.loads(pickle.dumps(options))])
@pytest.mark.parametrize("account", [None, "someone"])
def test_a_copy_of_the_options_has_values_of_its_own(duplicate, account):
    options = make_pipeline(["--direct_num_workers=3"]).options
    options.view_as(GoogleCloudOptions).impersonate_service_account = account
    other = duplicate(options)
    other.view_as(DirectOptions).direct_num_workers = 5
    assert [each.get_all_options()["direct_num_workers"] for each in (options, other)] == [3, 5]


def test_a_negative_number_of_workers_is_refused():
    with pytest.raises(TensorError, match="--direct_num_workers cannot be -1"):
        make_pipeline(["--direct_num_workers=-1"])

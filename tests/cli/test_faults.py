"""The command as its own process, when that process is stopped or starved."""

import os
import pty
import resource
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from beam_tensor.cli.main import execute
from tests.support import ROOT, ragged_table, read_manifest, without_origin, write_input

JOB = "{input: in, steps: [shuffle: {seed: 7}, pad: {columns: x, length: 512}, batch: {size: 8}], output: out}"
ARGUMENTS = ["run", "job.yaml", "--tensor_spill_dir=spill", "--tensor_chunk_bytes=100000"]
TWO_PROCESSES = ["--direct_num_workers=2", "--tensor_processes=2"]
# Stops for good once a first shard is staged, so that a signal always finds the job midway.
STALLING = """
import threading
from beam_tensor.cli.main import main
from beam_tensor.engine import progress
progress.listeners.append(lambda stage, *_: stage == "write" and threading.Event().wait())
main()
"""
# Stands for a file that takes minutes to plan, such as a large .jsonl.gz: its thread is in a pool that is waited for.
PLANNING = """
import pathlib, threading
from beam_tensor.cli.main import main
from beam_tensor.storage.store import LocalStore
LocalStore.open = lambda *_: (pathlib.Path("planning").touch(), threading.Event().wait())
main()
"""


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_input("in", ragged_table(8000), files=2)
    Path("job.yaml").write_text(JOB)


def command(*flags, **keywords):
    keywords = {"stderr": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, **keywords}
    return subprocess.run([sys.executable, "-m", "beam_tensor.cli", *ARGUMENTS, *flags], timeout=300, **keywords)


def stop_midway(signal_number, *flags, program=STALLING, sign="out/*"):
    with subprocess.Popen([sys.executable, "-c", program, *ARGUMENTS, *flags], stderr=subprocess.PIPE) as process:
        while process.poll() is None and not list(Path().glob(sign)):
            time.sleep(0.05)
        process.send_signal(signal_number)
        try:
            return process.wait(timeout=120), process.stderr.read().decode()
        finally:
            process.kill()


def leftovers():
    return [*Path().glob("spill/*"), *Path().glob("out/_beam-tensor*")]


def test_after_a_kill_a_plain_rerun_gives_the_clean_digest_and_clears_up():
    stop_midway(signal.SIGKILL)
    assert {path.parent.name for path in leftovers()} == {"spill", "out"}
    assert not Path("out/_manifest.json").exists()

    rerun = command()

    assert (rerun.returncode, rerun.stderr, leftovers()) == (0, "", [])
    assert execute([*ARGUMENTS, "--output=clean"]) == 0
    assert without_origin(read_manifest("out")) == without_origin(read_manifest("clean"))


def test_after_a_kill_with_resume_the_rerun_takes_up_the_work():
    stop_midway(signal.SIGKILL, "--resume")

    rerun = command("--resume")

    assert (rerun.returncode, rerun.stderr, leftovers()) == (0, "", [])
    assert rerun.stdout.startswith("Resuming.")
    assert "finished task" in rerun.stdout
    assert execute([*ARGUMENTS, "--output=clean"]) == 0
    assert without_origin(read_manifest("out")) == without_origin(read_manifest("clean"))


@pytest.mark.parametrize(("signal_number", "workers"), [(signal.SIGINT, 1), (signal.SIGTERM, 3)])
def test_an_interrupt_is_one_line_and_cleans_up(signal_number, workers, monkeypatch):
    os.mkdir("temporary")
    monkeypatch.setenv("TMPDIR", os.path.abspath("temporary"))
    assert stop_midway(signal_number, f"--direct_num_workers={workers}") == (130, "Interrupted.\n")
    assert leftovers() == []
    assert os.listdir("out") == os.listdir("temporary") == []


def assert_ends(worker):
    with suppress(psutil.NoSuchProcess):
        deadline = time.monotonic() + 60
        while worker.status() != psutil.STATUS_ZOMBIE:
            assert time.monotonic() < deadline, worker.kill()
            time.sleep(0.02)


def test_worker_processes_listen_on_no_port_and_end_when_the_launcher_is_killed():
    with subprocess.Popen([sys.executable, "-c", STALLING, *ARGUMENTS, *TWO_PROCESSES]) as process:
        while process.poll() is None and len(list(Path().glob("out/*"))) < 2:
            time.sleep(0.02)
        launcher = psutil.Process(process.pid)
        (worker,) = launcher.children()
        connections = launcher.net_connections() + worker.net_connections()
        process.kill()
    assert connections == []
    assert_ends(worker)


@pytest.mark.parametrize("flags", [["--direct_running_mode=multi_processing", "--direct_num_workers=1"], TWO_PROCESSES])
def test_an_interrupt_takes_worker_processes_along(flags):
    with subprocess.Popen([sys.executable, "-m", "beam_tensor.cli", *ARGUMENTS, *flags]) as process:
        while process.poll() is None and not list(Path().glob("spill/*/*")):
            time.sleep(0.02)
        worker = psutil.Process(process.pid).children(recursive=True)[-1]
        worker.suspend()  # so that it cannot end by itself
        process.terminate()
    assert_ends(worker)
    assert leftovers() == []


def test_an_interrupt_does_not_wait_for_planning():
    assert stop_midway(signal.SIGTERM, program=PLANNING, sign="planning") == (130, "Interrupted.\n")


@pytest.mark.parametrize(("kind", "name"), [(resource.RLIMIT_AS, "-v"), (resource.RLIMIT_DATA, "-d")])
def test_too_little_memory_to_start_is_one_line(kind, name):
    result = command(preexec_fn=lambda: resource.setrlimit(kind, (150 * 10**6, 150 * 10**6)))
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert result.stderr.startswith(f"error: Too little memory: `ulimit {name}` is 150 MB")


def test_a_python_pipeline_runs_on_several_threads_and_prints_nothing():
    program = """
import threading, beam_tensor as bt
threading.meeting = threading.Barrier(2, timeout=100)
with bt.make_pipeline(["--direct_num_workers=2"]) as p:
    import apache_beam as beam
    p | beam.Create([1, 2]) | beam.Map(lambda _: threading.meeting.wait())
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize(
    ("flags", "message"), [([], "Cannot spill to"), (["--tensor_exchange=shuffle"], "Cannot write to")]
)
def test_a_full_disk_is_one_line_and_cleans_up(flags, message):
    assert execute([*ARGUMENTS, "--output=warm"]) == 0  # so that the kernels' cache is not what fills the disk
    result = command(*flags, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)))

    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert message in result.stderr
    assert "Make room" in result.stderr
    assert leftovers() == []


def test_an_absurd_length_is_refused_under_a_memory_cap():
    Path("job.yaml").write_text(JOB.replace("512", "10000000000"))
    result = command(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30)))
    assert result.stderr.endswith("above the limit of 537 MB. Set a shorter `length`.\n")


def test_a_read_only_install_with_no_home_runs_and_shows_progress_on_a_terminal():
    shutil.copytree(ROOT / "beam_tensor", "site/beam_tensor", ignore=shutil.ignore_patterns("__pycache__"))
    Path("site/beam_tensor/kernels/__pycache__").touch()  # unwritable even for root
    environment = {"PYTHONPATH": os.path.abspath("site"), "HOME": os.devnull, "TERM": "xterm"}
    screen, terminal = pty.openpty()
    shown = []
    reader = threading.Thread(target=lambda: shown.extend(iter(lambda: read_screen(screen), b"")))
    reader.start()

    result = command(env=environment, stderr=terminal)
    os.close(terminal)
    reader.join()

    assert result.returncode == 0
    assert read_manifest("out")["rows"] == 8000
    assert b"write" in b"".join(shown)
    assert b"100%" in b"".join(shown)
    assert not list(Path("site").rglob("*.nbi"))


def read_screen(screen):
    try:
        return os.read(screen, 4096)
    except OSError:  # the terminal's other end has closed
        return b""


def test_help_loads_no_heavy_library():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "beam_tensor.cli", "--help"], capture_output=True, text=True
    )
    assert "verify" in result.stdout
    assert not any(name in result.stderr for name in ("apache_beam", "numba", "pyarrow"))

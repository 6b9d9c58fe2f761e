"""Worker processes, and both ends of their conversation with the launcher.

The launcher sends a stage's bundles. Until the worker sends their results, it may call on the launcher for a side
input or an attachment, or to pass on progress. They talk over a socket pair, which no other process can connect to.
"""

import os
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from multiprocessing import Pipe, reduction
from multiprocessing.connection import Connection
from typing import Any, NamedTuple, NoReturn

from apache_beam.internal import pickler
from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import PipelineOptions, SetupOptions
from apache_beam.portability.api import beam_fn_api_pb2 as fn_api

from beam_tensor.engine import progress
from beam_tensor.errors import TensorError
from beam_tensor.launch.local.bundles import Elements, Finished, run_bundles
from beam_tensor.steps import attachment

# `multiprocessing` would import the user's main module again. Beam logs a traceback for what it raises anyway.
_PROGRAM = f"""
import logging; logging.disable()
from beam_tensor.tuning import tune_process; tune_process()
from {__name__} import serve; serve()
"""


def _reduce_proto(message: Any) -> tuple[Any, ...]:
    """Beam's protocol buffers cannot be pickled as they are, since they name a module that does not exist."""
    return _parse_proto, (type(message).__name__, message.SerializeToString())


def _parse_proto(kind: str, data: bytes) -> Any:
    return getattr(fn_api, kind).FromString(data)


for _kind in (fn_api.ProcessBundleDescriptor, fn_api.InstructionResponse, fn_api.StateKey):
    reduction.register(_kind, _reduce_proto)


class _Call(NamedTuple):
    name: str
    arguments: tuple[Any, ...]


class WorkerProcess:
    """The launcher's end."""

    def __init__(self, options: dict[str, Any]) -> None:
        self._options, (self._connection, theirs) = options, Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _PROGRAM, str(theirs.fileno())],
                stdin=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                env={**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            )

    def run_bundles(self, descriptor: Any, state: Any, bundles: Sequence[Elements]) -> list[Finished]:
        answers = {"get_raw": state.get_raw, "advance": progress.advance, "attachment": attachment.packed_here}
        try:
            self._connection.send((self._options, descriptor, bundles))
            while isinstance(message := self._connection.recv(), _Call):
                self._connection.send(answers[message.name](*message.arguments))
        except (EOFError, ConnectionError):
            raise TensorError(
                f"A worker process ended with status {self._process.wait()} before its work was done. "
                "If the system killed it for want of memory, lower --direct_num_workers or --tensor_processes."
            ) from None
        if isinstance(message, Exception):
            raise message
        return list(message)

    def stop(self) -> None:
        with self._process:
            self._process.kill()


class _Launcher:
    """The worker's end. To Beam it is the state of a stage, of which a job reads only side inputs."""

    def __init__(self, connection: Connection) -> None:
        self._connection, self._talking = connection, threading.Lock()

    def ask(self, message: Any) -> Any:
        with self._talking:
            self._connection.send(message)
            return self._connection.recv()

    def call(self, name: str, *arguments: Any) -> Any:
        return self.ask(_Call(name, arguments))

    def get_raw(self, state_key: Any, continuation_token: bytes | None = None) -> Any:
        return self.call("get_raw", state_key, continuation_token)

    def process_instruction_id(self, instruction: str) -> AbstractContextManager[None]:
        return nullcontext()

    def done(self) -> None:
        """Beam calls this to wait for writes, and there are none."""


def serve() -> NoReturn:
    """Run the stages that the launcher sends, for as long as it lives."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The launcher gets it too, and stops its workers in order.
    threading.Thread(target=_end_with_launcher, daemon=True).start()
    connection = Connection(int(sys.argv[1]))
    launcher = _Launcher(connection)
    progress.listeners.append(partial(launcher.call, "advance"))
    attachment.sources.append(partial(launcher.call, "attachment"))
    try:
        stage = connection.recv()
        while True:
            stage = launcher.ask(_results_or_error(launcher, *stage))
    except (EOFError, ConnectionError):
        os._exit(1)


def _results_or_error(
    launcher: _Launcher, values: dict[str, Any], descriptor: Any, bundles: Sequence[Elements]
) -> list[Finished] | Exception:
    options = PipelineOptions([], **values)
    FileSystems.set_options(options)
    pickler.set_library(options.view_as(SetupOptions).pickle_library)
    try:
        return list(run_bundles(descriptor, launcher, bundles))
    except TensorError as error:
        return TensorError(str(error))
    except Exception:  # Not every exception can be pickled, and none keeps its traceback.
        return RuntimeError(traceback.format_exc())


def _end_with_launcher() -> NoReturn:
    """Standard input closes when the launcher ends, even if it was killed."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)

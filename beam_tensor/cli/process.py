"""How the command's process starts, is stopped and ends. A library call must do none of this."""

import atexit
import logging
import os
import signal
import sys
import threading
from contextlib import suppress
from typing import NoReturn

from beam_tensor.tuning import tune_process

STDERR = 2
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_ending = threading.Lock()
_interrupted = False


def start() -> None:
    _stop_on_signals()
    tune_process()


def end(status: int) -> NoReturn:
    halt_if_interrupted()
    with _ending:
        _run_exit_functions(failed=status != 0)
        with suppress(BrokenPipeError):
            sys.stdout.flush()
        # Taking Python down is slow, and Arrow aborts if that happens while a failed job's thread is inside it.
        os._exit(status)


def halt_if_interrupted() -> None:
    """Never return once a signal is ending the process: what goes wrong after it is a consequence, not news."""
    if _interrupted:
        threading.Event().wait()


def _stop_on_signals() -> None:
    """Stop from a thread of its own, and raise nothing in the main thread.

    A KeyboardInterrupt there would land in the middle of a commit, be rewrapped by Beam, or wait for a pool of threads
    to finish. Nor can the job leave the main thread, since Beam's job servers set signal handlers.
    """
    signals, wakeup = os.pipe()
    os.set_blocking(wakeup, False)
    signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
    for number in _STOP_SIGNALS:
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, _note_interrupt)
    threading.Thread(target=_await_signal, args=(signals, os.dup(STDERR)), daemon=True).start()


def _note_interrupt(*_: object) -> None:
    global _interrupted
    _interrupted = True


def _await_signal(signals: int, screen: int) -> None:
    while os.read(signals, 1)[0] not in _STOP_SIGNALS:
        pass
    _note_interrupt()
    with _ending:
        _run_exit_functions(failed=True)
        with suppress(OSError):
            os.write(screen, b"Interrupted.\n")
        os._exit(128 + signal.SIGINT)


def _run_exit_functions(failed: bool) -> None:
    """Stop job servers and remove temporary files, which `os._exit` would leave."""
    logging.disable(logging.WARNING)  # Beam warns that it is stopping its job server
    if failed:
        os.dup2(os.open(os.devnull, os.O_WRONLY), STDERR)  # workers print tracebacks as they are cut off
        _kill_worker_processes()
    atexit._run_exitfuncs()


def _kill_worker_processes() -> None:
    """Those of Beam's multi_processing mode would outlive us, and write on into the folders that we clear."""
    import psutil

    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if "apache_beam.runners.worker.sdk_worker_main" in child.cmdline():
                child.kill()

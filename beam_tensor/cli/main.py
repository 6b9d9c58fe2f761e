"""Parsing the command line. Commands are imported when they are chosen, so that `--help` answers at once."""

import argparse
import importlib
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from beam_tensor.cli import process
from beam_tensor.cli.failures import check_memory, mistake_in, printable
from beam_tensor.cli.stderr import beam_log, warnings_as_lines
from beam_tensor.job.flags import add_flags
from beam_tensor.version import __version__

_READER_LEFT = 128 + signal.SIGPIPE


def main() -> NoReturn:
    process.start()
    process.end(execute(sys.argv[1:]))


def execute(argv: Sequence[str]) -> int:
    """Run a command and return its exit status. A user's mistake is one message; only a bug has a traceback."""
    parser = _parser()
    arguments, extra = parser.parse_known_args(argv)
    if extra and arguments.command != "run":
        parser.error(f"unrecognized arguments: {' '.join(extra)}")
    arguments.beam_options = extra
    try:
        if getattr(arguments, "preview", False):
            arguments.command = "preview"  # whose module imports no Beam
        elif arguments.command == "run":
            check_memory()
        with beam_log(getattr(arguments, "verbose", False)), warnings_as_lines():
            importlib.import_module(f"beam_tensor.cli.{arguments.command}").command(arguments)
    except BrokenPipeError:  # as after `| head`
        return _READER_LEFT
    except BaseException as error:
        process.halt_if_interrupted()
        if (mistake := mistake_in(error)) is None:
            raise
        print(f"error: {printable(mistake)}", file=sys.stderr)
        return 1
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="beam-tensor", description="Turn ragged sequences into shuffled, padded training batches."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)

    run = commands.add_parser(
        "run",
        help="run a job file",
        allow_abbrev=False,
        epilog="Any other option goes to Beam, such as --runner=FlinkRunner. @FILE stands for the options in a file.",
    )
    run.add_argument("job", metavar="JOB.yaml")
    add_flags(run)
    run.add_argument("--verbose", action="store_true", help="show Beam's log")

    inspect = commands.add_parser("inspect", help="describe an input or an output")
    inspect.add_argument("path", metavar="PATH")
    inspect.add_argument("--json", action="store_true", help="print JSON, for scripts")

    head = commands.add_parser("head", help="print the first rows of an input or an output, with tokens as text")
    head.add_argument("path", metavar="PATH")
    head.add_argument("-n", "--rows", type=int, default=5, metavar="N", help="how many rows (default: 5)")
    head.add_argument("--full", action="store_true", help="do not shorten long values")
    head.add_argument("--tokenizer", metavar="NAME", help="decode with this, not the one that the job used")

    for reader in (inspect, head):
        reader.add_argument("--settings", metavar="YAML", help="keys of a job's input, as in '{csv: {skip_rows: 1}}'")

    verify = commands.add_parser("verify", help="check an output against its manifest")
    verify.add_argument("path", metavar="PATH")
    return parser

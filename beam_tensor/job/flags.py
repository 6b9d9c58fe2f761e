"""The flags of `beam-tensor run`, which `bt.run` and `bt.preview` take too."""

import argparse
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from beam_tensor.errors import TensorError

if TYPE_CHECKING:
    from beam_tensor.job.file import Job


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--input", metavar="PATH", help="read this instead of the job file's input")
    parser.add_argument("--output", metavar="PATH", help="write here instead of the job file's output")
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="PATH=VALUE",
        help="replace one value of the job file, as in steps.1.pad.length=256",
    )
    parser.add_argument("--fitted", metavar="DIR", help="take every fitted value from this earlier output")
    parser.add_argument("--overwrite", action="store_true", help="replace a finished output")
    parser.add_argument("--resume", action="store_true", help="keep finished work on a stop, and use what was kept")
    parser.add_argument("--cache", metavar="DIR", help="keep costly results there, and use what was kept")
    parser.add_argument("--preview", action="store_true", help="run the first rows in memory and show each step")
    parser.add_argument("--dry-run", action="store_true", help="check the job against footers and print its plan")


def parse_flags(flags: Sequence[str]) -> tuple[argparse.Namespace, list[str]]:
    """Return the flags above, and the rest, which are Beam's."""
    if isinstance(flags, str):
        raise TensorError(f"flags must be a list, such as {flags.split()!r}.")
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    add_flags(parser)
    try:
        return parser.parse_known_args(list(map(os.fspath, flags)))
    except argparse.ArgumentError as error:
        raise TensorError(f"{error}.") from error


def job_from(job: str | os.PathLike[str] | Mapping[str, Any], flags: argparse.Namespace) -> "Job":
    from beam_tensor.job.file import load_job  # only now, so that `--help` answers at once

    return load_job(job, flags.input, flags.output, flags.overwrite, fitted=flags.fitted, overrides=flags.set)

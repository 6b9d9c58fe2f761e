"""Files of Beam options, named on the command line as `@FILE`."""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from beam_tensor.errors import TensorError
from beam_tensor.storage.store import explained


def expand_presets(flags: Sequence[str]) -> Iterator[str]:
    """Put each file's options in its place, so that later options override them. `#` starts a comment."""
    for flag in flags:
        if flag.startswith("@"):
            yield from _read(flag.removeprefix("@"))
        else:
            yield flag


def _read(path: str) -> list[str]:
    mend = "An argument that starts with @ names a file of options; write any other such value as --name=@value."
    try:
        with explained(f"read the preset {path}", mend):
            return shlex.split(Path(path).read_text(encoding="utf-8"), comments=True)
    except TensorError:
        raise
    except ValueError as error:
        raise TensorError(f"Cannot read the preset {path}: {error}. Write options as a shell takes them.") from error

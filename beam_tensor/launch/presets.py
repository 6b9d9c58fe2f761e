"""Files of Beam options, named on the command line as `@FILE`, or as `@NAME` if they come with the package."""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from beam_tensor.errors import TensorError
from beam_tensor.storage.store import explained

_SHIPPED = {path.stem: path for path in sorted(Path(__file__).with_name("preset_files").glob("*.args"))}


def expand_presets(flags: Sequence[str]) -> Iterator[str]:
    """Put each file's options in its place, so that later options override them. `#` starts a comment."""
    for flag in flags:
        if flag.startswith("@"):
            yield from _read(flag.removeprefix("@"))
        else:
            yield flag


def _read(path: str) -> list[str]:
    mend = (
        f"An argument that starts with @ names a file of options, or one of {', '.join(_SHIPPED)}; "
        "write any other such value as --name=@value."
    )
    try:
        with explained(f"read the preset {path}", mend):
            return shlex.split(_SHIPPED.get(path, Path(path)).read_text(encoding="utf-8"), comments=True)
    except TensorError:
        raise
    except ValueError as error:
        raise TensorError(f"Cannot read the preset {path}: {error}. Write options as a shell takes them.") from error

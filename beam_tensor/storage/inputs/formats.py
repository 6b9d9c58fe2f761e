"""Telling input formats apart, and naming the file when one cannot be read."""

from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa

from beam_tensor.errors import TensorError
from beam_tensor.storage.inputs import ipc, jsonl, parquet
from beam_tensor.storage.inputs.blocks import InputFormat, Opener

FORMATS: dict[str, InputFormat] = {"parquet": parquet, "arrow": ipc, "jsonl": jsonl}


def detect_format(path: str, open: Opener) -> str:
    with open(False) as file:
        head = file.read(8)
    if head.startswith(parquet.MAGIC):
        return "parquet"
    if head.startswith((ipc.FILE_MAGIC, ipc.STREAM_MAGIC)):
        return "arrow"
    if not head:
        raise TensorError("It is empty. Remove it, or narrow the input with a glob.")
    if jsonl.has_suffix(path):
        return "jsonl"
    raise TensorError(
        "It is not Parquet, Arrow or JSON Lines (.jsonl). Remove it, or narrow the input with a glob. "
        "For JSON Lines under another name, set `format` to jsonl."
    )


@contextmanager
def reading(path: str) -> Iterator[None]:
    """Put the file's name on whatever goes wrong."""
    try:
        yield
    except TensorError as error:
        raise TensorError(f"Cannot read {path}. {error}") from error
    except pa.ArrowNotImplementedError as error:
        raise TensorError(f"Cannot read {path}: pyarrow lacks support ({error}). Leave that column out.") from error
    except (OSError, UnicodeDecodeError, pa.ArrowException) as error:
        reason = str(error).strip().partition("\n")[0].rstrip(".")
        mend = (
            "Check the path and its permissions"
            if getattr(error, "errno", None)
            else "If it is damaged or cut short, write it again or remove it"
        )
        raise TensorError(f"Cannot read {path}: {reason}. {mend}.") from error

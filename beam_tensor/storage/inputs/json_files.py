"""The two ways in which a file holds JSON objects: one on each line, or as the elements of one array."""

import codecs
import re
from collections.abc import Generator
from contextlib import closing

import numpy as np

from beam_tensor.arrow.ragged import Indices, allocate
from beam_tensor.errors import TensorError
from beam_tensor.kernels import json_lines
from beam_tensor.storage.inputs.compression import suffix_of
from beam_tensor.storage.inputs.fragments import FileSource
from beam_tensor.storage.inputs.json_keys import Malformed, Unfinished
from beam_tensor.storage.inputs.text import PEEK_BYTES, BadLine, Run, TextFile

_ARRAY = "array"
# How one starts, unlike a stray line such as `[1]` or `[INFO] done`.
ARRAY_OF_OBJECTS = re.compile(rb"\s*\[\s*(\{|$)")


def find_layout(file: FileSource) -> str | None:
    """Both kinds of file are published as .json."""
    if file.options.format != "json" and (file.options.format or suffix_of(file.path) != ".json"):
        return None
    return _ARRAY if JsonLines(file).first_mark()[1] == b"[" else None


def open_json(file: FileSource) -> "JsonLines":
    return JsonArray(file) if file.layout == _ARRAY else JsonLines(file)


def object_starts(text: bytes) -> Indices:
    starts = allocate((len(text) // 2 + 1,), np.int32)
    return starts[: json_lines.find_lines(np.frombuffer(text, np.uint8), starts)].astype(np.int64)


class JsonLines(TextFile):
    def row_starts(self, text: bytes) -> Indices:
        return object_starts(text)

    def damage_in(self, record: bytes, error: BadLine) -> str | None:
        if isinstance(error, Unfinished) and b"\n" not in record:
            return "the file ends inside an object, so it may be cut short. If it is whole, add a newline at its end."
        if b"}\r{" in record:
            return "the objects are parted by carriage returns alone. End each line with a newline."
        if ARRAY_OF_OBJECTS.match(record) and self.first_mark()[1] == b"[":
            return "there is an array. If the file is one array of objects, set `format` to json."
        return None

    def first_mark(self) -> tuple[int, bytes]:
        """Return the first byte that is not blank, and where it is."""
        offset = 0
        with self.opened_at(0) as stream:
            while text := stream.read(PEEK_BYTES):
                if rest := (text if offset else text.removeprefix(codecs.BOM_UTF8)).lstrip():
                    return offset + len(text) - len(rest), rest[:1]
                offset += len(text)
        return offset, b""


class JsonArray(JsonLines):
    """Gives the elements as lines. Each byte keeps its offset, so a read can start at any element."""

    too_long = "A quote or a bracket may be left open."

    @property
    def is_splittable(self) -> bool:
        return False  # only the bytes before an offset tell whether it is inside an element

    def complete_bytes(self, text: bytes) -> int:
        fault, complete, closing, _ = _split(text)
        return len(text) if fault or closing >= 0 else complete

    def record_starts(self, text: bytes) -> list[int]:
        return list(object_starts(text).tolist()) or [0]

    def damage_in(self, record: bytes, error: BadLine) -> str | None:
        """Without lines to go by, it is not known where a broken element ends."""
        return "the JSON is not valid. Mend that object." if isinstance(error, Malformed | Unfinished) else None

    def runs(self, begin: int, size: int, end: int | None = None, line: int = 0) -> Generator[Run, None, None]:
        if not begin:
            begin = self.first_mark()[0] + 1
            line = self.line_at(begin) - 1
        is_closed = False
        with closing(super().runs(begin, size, end, line)) as runs:
            for run in runs:
                rest = run.text
                if not is_closed:
                    lines, is_closed = self._elements(run)
                    yield run._replace(text=lines, written=run.text)
                    rest = run.text[len(lines) + 1 :]
                if rest.strip():
                    line = self.line_at(run.offset + len(run.text) - len(rest.lstrip()))
                    raise TensorError(f"In line {line}, more follows the array. Write one array of objects in a file.")
        if not is_closed:
            raise TensorError("Its array does not end. If it is cut short, write it again.")

    def _elements(self, run: Run) -> tuple[bytes, bool]:
        """Return a run's whole elements, and whether they are the last."""
        fault, complete, closing, lines = _split(run.text)
        if fault:
            line = self.line_at(run.offset + len(run.text) - len(run.text[complete:].lstrip()))
            raise TensorError(f"In the object at line {line}, a quote or a bracket has no partner. Mend that object.")
        if closing < 0 and complete < len(run.text):
            raise TensorError("Its array does not end. If it is cut short, write it again.")
        return lines[: max(complete, closing)].tobytes(), closing >= 0


def _split(text: bytes) -> tuple[int, int, int, np.ndarray]:
    out = allocate((len(text),))
    return *json_lines.split_array(np.frombuffer(text, np.uint8), out), out

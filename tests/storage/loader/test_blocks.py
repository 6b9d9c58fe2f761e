"""A joined shard may be larger than memory, so the loader reads it one block at a time."""

import io

import numpy as np
import pyarrow as pa
import pytest

from beam_tensor.storage.loader.arrays import choose_columns
from beam_tensor.storage.loader.shards import Shards
from beam_tensor.storage.outputs.formats import FORMATS
from beam_tensor.storage.outputs.manifest import read_manifest
from beam_tensor.storage.store import LocalStore
from tests.storage.written import write_output


@pytest.mark.parametrize("format", FORMATS)
def test_a_few_rows_cost_no_more_than_their_block(tmp_path, format):
    class Counted(io.FileIO):
        def read(self, size=-1):
            fetched.append(len(data := super().read(size)))
            return data

    class Remote(LocalStore):
        def open(self, path, mapped=False):
            return pa.PythonFile(Counted(path), "r")

    tokens, fetched = np.random.default_rng(0).integers(2**40, size=(2000, 200)), []
    write_output(tmp_path, pa.table({"x": list(tokens)}), format, 100, shard_bytes=1 << 30)
    manifest = read_manifest(LocalStore(), str(tmp_path))
    shards = Shards(Remote(), str(tmp_path), manifest, choose_columns(manifest.decode_schema(), ["x"]))

    assert shards.table(1250, 1253)["x"].to_pylist() == tokens[1250:1253].tolist()
    assert (len(manifest.shards), sum(fetched) < tokens.nbytes / 10) == (1, True)

"""How chunks and fitted tables cross a stage boundary."""

import pickle

import apache_beam as beam
import pyarrow as pa

from beam_tensor.chunks.chunk import Chunk


class ChunkCoder(beam.coders.Coder):
    """Arrow IPC for the table, inside a pickle of the few other attributes."""

    def encode(self, value: Chunk) -> bytes:
        return pickle.dumps(value, protocol=5)

    def decode(self, encoded: bytes) -> Chunk:
        chunk: Chunk = pickle.loads(encoded)
        return chunk

    def estimate_size(self, value: Chunk) -> int:
        # Beam asks this of sampled elements between any two steps, and by default encodes them to find out.
        return int(value.table.nbytes)

    def to_type_hint(self) -> type:
        return Chunk


class NamedTable(tuple[str, pa.Table]):
    """A fitted table after its name. It has a type of its own for the sake of its coder."""


class NamedTableCoder(beam.coders.Coder):
    def encode(self, value: NamedTable) -> bytes:
        return pickle.dumps(tuple(value), protocol=5)

    def decode(self, encoded: bytes) -> NamedTable:
        return NamedTable(pickle.loads(encoded))

    def estimate_size(self, value: NamedTable) -> int:
        return int(value[1].nbytes)

    def to_type_hint(self) -> type:
        return NamedTable


beam.coders.registry.register_coder(Chunk, ChunkCoder)
beam.coders.registry.register_coder(NamedTable, NamedTableCoder)

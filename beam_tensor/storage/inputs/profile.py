"""Reading a whole input once, to count what its columns hold."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

from beam_tensor.chunks.chunk import UNNUMBERED
from beam_tensor.chunks.cutting import Cut
from beam_tensor.machine import cores
from beam_tensor.storage.inputs.bad_rows import good_rows
from beam_tensor.storage.inputs.column_profile import ColumnProfile, profile_column
from beam_tensor.storage.inputs.plan import ReadPlan
from beam_tensor.storage.inputs.read import read_task
from beam_tensor.storage.inputs.tasks import ReadTask, read_tasks
from beam_tensor.storage.store import Store

CHUNK_BYTES = 16 << 20
_THREADS = min(4, cores())


def profile_input(store: Store, plan: ReadPlan, chunk_bytes: int = CHUNK_BYTES) -> dict[str, ColumnProfile]:
    """Return each column's profile, holding one chunk for each thread at a time."""
    cut, names = Cut(chunk_bytes), plan.schema.names

    def total(parts: Iterable[list[ColumnProfile]]) -> list[ColumnProfile]:
        sums = [ColumnProfile() for _ in names]
        for part in parts:
            for ours, theirs in zip(sums, part, strict=True):
                ours.add(theirs)
        return sums

    def profile_task(task: ReadTask) -> list[ColumnProfile]:
        chunks = read_task(store, task, plan.schema, plan.options, UNNUMBERED, cut)
        return total([profile_column(table, name) for name in names] for table in map(good_rows, chunks))

    with ThreadPoolExecutor(_THREADS) as pool:
        return dict(zip(names, total(pool.map(profile_task, read_tasks(plan.files, cut))), strict=True))

"""Making plans without Beam, from the steps of a job file."""

import pyarrow as pa

from beam_tensor.chunks.facts import Facts, Positions
from beam_tensor.job.calls import make_steps
from beam_tensor.job.file import load_job
from beam_tensor.job.planning import plan_job
from beam_tensor.plan.builder import Builder
from beam_tensor.plan.graph import Node, Plan
from beam_tensor.plan.operations.sources import Given
from beam_tensor.plan.operations.staged import Staged
from beam_tensor.plan.plain_tables import as_chunk
from beam_tensor.plan.run_here import Result, run_here, whole
from beam_tensor.plan.settings import Settings

SCHEMA = pa.schema({"id": pa.int64(), "x": pa.list_(pa.int32()), "a": pa.string(), "b": pa.float64()})
SETTINGS = Settings(chunk_bytes=1 << 20)


def source(rows=1000, size=40_000, positions=Positions.KNOWN, **facts):
    cut = SETTINGS.cut if positions is Positions.KNOWN else None
    known = Facts(SCHEMA, rows, size, positions=positions, measured=cut is not None, cut=cut, **facts)
    return Node.of(Given(label="", cut=SETTINGS.cut, fingerprint=repr((rows, size, positions)), known=known))


def plan_of(*branches, rows=None, settings=SETTINGS):
    """Each branch is a list of steps, as a job file spells them. All start from the same rows."""
    builder, rows, outputs = Builder(settings), rows or source(), []
    for steps in branches:
        node = rows
        for made in make_steps(load_job({"input": "in", "steps": steps, "output": "out"}).steps):
            node = builder.apply(made.step_call, node, made.call.name).kept
        outputs += [node] if isinstance(node, Node) else node.values()
    return Plan(tuple(outputs), settings)


def run_steps(steps, table):
    """Return the chunk that a job's steps make of a table, in memory."""
    chunk = whole([as_chunk(pa.table(table))], "test")
    known = Facts(chunk.table.schema, len(chunk), chunk.table.nbytes)
    rows = Node.of(Given(label="", cut=SETTINGS.cut, fingerprint="test", known=known))
    plan = plan_of(steps, rows=rows)
    return run_here(plan, {rows: Result(chunk)})[plan.outputs[0]].chunk


def job_plan(job, settings=SETTINGS):
    return plan_job(load_job({"output": "out", **job}), settings, "run").plan


def names(plan):
    """Return the stage of each node after the source, or else its operation."""
    return [node.op.stage_name if isinstance(node.op, Staged) else node.op.name for node in plan.nodes[1:]]

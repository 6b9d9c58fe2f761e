"""The nodes that give a plan its rows."""

from beam_tensor.chunks.cutting import Cut
from beam_tensor.plan.calls import StepCall
from beam_tensor.plan.graph import Node
from beam_tensor.plan.keys import key_of, last_change
from beam_tensor.plan.operations.sources import Generate, Read
from beam_tensor.plan.settings import Settings
from beam_tensor.steps.rows import RowsStep
from beam_tensor.storage.inputs.plan import plan_read
from beam_tensor.storage.inputs.step import ReadStep
from beam_tensor.storage.stores import store_for


def source_node(call: StepCall, label: str, settings: Settings) -> Node:
    step, fingerprint = call.step, key_of(call.fingerprint, settings.identity)
    if isinstance(step, RowsStep):
        cut = Cut(settings.chunk_bytes, row_bytes=step.row_bytes)
        return Node.of(Generate(label=label, cut=cut, fingerprint=fingerprint, step=step))
    assert isinstance(step, ReadStep)
    files = plan_read(store_for(step.paths), step.paths, step.options, settings.chunk_bytes)
    versions = [f"{file.path!a} {file.size} {file.stamp} {last_change(file.path)}" for file in files.files]
    fingerprint = key_of(fingerprint, files.schema, versions)
    return Node.of(Read(label=label, cut=settings.cut, fingerprint=fingerprint, paths=step.paths, files=files))

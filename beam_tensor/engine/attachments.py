"""Keeping a step's attachments out of Dataflow's graph, which may take 10 MB."""

import shutil
import tempfile
import weakref
from pathlib import Path

import apache_beam as beam
from apache_beam.options.pipeline_options import SetupOptions

from beam_tensor.engine.options import is_runner
from beam_tensor.steps.attachment import Attachment


def send(pipeline: beam.Pipeline, attachment: Attachment) -> Attachment:
    """Return what is to travel in the graph. For Dataflow, the bytes are staged with the job, once each."""
    if not is_runner(pipeline.runner, "DataflowRunner"):
        return attachment
    setup = pipeline.options.view_as(SetupOptions)
    files = [file for file in setup.files_to_stage or [] if Path(file).name != attachment.file_name]
    folder = tempfile.mkdtemp(prefix="beam-tensor-attachment-")
    weakref.finalize(pipeline.options, shutil.rmtree, folder, ignore_errors=True)
    path = Path(folder, attachment.file_name)
    path.write_bytes(attachment.packed or b"")
    setup.files_to_stage = [*files, str(path)]
    return attachment.staged()

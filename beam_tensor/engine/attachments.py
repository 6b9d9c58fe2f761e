"""Keeping a step's attachments out of the graph, where that is possible.

Dataflow's graph may take 10 MB. And Beam compresses each step with bzip2 again for each worker thread, which takes
half a second for a tokenizer.
"""

import shutil
import tempfile
import weakref
from pathlib import Path

import apache_beam as beam
from apache_beam.options.pipeline_options import DirectOptions, SetupOptions
from apache_beam.transforms.environments import EmbeddedPythonEnvironment

from beam_tensor.engine.options import is_runner
from beam_tensor.steps.attachment import Attachment

_kept: weakref.WeakKeyDictionary[beam.Pipeline, list[Attachment]] = weakref.WeakKeyDictionary()


def send(pipeline: beam.Pipeline, attachment: Attachment) -> Attachment:
    """Return what is to travel in the graph. For Dataflow, the bytes are staged with the job, once each."""
    if _works_in_this_process(pipeline):
        _kept.setdefault(pipeline, []).append(attachment.shared())
        return attachment.staged()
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


def _works_in_this_process(pipeline: beam.Pipeline) -> bool:
    mode = pipeline.options.view_as(DirectOptions).direct_running_mode
    # The runner can also be made with an environment of its own, which it tells in no public way.
    is_embedded = isinstance(getattr(pipeline.runner, "_default_environment", None), EmbeddedPythonEnvironment)
    return is_runner(pipeline.runner, "FnApiRunner") and is_embedded and mode in ("in_memory", "multi_threading")

"""All that serving takes from an output's folder. It is plain data, held in memory, and none of it is run as code."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from beam_tensor.arrow.conform import plain_table
from beam_tensor.errors import TensorError
from beam_tensor.job.calls import check_step
from beam_tensor.job.file import Call, Job, load_job
from beam_tensor.job.stored import TABLE_SUFFIX, StoredOutput
from beam_tensor.steps.attachment import Attachment
from beam_tensor.steps.fitting import UsesFitted
from beam_tensor.steps.tokenize.tokenizer import Tokenizer, load_tokenizer, stored_name
from beam_tensor.storage.outputs.manifest import Manifest

# How a stored job may spell a step.
_SPELLINGS = {"randperm": "rand_perm"}


@dataclass(frozen=True)
class Artifacts:
    folder: str
    manifest: Manifest
    files: Mapping[str, bytes]

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> "Artifacts":
        stored = StoredOutput.open(path)
        if stored.manifest.job is None:
            raise TensorError(
                f"{stored.folder} cannot serve, since its manifest has no job. It was written by a pipeline in Python, "
                "or by a release that stored none. Write it from a job file, or with bt.run."
            )
        files = {name: stored.read(name) for name in stored.files}
        return cls(stored.folder, stored.manifest.model_copy(update={"shards": []}), files)

    def job(self) -> Job:
        def checked(calls: list[Call]) -> list[Call]:
            return [check_step(replace(call, name=_SPELLINGS.get(call.name, call.name))) for call in calls]

        job = load_job(self.manifest.job or {})
        inputs = {name: input._replace(steps=checked(input.steps)) for name, input in job.inputs.items()}
        return replace(job, inputs=inputs, steps=checked(job.steps), serve=checked(job.serve))

    def table(self, stage: UsesFitted[Any], name: str) -> pa.Table:
        if (content := self.files.get(name + TABLE_SUFFIX)) is None:
            raise TensorError(f"{self.folder} has no fitted values for {name!r}. Give the folder that holds _fitted.")
        return stage.restore(plain_table(pq.ParquetFile(pa.BufferReader(content)).read(use_threads=False)))

    def tokenizer(self, name: str) -> Tokenizer:
        if (content := self.files.get(stored_name(name))) is not None:
            return Tokenizer(name, Attachment.of(content))
        if self.manifest.input_schema is not None:
            raise TensorError(f"{self.folder} lacks the tokenizer {name!r}. Run its job again.")
        # Outputs that have no input schema store no tokenizer, but only its hash.
        try:
            tokenizer = load_tokenizer(name)
        except TensorError as error:
            raise TensorError(f"{self.folder} stores no tokenizer. Run its job again to store it. {error}") from error
        if tokenizer.hash not in [record.get("sha256") for record in self.manifest.tokenizers]:
            raise TensorError(f"The tokenizer {name!r} has changed since {self.folder} was written. Run its job again.")
        return tokenizer

"""The steps that a job file can name. Each is imported only when it is used, and none imports Beam."""

import pkgutil
from collections.abc import Callable

from beam_tensor.steps.step import Step

# From a step's key to its class, below `beam_tensor.steps`.
STEPS = {
    "batch": "batch:BatchStep",
    "bucket": "bucket.step:BucketStep",
    "compute": "compute:ComputeStep",
    "dedup": "dedup:DedupStep",
    "fill": "new_column.fill:FillStep",
    "filter": "filter:FilterStep",
    "group": "group.step:GroupStep",
    "mix": "mix.step:MixStep",
    "negatives": "negatives:NegativesStep",
    "normal": "new_column.random_values:NormalStep",
    "normalize": "normalize:NormalizeStep",
    "number": "number:NumberStep",
    "pack": "pack.step:PackStep",
    "pad": "pad.step:PadStep",
    "permute": "permute:PermuteStep",
    "rand_perm": "rand_perm:RandPermStep",
    "select": "select:SelectStep",
    "shuffle": "shuffle:ShuffleStep",
    "slice": "slice:SliceStep",
    "slide": "slide:SlideStep",
    "split": "split:SplitStep",
    "tokenize": "tokenize.text:TokenizeStep",
    "tokenize_chat": "tokenize.chat:TokenizeChatStep",
    "uniform": "new_column.random_values:UniformStep",
    "unpad": "unpad:UnpadStep",
    "vocabulary": "vocabulary.step:VocabularyStep",
}
# What a job's inputs and outputs stand for.
_ENDS = {
    "read_sequences": "storage.inputs.step:ReadStep",
    "rows": "steps.rows:RowsStep",
    "write_tensors": "storage.outputs.step:WriteStep",
}


def step_class(key: str) -> Callable[..., Step]:
    found: Callable[..., Step] = pkgutil.resolve_name(f"beam_tensor.{_ENDS.get(key) or f'steps.{STEPS[key]}'}")
    return found

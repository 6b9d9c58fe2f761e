"""`beam-tensor verify`."""

import argparse

from beam_tensor.cli.display import plural, short_path, show
from beam_tensor.errors import TensorError
from beam_tensor.storage.outputs.verify import verify
from beam_tensor.storage.store import absolute
from beam_tensor.storage.stores import store_for

_NAMED_IN_ERROR = 5


def command(arguments: argparse.Namespace) -> None:
    path = absolute(arguments.path)
    found: list[str] = []
    for folder, manifest, faults in verify(store_for(path), path):
        if manifest and not faults:
            sizes = f"{plural(len(manifest.shards), 'shard')}, {plural(manifest.rows, 'row')}"
            show(f"{short_path(folder)} is whole: {sizes}, digest {manifest.digest}", [])
        else:
            lines = [(fault.kind, f"{fault.name}: {fault.reason}") for fault in faults]
            show(f"{short_path(folder)} has {plural(len(faults), 'fault')}", lines)
            found += [f"{short_path(folder)}/{fault.name} is {fault.kind}" for fault in faults]
    if found:
        more = f"; and {len(found) - _NAMED_IN_ERROR:,} more" if len(found) > _NAMED_IN_ERROR else ""
        mend = "Restore the files, or run the job again with --overwrite"
        if any(fault.endswith((" is stray", " is extra")) for fault in found):
            mend += ", and delete what does not belong"
        raise TensorError(f"{'; '.join(found[:_NAMED_IN_ERROR])}{more}. {mend}.")

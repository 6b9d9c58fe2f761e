"""datatrove with its defaults, in one process: its four MinHash stages, or its two Gopher filters.

Its imports and its word tokenizer take seconds to load, so it saves the time of the work alone, in seconds.txt.
"""

import sys
import tempfile
import time
from pathlib import Path

from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline.dedup import minhash
from datatrove.pipeline.filters import GopherQualityFilter, GopherRepetitionFilter
from datatrove.pipeline.readers import ParquetReader
from datatrove.pipeline.writers import ParquetWriter
from datatrove.utils.logging import logger
from datatrove.utils.text import split_into_words

work, input, out = sys.argv[1:]
reader = ParquetReader(input)
# Its own adapter would leave out an id of 0.
writer = ParquetWriter(out, adapter=lambda _, document: {"id": document.id, "text": document.text})
logger.disable("datatrove")
split_into_words("Load the tokenizer.")
with tempfile.TemporaryDirectory() as scratch:
    signatures, buckets, removed = (f"{scratch}/{name}" for name in ("signatures", "buckets", "removed"))
    quality = GopherQualityFilter(max_non_alpha_words_ratio=None if work == "gopher-but-alphabetic" else 0.8)
    stages = [([reader, quality, GopherRepetitionFilter(), writer], 1)]
    if work == "minhash":
        stages = [
            ([reader, minhash.MinhashDedupSignature(signatures)], 1),
            ([minhash.MinhashDedupBuckets(signatures, buckets)], minhash.MinhashConfig().num_buckets),
            ([minhash.MinhashDedupCluster(buckets, removed)], 1),
            ([reader, minhash.MinhashDedupFilter(removed), writer], 1),
        ]
    started = time.process_time()
    for number, (steps, tasks) in enumerate(stages):
        LocalPipelineExecutor(steps, tasks=tasks, workers=1, logging_dir=f"{scratch}/log-{number}").run()
    Path(out, "seconds.txt").write_text(str(time.process_time() - started))

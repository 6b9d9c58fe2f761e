"""The streaming example on Flink, which must print what it prints on Beam's own runner for streams."""

import json
import re

import pyarrow as pa
import pyarrow.parquet as pq
from harness.processes import CHECKOUT, TOOLS

EXAMPLE = CHECKOUT / "pipelines" / "streaming_inference.py"
FLINK = [
    "--runner=FlinkRunner",
    "--flink_version=2.2",
    f"--flink_job_server_jar={TOOLS / 'job-server-2.2' / 'job-server.jar'}",
    "--job_server_jvm_properties=-XX:TieredStopAtLevel=1",
    "--parallelism=2",
    "--max_bundle_size=1000",
]


def test_sessions_are_scored_on_flink_as_they_are_locally(plugin, tmp_path):
    pq.write_table(pa.table({"item": [f"sku-{n}" for n in (5, 5, 1, 7, 8)]}), tmp_path / "items.parquet")
    job = {"input": str(tmp_path / "items.parquet"), "steps": [{"vocabulary": {"columns": "item"}}]}
    (tmp_path / "job.yaml").write_text(json.dumps({**job, "output": str(tmp_path / "out")}))
    plugin.start("beam-tensor", "run", tmp_path / "job.yaml").succeed()

    def scores(*options):
        run = plugin.start("python", EXAMPLE, tmp_path / "out" / "_fitted" / "item.parquet", *options)
        run.succeed()
        return sorted(re.findall(r'\{"user".*?\}', run.output))

    local = scores()
    assert len(local) > 5
    assert scores(*FLINK) == local

"""The Flex Template's entry file: turns the launcher's `--name=value` parameters into `beam-tensor run`."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from apache_beam.io.filesystems import FileSystems


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--job_file", required=True)
    parser.add_argument("--overwrite", choices=["true", "false"], default="false")
    parameters, options = parser.parse_known_args()
    if parameters.overwrite == "true":
        options.append("--overwrite")

    with tempfile.TemporaryDirectory() as folder, FileSystems.open(parameters.job_file) as remote:
        job = Path(folder, "job.yaml")
        job.write_bytes(remote.read())
        # By this variable the command knows that the job is planned anew at each launch.
        environment = {"FLEX_TEMPLATE_PYTHON_PY_FILE": __file__, **os.environ}
        return subprocess.call([sys.executable, "-m", "beam_tensor.cli", "run", job, *options], env=environment)


if __name__ == "__main__":
    sys.exit(main())

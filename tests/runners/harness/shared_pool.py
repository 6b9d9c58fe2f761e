"""Beam's worker pool, made safe to share among the task managers of one machine.

Each task manager numbers its workers from 1, and the pool stops workers by number alone, so one task manager would
stop another's. Here a worker ends by itself, when its task manager hangs up. A real cluster has a pool for each.
"""

import sys

from apache_beam.portability.api import beam_fn_api_pb2
from apache_beam.runners.worker import worker_pool_main

if __name__ == "__main__":
    worker_pool_main.BeamFnExternalWorkerPoolServicer.StopWorker = lambda *_: beam_fn_api_pb2.StopWorkerResponse()
    worker_pool_main.main(sys.argv)

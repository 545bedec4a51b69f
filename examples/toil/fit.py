"""A Toil job that outgrows its memory, and is retried with twice as much.

    pip install toil
    condorlet up && eval "$(condorlet env)"
    python fit.py

The jobs' logs go to ./logs.
"""

import time
from pathlib import Path

from toil.common import Toil
from toil.job import Job


def fit(megabytes):
    data = b"x" * (megabytes << 20)
    time.sleep(3)  # the work
    return len(data) >> 20


def main():
    # The jobs run in scratch folders, so these paths are absolute.
    here = Path.cwd()
    options = Job.Runner.getDefaultOptions(str(here / "jobstore"))
    options.batch_logs_dir = str(here / "logs")
    (here / "logs").mkdir(exist_ok=True)
    options.batchSystem = "htcondor"
    options.logLevel = "WARNING"
    options.publish_workflow_metrics = "no"
    # Toil raises a failed job's memory to the default. Its doubleMem does nothing on HTCondor.
    options.retryCount = 1
    options.defaultMemory = 512 << 20
    options.defaultDisk = 64 << 20
    with Toil(options) as toil:
        # Even with realTimeLogging off, Toil's log server listens on every interface and opens a socket
        # towards 203.0.113.1. Only an empty level stops it, and Toil has by now set up its other logging.
        options.realTimeLogging, options.logLevel = True, None
        print("megabytes:", toil.start(Job.wrapFn(fit, 300, memory="256Mi")))


if __name__ == "__main__":
    main()

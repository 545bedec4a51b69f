"""joblib's calls as HTCondor jobs. One outgrows its memory, and is retried with twice as much.

    pip install joblib-htcondor
    condorlet up && eval "$(condorlet env)"
    python fit.py

The jobs' logs go to ./logs.
"""

import time

from joblib import Parallel, delayed, parallel_config
from joblib_htcondor import register_htcondor


def fit(megabytes):
    data = b"x" * (megabytes << 20)
    time.sleep(3)  # the work
    return len(data) >> 20


def main():
    register_htcondor()
    with parallel_config(
        backend="htcondor",
        n_jobs=2,
        request_cpus=1,
        request_memory="256MB",
        request_disk="64MB",
        poll_interval=1,
        # The backend waits for a result file, and never sees a hold. So the retry is left to the pool.
        extra_directives={"retry_request_memory": "512MB"},
    ):
        print("megabytes:", Parallel()(delayed(fit)(size) for size in (10, 300)))


if __name__ == "__main__":
    main()

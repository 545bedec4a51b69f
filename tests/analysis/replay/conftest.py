import json

import pytest

from support.pools import clean_environment, run_in_process

MONDAY = 1_767_571_200


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return write


@pytest.fixture
def history(write):
    """Writes a history as `condor_history -json` does. Each job is an hour long, but for what it says."""

    def history(*jobs):
        usual = {"Owner": "ann", "JobStatus": 4, "JobUniverse": 5, "QDate": MONDAY, "NumJobStarts": 1}
        usual |= {
            "RequestCpus": 1,
            "RequestMemory": 1024,
            "MemoryUsage": 500,
            "LastRemoteWallClockTime": 3600,
        }
        ads = [{**usual, "ClusterId": 1, "ProcId": proc, **job} for proc, job in enumerate(jobs)]
        ads = [{name: value for name, value in ad.items() if value is not None} for ad in reversed(ads)]
        return write("history.json", json.dumps(ads, indent=2).replace("/", "\\/"))

    return history


@pytest.fixture
def condorlet(tmp_path):
    return lambda *argv, stdin="": run_in_process(["condorlet", *argv], tmp_path, clean_environment(), stdin)

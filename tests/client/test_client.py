"""The typed client, its request builders and its retries."""

import asyncio
import subprocess
import sys

import pytest

from condorlet.classad import ClassAd
from condorlet.client.command_names import HTCONDOR_COMMANDS
from condorlet.client.requests import ClusterAds, clusters_in, selection, submit_parts
from condorlet.client.retry import retry, retry_forever, within
from condorlet.commands.main import COMMANDS
from condorlet.model.outcomes import Exit
from condorlet.proto.common_pb2 import JobId
from condorlet.proto.schedd_pb2 import ActRequest, ActResult, JobQuery
from condorlet.runtime.rpc.errors import Refused, Unavailable
from support import people
from support.simulated import Simulated

WARNS = """
SUBMIT_REQUIREMENT_NAMES = Label
SUBMIT_REQUIREMENT_Label = false
SUBMIT_REQUIREMENT_Label_IS_WARNING = true
SUBMIT_REQUIREMENT_Label_REASON = strcat("about ", Label)
"""
LATIN_1_JOB = 'executable = /bin/true\n+Label = "caf\udce9"\nqueue\n'


def failing(*errors):
    """A call that raises each of the errors in turn, and then answers."""
    left = list(errors)

    def call():
        if left:
            raise left.pop(0)
        return "answer"

    return call


def test_a_submit_is_split_by_cluster_and_by_size_and_only_its_end_is_marked():
    large = [ClassAd({"ProcId": proc, "Text": "x" * 100_000}) for proc in range(3)]
    clusters = [ClusterAds(1, ClassAd({"A": 1}), large, ()), ClusterAds(2, ClassAd({"A": 2}), large[:1], ())]
    parts = list(submit_parts(clusters))
    assert [(part.cluster, len(part.jobs), part.HasField("shared"), part.last) for part in parts] == [
        (1, 2, True, False),
        (1, 1, False, False),
        (2, 1, True, True),
    ]
    assert clusters_in(parts) == [(1, 3), (2, 1)]


def test_a_job_is_submitted_edited_removed_and_told_through_the_client():
    with Simulated() as pool:
        client, jobs = pool.client, selection(["1"])
        assert client.submit(pool.describe("hold = true", count=2), [Exit(0)]) == ([(1, 2)], [])
        assert client.edit(ClassAd({"Label": "x"}), jobs, "ProcId == 1") == 1
        assert [job.string("Label") for job in client.query_all(JobQuery())] == ["", "x"]
        results = client.act(ActRequest.REMOVE, jobs, reason="caf\udce9")
        assert [result.outcome for result in results] == [ActResult.DONE] * 2
        pool.advance(0)
        assert [job.string("RemoveReason") for job in client.history(JobQuery())] == ["caf\udce9"] * 2
        assert not client.story(JobId(cluster=1, proc=1)).in_queue


def test_only_the_named_errors_are_retried():
    always = {"may_retry": lambda: True, "pause": lambda: None}
    assert retry(failing(Unavailable(), Unavailable()), Unavailable, **always) == "answer"
    with pytest.raises(Refused):
        retry(failing(Unavailable(), Refused()), Unavailable, **always)


def test_the_last_error_is_raised_when_the_time_is_up():
    pauses = []
    call = failing(*(Unavailable(str(number)) for number in range(9)))
    with pytest.raises(Unavailable, match="3"):
        retry(call, Unavailable, may_retry=within(3, pauses.__len__), pause=lambda: pauses.append(1))


def test_an_asynchronous_call_is_retried_too():
    answer = failing(Unavailable())

    async def call():
        return answer()

    assert asyncio.run(retry_forever(call, Unavailable)) == "answer"


def test_every_script_in_a_pools_bin_runs_a_command_that_exists():
    assert set(HTCONDOR_COMMANDS.values()) <= {command.name for command in COMMANDS}


def test_the_warning_of_a_spooled_submit_keeps_the_users_bytes(tmp_path):
    (head := tmp_path / "head").mkdir()
    with people.lab(head, WARNS) as lab:
        ann = lab.person(tmp_path / "ann", people.ANN)
        (ann.work / "job.sub").write_text(LATIN_1_JOB, errors="surrogateescape")
        assert "WARNING: about caf\udce9" in ann.run("condor_submit", "job.sub").stderr


def test_the_warning_that_check_passes_on_keeps_the_users_bytes(tmp_path):
    (config := tmp_path / "config").write_text(WARNS)
    (file := tmp_path / "job.sub").write_text(LATIN_1_JOB, errors="surrogateescape")
    command = [sys.executable, "-m", "condorlet", "check", file, "--config", config]
    assert b"about caf\xe9" in subprocess.run(command, capture_output=True, check=False).stdout

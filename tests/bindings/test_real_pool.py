"""The calls that need a real pool: spooling, DAGs, and finding the pool."""

import importlib
import os
import subprocess
import warnings
from pathlib import Path
from unittest import mock

import psutil
import pytest

from condorlet.bindings import in_front
from condorlet.client.bindings_path import with_bindings
from support.access import USER, Person
from support.threaded import threaded_pool


@pytest.fixture
def htcondor(condor_pool):
    with condor_pool.bindings():
        yield importlib.import_module("htcondor2")


def test_a_spooled_job_takes_its_input_along_and_its_output_is_retrieved(condor_pool, htcondor):
    Path("in").write_text("sent\n")
    schedd = htcondor.Schedd()
    commands = {"shell": "cat in > out", "transfer_input_files": "in", "log": "log"}
    with pytest.raises(htcondor.HTCondorException, match="cannot go with -spool"):
        schedd.submit(htcondor.Submit(commands | {"hold": True}), spool=True)
    commands["requirements"] = "MY.MayStart =?= true"
    result = schedd.submit(htcondor.Submit(commands), spool=True)
    schedd.spool(result)
    Path("in").unlink()
    (job,) = condor_pool.jobs
    job.edit(MayStart=True)
    events = htcondor.JobEventLog("log").events(stop_after=60)
    assert htcondor.JobEventType.JOB_TERMINATED in (event.type for event in events)
    assert not Path("out").exists()
    schedd.retrieve(result.cluster())
    assert Path("out").read_text() == "sent\n"

    plain = schedd.submit(htcondor.Submit(commands))
    with pytest.raises(ValueError, match="spool=True"):
        schedd.spool(plain)
    with pytest.raises(htcondor.HTCondorException, match="was not spooled"):
        schedd.retrieve(f"{plain.cluster()}.0")


def test_from_dag_gives_the_job_that_runs_the_dag(condor_pool, htcondor):
    Path("step.sub").write_text("shell = echo $(JOB) >> order\nshould_transfer_files = no\nqueue")
    Path("flow.dag").write_text("JOB a step.sub\nJOB b step.sub\nPARENT b CHILD a\n")
    submit = htcondor.Submit.from_dag("flow.dag", {"maxjobs": 1, "batch-name": "nightly"})
    assert (submit["universe"], "-MaxJobs 1" in submit["arguments"]) == ("scheduler", True)
    htcondor.Schedd().submit(submit)
    manager = condor_pool.jobs[0]
    manager.wait()
    assert (manager.ad["ExitCode"], manager.ad["JobBatchName"]) == (0, "nightly")
    assert Path("order").read_text() == "b\na\n"

    for name, options, why in (
        ("flow.dag", {}, "already exists"),
        ("absent.dag", {}, "absent"),
        ("flow.dag", {"x": 1}, '"x"'),
    ):
        with pytest.raises(htcondor.HTCondorException, match=why):
            htcondor.Submit.from_dag(name, options)


def test_outside_a_test_the_environment_or_a_name_selects_the_pool(ours, tmp_path, monkeypatch):
    with threaded_pool(tmp_path, "SITE = here") as pool:
        monkeypatch.setenv("CONDOR_CONFIG", str(pool.folder.config))
        assert ours.param["SITE"] == "here"
        schedd = ours.Schedd(ours.Collector(ours.param["COLLECTOR_HOST"]).locate(ours.DaemonType.Schedd))
        # As in HTCondor, the bindings do not look for the program, so the job finds that it is missing.
        schedd.submit(ours.Submit({"executable": "absent"}))
        pool.until(lambda: ours.Schedd().query("JobStatus == 5"))

        with pytest.raises(ours.HTCondorException, match="no such directory"):
            schedd.submit(ours.Submit({"shell": "true", "initialdir": "absent"}))
        assert len(schedd.query()) == 1

        before = psutil.Process().num_fds()
        for _ in range(50):
            ours.Schedd().query()
        assert psutil.Process().num_fds() < before + 25


def test_a_named_head_is_reached_with_a_token_and_results_come_back(ours, head, tmp_path):
    head.join("alpha")
    ann = Person(tmp_path / "ann")
    ann.keep("lab", head.authority().issue("ann", USER).text)
    with mock.patch.dict(os.environ, ann.env, clear=True):
        schedd = ours.Schedd(ours.Collector(head.address).locate(ours.DaemonType.Schedd))
        result = schedd.submit(ours.Submit({"shell": "echo far > out", "log": "log"}))
        events = ours.JobEventLog("log").events(stop_after=60)
        assert ours.JobEventType.JOB_TERMINATED in (event.type for event in events)
        assert Path("out").read_text() == "far\n"
        result = schedd.submit(ours.Submit({"shell": "true", "hold": True}))
        assert {job["Owner"] for job in schedd.query(opts=ours.QueryOpt.DefaultMyJobsOnly)} == {"ann"}

    bob = Person(tmp_path / "bob")
    bob.keep("lab", head.authority().issue("bob", USER).text)
    with mock.patch.dict(os.environ, bob.env, clear=True):
        counts = schedd.act(ours.JobAction.Remove, f"{result.cluster()}.0")
    assert (counts["TotalSuccess"], counts["TotalPermissionDenied"]) == (0, 1)

    with mock.patch.dict(os.environ, ann.env, clear=True):
        assert schedd.act(ours.JobAction.Remove, result.cluster())["TotalSuccess"] == 1
    ann.tokens.joinpath("lab").unlink()  # which ends her shadow


CHIRPER = """
    #!@PYTHON@
    import htcondor2
    from htcondor2.htchirp import HTChirp

    with HTChirp() as chirp:
        chirp.set_job_attr_delayed("ChirpOurs", str("condorlet" in htcondor2.version()))
"""


def test_the_htcondor_command_and_the_calls_to_each_daemon_go_over_grpc(ours, tmp_path, monkeypatch):
    with threaded_pool(tmp_path, "SCHEDD.SITE = here") as pool:
        monkeypatch.setenv("CONDOR_CONFIG", str(pool.folder.config))

        def htcondor(line):
            command = [pool.folder.bin / "htcondor", *line.split()]
            return subprocess.check_output(
                command, cwd=pool.work, env={}, stderr=subprocess.STDOUT, text=True
            )

        pool.write("job.py", CHIRPER)
        path = with_bindings({})["PYTHONPATH"]
        pool.write("job.sub", f"executable = job.py\nlog = job.log\nenvironment = PYTHONPATH={path}\nqueue")
        assert htcondor("job submit job.sub") == "Job 1 was submitted.\n"
        assert pool.finish(1, "ChirpOurs") == ["true"]
        assert "slot1_1@node1" in htcondor("eventlog read job.log")
        assert "DutyCycle" in htcondor("ap status") and "Health" in htcondor("cm status")
        collector = ours.Collector()
        for kind in ("Collector", "Negotiator", "Startd", "Schedd"):
            location = collector.locate(ours.DaemonType[kind])
            assert ours.ping(location, "WRITE")["AuthorizationSucceeded"]
            ours.send_command(location, ours.DaemonCommand.Reconfig)
        assert ours.RemoteParam(location)["SITE"] == "here"
        collector.advertise([ours.classad.ClassAd({"MyType": "Generic", "Name": "mine"})])
        assert [ad["Name"] for ad in collector.query(ours.AdType.Generic)] == ["mine"]


def test_a_token_pings_at_its_own_levels_and_queues_a_transaction(head, tmp_path):
    ann = Person(tmp_path / "ann")
    ann.run("condorlet", "login", "-", stdin=head.authority().issue("ann", USER).text)
    with (
        mock.patch.dict(os.environ, ann.env, clear=True),
        in_front(),
        warnings.catch_warnings(action="ignore"),
    ):
        new, old = map(importlib.import_module, ("htcondor2", "htcondor"))
        schedd = new.Collector().locate(new.DaemonType.Schedd)
        assert new.ping(schedd, "WRITE")["User"].startswith("ann@")
        assert [ad["Name"] for ad in new.Negotiator().getPriorities()][:1] == ["<none>"]
        generic = [new.classad.ClassAd({"MyType": "Generic", "Name": "mine"})]
        for refused in (
            lambda: new.ping(schedd, "ADMINISTRATOR"),
            lambda: new.RemoteParam(schedd),
            lambda: new.Collector().advertise(generic),
        ):
            with pytest.raises(new.HTCondorException, match=r"(?i)ann|token|denied"):
                refused()
        with old.Schedd().transaction() as txn:
            submit = old.Submit({"executable": "/bin/true", "requirements": "false"})
            clusters = [submit.queue(txn), submit.queue(txn)]
        assert [(job["ClusterId"], job["Owner"]) for job in old.Schedd().xquery()] == [
            (n, "ann") for n in clusters
        ]

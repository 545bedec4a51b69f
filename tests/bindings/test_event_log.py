"""`JobEventLog`: each test that takes `htcondor` runs on HTCondor's wheel and on our stand-in."""

import pickle
import threading
from pathlib import Path

import pytest

from condorlet.testing import Evicted, Exit, Held, NodeLost, Pool, Runs, Signal
from support.wheel import real

SAMPLE = Path(__file__).with_name("events.log")


def held(cluster):
    return f"012 ({cluster:03}.000.000) 2026-01-02 03:04:05 Job was held.\n\twhy\n\tCode 1 Subcode 0\n...\n"


def read(htcondor, path):
    with htcondor.JobEventLog(str(path)) as log:
        return [
            (repr(event), event.type.name, {name: repr(value) for name, value in event.items()})
            for event in log.events(stop_after=0)
        ]


def test_each_kind_of_event_has_the_attributes_that_the_wheel_gives_it(ours):
    theirs = read(real("htcondor2"), SAMPLE)
    assert len(theirs) == SAMPLE.read_text().count("...\n")
    assert read(ours, SAMPLE) == theirs


def test_a_pools_own_log_reads_as_the_wheel_reads_it(ours, tmp_path):
    config = "MACHINE_RESOURCE_GPUs = CUDA0\nWANT_SUSPEND = true\nSUSPEND = TARGET.Naps\nCONTINUE = false"
    job = {"executable": "x", "log": "job.log", "request_gpus": 1, "max_retries": 3}
    with Pool(engine="simulated", nodes=2, config=config) as pool:
        script = [Evicted(), Runs(memory=50, then=Exit(3)), Signal(9), NodeLost(), Held(13), Runs(hours=1)]
        (first,) = pool.submit(job, outcomes=script)
        first.wait("held")
        first.release()
        pool.kill("schedd")
        pool.advance(hours=2)
        (second,) = pool.submit(
            {"executable": "x", "log": "job.log", "+Naps": True, "max_idle": 1}, outcomes=[Runs(hours=1)]
        )
        pool.advance(minutes=1)
        second.remove()
    theirs = read(real("htcondor2"), tmp_path / "job.log")
    assert {"JOB_EVICTED", "JOB_HELD", "JOB_TERMINATED", "JOB_SUSPENDED", "CLUSTER_REMOVE"} <= {
        e[1] for e in theirs
    }
    assert read(ours, tmp_path / "job.log") == theirs


def test_an_event_is_a_mapping_with_names_in_any_case(htcondor, tmp_path):
    (tmp_path / "log").write_text(held(7))
    (event,) = htcondor.JobEventLog("log").events(0)
    assert (event.type, event.cluster, event.proc) == (htcondor.JobEventType.JOB_HELD, 7, 0)
    assert (event["holdreason"], event.get("ReturnValue"), "Cluster" in event) == ("why", None, True)
    assert str(event) == held(7).removesuffix("...\n")


def test_reading_resumes_where_it_stopped_and_waits_for_whole_events(htcondor, tmp_path):
    with open(tmp_path / "log", "wb", buffering=0) as file:
        log = htcondor.JobEventLog("log")
        assert list(log.events(stop_after=0)) == []
        file.write((held(1) + held(2) + held(3)[:-4]).encode())
        assert next(log.events(stop_after=0)).cluster == 1
        assert [event.cluster for event in log.events(stop_after=0)] == [2]
        file.write(b"...\n")
        assert [event.cluster for event in log.events(stop_after=0)] == [3]
        file.write(held(4).encode())
        log.close()
        assert list(log) == []


def test_a_pickled_log_keeps_its_place(htcondor, tmp_path):
    (tmp_path / "log").write_text(held(1) + held(2) + held(3))
    log = htcondor.JobEventLog("log")
    next(log)
    twin = pickle.loads(pickle.dumps(log))
    assert [[event.cluster for event in each.events(0)] for each in (log, twin)] == [[2, 3], [2, 3]]


def test_without_a_deadline_it_waits_for_the_next_event(ours, tmp_path):
    (tmp_path / "log").touch()
    log = ours.JobEventLog("log")
    threading.Timer(0.05, (tmp_path / "log").write_text, [held(1)]).start()
    assert next(log.events(stop_after=None)).cluster == 1


def test_a_missing_log_and_bad_arguments_raise(htcondor, tmp_path):
    with pytest.raises(htcondor.HTCondorException, match="absent"):
        htcondor.JobEventLog("absent")
    with pytest.raises(TypeError):
        htcondor.JobEventLog(SAMPLE)
    with pytest.raises(TypeError):
        htcondor.JobEventLog(str(SAMPLE)).events(0.5)


@pytest.mark.parametrize("htcondor", ["stand-in"], indirect=True)
def test_a_log_that_has_lost_events_says_so(htcondor, tmp_path):
    (tmp_path / "log").write_text(held(1) + held(2))
    list(log := htcondor.JobEventLog("log").events(0))
    pickled = pickle.dumps(log)
    (tmp_path / "log").write_text(held(1))
    with pytest.raises(htcondor.HTCondorException, match="cut short"):
        next(log)
    with pytest.raises(htcondor.HTCondorException, match="has 1 events, and had 2"):
        pickle.loads(pickled)

"""condor_wait and condor_watch_q on logs alone."""

import subprocess

import pytest

from condorlet.commands.main import main
from condorlet.errors import CondorletError
from condorlet.model.userlog.reader import UserLog
from support.pools import CONDORLET

TEXTS = {
    0: "Job submitted from host: <127.0.0.1:1>",
    1: "Job executing on host: <127.0.0.1:2>\n\tSlotName: slot1@node1",
    4: "Job was evicted.",
    5: "Job terminated.\n\t(1) Normal termination (return value 0)",
    9: "Job was aborted.",
    12: "Job was held.\n\tWait for it...\n\tCode 1 Subcode 0",
    35: "Cluster submitted from host: <127.0.0.1:1>",
    36: "Cluster removed",
}


def event(kind, cluster=1, proc=0):
    return f"{kind:03} ({cluster:03}.{proc:03}.000) 2026-01-02 03:04:05 {TEXTS[kind]}\n...\n"


ONE_DONE_ONE_HELD = event(0) + event(0, 2) + event(1) + event(5) + event(12, 2)


@pytest.fixture
def log(tmp_path):
    return tmp_path / "job.log"


@pytest.fixture
def run(log, capsys):
    def run(text, *argv):
        log.write_text(text)
        status = main([str(log) if word == "LOG" else word for word in argv])
        out, err = capsys.readouterr()
        return status, (out + err).splitlines()

    return run


def test_an_event_is_handed_out_once_its_last_byte_is_written(log):
    text = (event(0) + event(12)).encode()
    with log.open("wb", buffering=0) as writer, UserLog(str(log)) as reader:
        seen = []
        for count, byte in enumerate(text, 1):
            writer.write(bytes([byte]))
            seen += [(count, found.kind) for found in reader.new_events()]
    assert seen == [(len(event(0)), 0), (len(text), 12)]


@pytest.mark.parametrize("cut", [3, 20, 45, 54])
def test_half_an_event_left_by_a_crash_is_passed_over(log, cut):
    log.write_text(event(5, 7)[:cut] + event(0))
    with UserLog(str(log)) as reader:
        assert [(found.kind, found.cluster) for found in reader.new_events()] == [(0, 1)]


def test_a_hold_reason_cannot_credentials_for_an_event(log):
    log.write_text(event(12).replace("Wait for it...", event(5).splitlines()[0]))
    with UserLog(str(log)) as reader:
        assert [found.kind for found in reader.new_events()] == [12]


def test_a_log_that_is_cut_short_is_an_error_and_not_an_endless_wait(log):
    log.write_text(event(0))
    with UserLog(str(log)) as reader:
        list(reader.new_events())
        log.write_text("")
        with pytest.raises(CondorletError, match="cut short"):
            list(reader.new_events())


@pytest.mark.parametrize(
    ("argv", "status", "said"),
    [
        ([], 1, "Time expired."),
        (["1"], 0, "All jobs done."),
        (["1.0"], 0, "All jobs done."),
        (["2.0.0"], 1, "Time expired."),
        (["-num", "1"], 0, "Specifed number of jobs (1) done."),
        (["-num", "2"], 1, "Time expired."),
    ],
)
def test_wait_ends_when_the_chosen_jobs_have(run, argv, status, said):
    assert run(ONE_DONE_ONE_HELD, "wait", "-wait", "0", "LOG", *argv) == (status, [said])


def test_wait_reads_on_past_the_jobs_of_an_earlier_submit(run):
    assert run(event(0) + event(5) + event(0, 2), "wait", "-wait", "0", "LOG")[0] == 1


def test_a_cluster_that_may_make_more_jobs_is_waited_for(run):
    begun = event(35, proc=-1) + event(0) + event(5)
    assert run(begun, "wait", "-wait", "0", "LOG")[0] == 1
    assert run(begun + event(36, proc=-1), "wait", "-wait", "0", "LOG")[0] == 0


def test_wait_tells_the_jobs_status(run):
    assert run(ONE_DONE_ONE_HELD + event(9, 2), "wait", "-status", "LOG")[1] == [
        "1.0.0 submitted",
        "2.0.0 submitted",
        "1.0.0 executing on host <127.0.0.1:2>",
        "1.0.0 completed",
        "2.0.0 aborted",
        "All jobs done.",
    ]


def test_wait_echoes_events(run):
    assert run(ONE_DONE_ONE_HELD, "wait", "-all", "-echo:ISO_DATE", "LOG") == (
        0,
        ONE_DONE_ONE_HELD.splitlines(),
    )
    assert run(event(9), "wait", "-echo", "LOG")[1][0] == "009 (001.000.000) 01/02 03:04:05 Job was aborted."


def test_wait_follows_a_growing_log(log):
    log.write_text(event(0))
    with subprocess.Popen([*CONDORLET, "wait", "-status", log], stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "1.0.0 submitted\n"
        with log.open("a") as writer:
            writer.write(event(5))
        assert (process.communicate()[0], process.returncode) == ("1.0.0 completed\nAll jobs done.\n", 0)


@pytest.mark.parametrize(
    ("text", "argv", "complaint"),
    [
        ("", ["wait", "/no/such.log"], "Couldn't open /no/such.log: No such file or directory"),
        ("", ["wait", "LOG", "ann"], "neither a cluster nor a job id"),
        ('<?xml version="1.0"?>', ["wait", "LOG"], "is in XML or JSON"),
        ("", ["watch_q", "-files", "LOG", "-exit", "some,held"], '-exit cannot take "some,held"'),
        ("", ["watch_q", "-files", "LOG", "-groupby", "owner"], "one of batch, log, cluster"),
    ],
)
def test_bad_input_is_named(run, text, argv, complaint):
    status, said = run(text, *argv)
    assert status == 1
    assert complaint in said[0]


def test_watch_q_draws_the_jobs_states(run, monkeypatch):
    monkeypatch.setenv("COLUMNS", "31")
    text = ONE_DONE_ONE_HELD + event(0, 2, 1) + event(1, 2, 1) + event(4, 2, 1) + event(0, 3) + event(1, 3)
    status, lines = run(text, "watch_q", "-files", "LOG", "-no-updated-at", "-exit", "any,held,4")
    assert status == 4
    assert lines[:-1] == [
        "BATCH   HELD  IDLE  RUN  DONE  TOTAL  JOB_IDS",
        "ID: 1     -     -    -     1      1",
        "ID: 2     1     1    -     -      2   2.0-1",
        "ID: 3     -     -    1     -      1   3.0",
        "",
        "[#######=======-------!!!!!!!]",
        "",
        "Total: 4 jobs; 1 completed, 1 idle, 1 running, 1 held",
        "...",
    ]
    assert lines[-1].startswith('Exiting with code 4 because of condition "any held" at ')


def test_watch_q_exits_by_the_first_condition_that_holds(run):
    conditions = ["all,done,1", "none,active,2", "any,idle,3", "none,idle,4", "any,done,5"]
    flags = [word for condition in conditions for word in ("-exit", condition)]
    assert run(ONE_DONE_ONE_HELD, "watch_q", "-files", "LOG", *flags)[0] == 4

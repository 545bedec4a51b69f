"""Wherever the shadow or the head stops, every event and every result arrives once."""

import contextlib
import shutil
import sqlite3
import threading
from unittest import mock

import pytest

from condorlet.client.spooling.late_delivery import HeadClock, LateDelivery
from condorlet.client.spooling.records import Records
from condorlet.schedd.userlog.writer import UserLogs
from condorlet.shadow import rounds
from condorlet.shadow.courier import Courier
from support import people

JOB = "shell = echo $(Process)\noutput = out$(Process)\nlog = job.log\nqueue 2"


@pytest.mark.parametrize(
    ("owner", "step"),
    [
        (LateDelivery, "write"),
        (LateDelivery, "commit"),
        (Records, "commit"),
        (UserLogs, "append"),
        (Courier, "deliver"),
    ],
)
def test_a_shadow_that_dies_after_any_step_goes_on_from_there(away, owner, step):
    cluster = away.submit(JOB)
    away.until(lambda: away.queue("ResultsWaiting") == ["true"] * 2)
    real, died = getattr(owner, step), threading.Event()

    def die(*arguments):
        real(*arguments)
        died.set()
        raise rounds.TokenChanged  # which ends the thread

    with mock.patch.object(owner, step, die), mock.patch.object(LateDelivery, "discard", lambda _: None):
        away.wake()
        away.until(lambda: died.is_set() and not away.has_shadow())
    away.wake()
    assert away.finish(cluster, jobs=2) == ["4", "4"]
    assert sorted(away.events().split()) == ["000", "000", "001", "001", "005", "005"]
    assert (away.files(), away.read("out1")) == (["job.log", "job.sub", "out0", "out1"], ["1"])


def backed_up(lab, backup):
    """Copy the queue. Returns a function that restarts the schedd from the copy."""
    state = lab.spool.parent
    shutil.copytree(lab.spool, backup / "spool")
    with (
        contextlib.closing(sqlite3.connect(state / "queue.sqlite")) as live,
        contextlib.closing(sqlite3.connect(backup / "queue.sqlite")) as copy,
    ):
        live.backup(copy)

    def put_back():
        shutil.rmtree(state)
        shutil.copytree(backup, state)

    return lambda: lab.restart("schedd", put_back)


@pytest.mark.parametrize("is_asleep", [False, True])
def test_the_log_of_a_job_that_a_restore_lost_ends_and_no_other_does(tmp_path, is_asleep):
    with people.lab(tmp_path / "head") as lab:
        ann = lab.person(tmp_path / "ann", people.ANN)
        ann.is_asleep = is_asleep
        held = "shell = true\nlog = job.log\nhold = true\n"
        kept = ann.submit(held + "queue")
        restore = backed_up(lab, tmp_path / "backup")
        if not is_asleep:
            ann.finish(ann.submit("shell = true\nlog = job.log\nqueue"))
        lost, factory = ann.submit(held + "queue 2"), ann.submit(held + "max_materialize = 1\nqueue 3")
        restore()
        ann.wake()
        for cluster in (lost, factory):
            ann.run("condor_wait", "job.log", cluster)
        ann.run("condor_release", kept)
        ann.run("condor_wait", "job.log")
        ann.until(lambda: not ann.has_shadow())
        lines = ann.read("job.log")
        aborted = {line.split()[1] for line in lines if line.startswith("009")}
        assert aborted - {f"({factory:03}.000.000)"} == {f"({lost:03}.000.000)", f"({lost:03}.001.000)"}
        assert sum("Submit it again" in line for line in lines) == len(aborted)


def test_a_restored_head_repeats_no_delivery_and_mixes_up_no_clusters(tmp_path):
    with people.lab(tmp_path / "head") as lab:
        ann = lab.person(tmp_path / "ann", people.ANN)
        ann.is_asleep = True
        ann.submit("shell = echo first\noutput = first\nlog = job.log\nqueue")
        ann.until(lambda: ann.queue("ResultsWaiting") == ["true"])
        restore = backed_up(lab, tmp_path / "backup")
        ann.wake()
        ann.finish(1)
        (ann.work / "first").unlink()
        assert ann.submit("shell = true\noutput = forgotten\nhold = true\nqueue") == 2
        restore()
        assert ann.submit("shell = echo second\noutput = second\nqueue") == 2
        assert ann.finish(1) == ann.finish(2) == ["4"]
        assert (ann.files(), ann.events()) == (["job.log", "job.sub", "second"], "000 001 005")


def test_a_reply_that_waited_out_a_sleep_does_not_move_the_heads_clock():
    clock = HeadClock()
    clock.note(asked=100, head_time=101, answered=5000)
    assert clock.ours(101) == 101
    clock.note(asked=5000, head_time=5060, answered=5001)
    assert clock.ours(5060) == 5001

"""A starter that cannot start, or keeps dying, is never a secret."""

import asyncio
import os
import resource
import signal

import pytest

from condorlet.classad import ClassAd
from condorlet.errors import CondorletError
from condorlet.lang.codes import Reason
from condorlet.runtime.clock import liveness_time
from condorlet.startd.launch import starter_client, starter_process
from condorlet.startd.launch.processes import ProcessLauncher
from support.startd import FakeRuntime, Rig, on_node, until

LACKS_A_CALL = "def lacking(*_, **__): raise NotImplementedError('setsid unavailable')\n"
CANNOT_SPAWN = LACKS_A_CALL + "import os, subprocess; os.posix_spawn = subprocess.Popen = lacking\n"


def spoil_python(monkeypatch, code):
    monkeypatch.setattr(starter_process, "_PROGRAM", code + starter_process._PROGRAM)


def test_jobs_run_on_a_python_without_posix_spawn(tmp_path, monkeypatch):
    async def run():
        async with Rig(folder=tmp_path) as rig:
            return await (await rig.script("exit 7")).ended()

    spoil_python(monkeypatch, LACKS_A_CALL + "import os; os.posix_spawn = lacking\n")
    assert asyncio.run(run()).exited.code == 7


def test_a_node_that_could_never_start_a_job_does_not_start(tmp_path, monkeypatch, caplog):
    spoil_python(monkeypatch, CANNOT_SPAWN)
    with pytest.raises(CondorletError, match=r"No job can start.*NotImplementedError: setsid unavailable"):
        asyncio.run(ProcessLauncher(tmp_path).start())
    assert "Traceback" in caplog.text


@on_node(real=True)
async def test_what_kills_a_starter_is_logged_and_is_the_reason_of_the_eviction(rig, caplog):
    ended = await (await rig.script("kill -TERM $PPID; sleep 600")).ended()
    assert "the starter was killed by signal 15" in ended.evicted.reason
    assert "the starter was killed by signal 15" in caplog.text


def test_a_starters_own_exception_is_logged_in_full(tmp_path, monkeypatch, caplog):
    async def run():
        async with Rig(folder=tmp_path) as rig:
            return await (await rig.start()).ended()

    spoil_python(monkeypatch, LACKS_A_CALL + "import os; os.path.sameopenfile = lacking\n")
    assert "status 1: NotImplementedError: setsid unavailable" in asyncio.run(run()).evicted.reason
    assert "in _spawn" in caplog.text


@on_node(real=True)
async def test_a_node_whose_starter_cannot_come_back_says_why_and_takes_no_job_until_it_can(rig, monkeypatch):
    monkeypatch.setattr(starter_client, "_FIRST_PAUSE", 0.05)
    with monkeypatch.context() as spoilt:
        spoil_python(spoilt, CANNOT_SPAWN)
        os.kill(rig.launcher.starter.pid, signal.SIGKILL)
        assert "setsid unavailable" in await until(rig.startd.trouble)
        assert "setsid unavailable" in (await (await rig.start()).hears("refused")).reason
    await until(lambda: not rig.startd.trouble())
    assert (await (await rig.start()).ended()).HasField("exited")


@on_node(real=True)
async def test_a_node_whose_starters_keep_dying_takes_no_job_for_a_while(rig, monkeypatch):
    monkeypatch.setattr(starter_client, "_FIRST_PAUSE", 60)
    for _ in range(3):
        assert not rig.startd.trouble()
        await (await rig.script("kill -KILL $PPID; sleep 600")).ended()
    assert "3 starters in a row have died, and the last was killed by signal 9" in rig.startd.trouble()
    await (await rig.start()).hears("refused")


@on_node(real=True)
async def test_a_job_beside_the_schedd_waits_for_the_next_starter(rig, monkeypatch):
    monkeypatch.setattr(starter_client, "_EARLY_DEATHS", 1)
    monkeypatch.setattr(starter_client, "_FIRST_PAUSE", 0.3)
    await (await rig.script("kill -KILL $PPID; sleep 600")).ended()
    assert (await (await rig.start(JobUniverse=12)).ended()).HasField("exited")


@on_node(real=True)
async def test_a_starter_that_gave_up_on_a_hung_startd_is_not_counted_as_lost(rig):
    run = await rig.script("sleep 600", NumVacatesByReason=ClassAd({"StarterError": 4}))
    await run.hears("started")
    rig.launcher.set_deadline(liveness_time() - 10)
    assert (await run.ended()).evicted.code == Reason.ReconnectFailed


@on_node(real=True)
async def test_a_job_that_no_starter_ever_had_is_not_counted_as_having_lost_one(rig, monkeypatch):
    monkeypatch.setattr(starter_client, "_FIRST_PAUSE", 0.05)
    spoil_python(monkeypatch, CANNOT_SPAWN)
    os.kill(rig.launcher.starter.pid, signal.SIGKILL)
    await until(rig.startd.trouble)
    run = await rig.start(JobUniverse=12, NumVacatesByReason=ClassAd({"StarterError": 4}))
    assert (await run.ended()).evicted.code == Reason.JobNotStarted


@on_node()
async def test_a_bug_in_the_startd_is_not_counted_as_a_lost_starter(rig, monkeypatch):
    monkeypatch.setattr(FakeRuntime, "run", None)
    assert (await (await rig.start()).ended()).failed.code == Reason.StartdException


def test_a_job_gets_the_open_file_limit_that_the_daemons_had_before_they_raised_it(tmp_path, monkeypatch):
    async def run():
        async with Rig(folder=tmp_path) as rig:
            await (await rig.script("ulimit -Sn; ulimit -Hn; ls /proc/self/fd", Out="out")).ended()

    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    monkeypatch.setattr(starter_process, "limits_for_jobs", lambda: (321, hard))
    asyncio.run(run())
    assert (tmp_path / "out").read_text().split() == ["321", str(hard), "0", "1", "2", "3"]

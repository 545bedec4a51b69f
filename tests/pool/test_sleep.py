"""After a machine has been suspended, what fell due meanwhile happens at once."""

import asyncio
import dataclasses
import time
from unittest import mock

import pytest

from condorlet.pool.daemons.serving import DaemonSpec
from condorlet.runtime import clock
from support.threaded import threaded_pool

HOUR = 3600


@pytest.fixture
def suspend(monkeypatch):
    """`suspend(seconds)` moves wall time and boot time, and not the event loop's, as a sleep does."""
    slept, wall, asleep = [], time.time, clock.time_asleep
    monkeypatch.setattr(clock, "_SLEEP_POLL", 0.01)
    monkeypatch.setattr(time, "time", lambda: wall() + sum(slept))
    monkeypatch.setattr(clock, "time_asleep", lambda: asleep() + sum(slept))
    return slept.append


def test_a_policy_fires_on_waking_though_nothing_else_stirs_the_schedd(tmp_path, suspend):
    with threaded_pool(tmp_path) as pool:
        policy = f"periodic_remove = time() - QDate > {HOUR}"
        pool.submit(f"executable = /bin/true\nhold = true\n{policy}\nlog = job.log\nqueue")
        pool.steady(pool.events)
        suspend(2 * HOUR)
        pool.until(lambda: "009" in pool.events())


def test_a_pool_that_slept_as_a_whole_keeps_its_jobs(tmp_path, suspend):
    with threaded_pool(tmp_path) as pool:
        pool.submit("executable = /bin/sleep\narguments = 600\nlog = job.log\nqueue")
        pool.until(lambda: "001" in pool.events())
        suspend(2 * HOUR)
        assert pool.steady(pool.events) == "000 001"


def test_a_node_that_slept_alone_ends_the_jobs_whose_leases_ran_out(tmp_path, suspend):
    def alone(*arguments):
        return dataclasses.replace(DaemonSpec(*arguments), sleeps_alone=True)

    with mock.patch("support.threaded.DaemonSpec", alone), threaded_pool(tmp_path) as pool:
        for name, lease in (("short", HOUR), ("long", 3 * HOUR)):
            job = (
                f"executable = /bin/sleep\narguments = 600\njob_lease_duration = {lease}\nlog = {name}\nqueue"
            )
            pool.submit(job)
            pool.until(lambda name=name: "001" in pool.events(name))
        suspend(2 * HOUR)
        pool.until(lambda: pool.queue("NumJobStarts") == ["2", "1"])


def test_a_wall_clock_that_is_set_moves_timers_and_no_lease(monkeypatch):
    async def main():
        pool_time, leases, fired = (
            clock.Clock(lambda: time.time() + sum(steps)),
            clock.NodeClocks()["n"],
            asyncio.Event(),
        )
        pool_time.call_at(pool_time.now() + HOUR, fired.set)
        keeping = asyncio.create_task(clock.keep_up_after_sleep(pool_time, leases))
        await asyncio.sleep(0)
        steps.append(HOUR)
        await asyncio.wait_for(fired.wait(), 60)
        keeping.cancel()
        return leases.offset

    steps = []
    monkeypatch.setattr(clock, "_SLEEP_POLL", 0.01)
    assert asyncio.run(main()) == 0

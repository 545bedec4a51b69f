"""Keeps a job that has its slot and its input waiting until its DeferralTime."""

import asyncio

from condorlet.lang.codes import Reason, Universe
from condorlet.startd.launch.launcher import CannotRun, Launch


async def wait(launch: Launch) -> None:
    """Raises CannotRun if the time is past by more than DeferralWindow, also at the end of a suspension."""
    job, clock = launch.job, launch.clock
    while job.integer("JobUniverse") != Universe.SCHEDULER:
        now = clock.now()
        start, window = job.integer("DeferralTime", now=now), job.integer("DeferralWindow", now=now)
        if start <= 0 or int(now) > start + max(window, 0):
            raise CannotRun("Job missed deferred execution time", Reason.MissedDeferredExecutionTime)
        if start > now:
            due = asyncio.Event()
            timer = clock.call_at(start, due.set)
            try:
                await due.wait()
            finally:
                timer.cancel()
        if launch.resumed is None:
            return
        await launch.resumed.wait()

"""The clock's timers, and background work."""

import asyncio

from condorlet.runtime.clock import Clock
from condorlet.runtime.daemon.background import BackgroundTask
from condorlet.runtime.rpc.errors import Unavailable


def test_a_jump_fires_the_timers_that_fall_due_in_order():
    async def main():
        clock, fired = Clock(lambda: 0.0), []
        for when in (7200, 60, 3600):
            clock.call_at(when, lambda when=when: fired.append(when))
        clock.call_at(90, lambda: fired.append("cancelled")).cancel()
        clock.advance(3600)
        return fired, clock.next_timer()

    assert asyncio.run(main()) == ([60, 3600], 7200)


def test_a_timer_fires_by_itself_and_never_early():
    async def main():
        clock, fired = Clock(), asyncio.Event()
        due = clock.now() + 0.01
        clock.call_at(due, fired.set)
        await fired.wait()
        return clock.now() >= due

    assert asyncio.run(main())


def test_wake_ups_during_a_step_coalesce_into_one_more():
    async def main():
        steps = []

        async def step():
            steps.append(1)
            if len(steps) == 1:
                worker.wake()
                worker.wake()

        worker = BackgroundTask("test", step)
        worker.wake()
        worker.wake()
        await worker.wait_idle(60)
        return len(steps)

    assert asyncio.run(main()) == 2


def test_a_failed_step_is_tried_until_it_succeeds():
    async def main():
        failures = [Unavailable("down"), Unavailable("down")]

        async def step():
            if failures:
                raise failures.pop()

        worker = BackgroundTask("test", step)
        worker.wake()
        await worker.wait_idle(60)
        return failures

    assert asyncio.run(main()) == []

"""Background work that runs when woken, so that nothing has to wait for a timer."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable

from condorlet.rpc.errors import Unavailable

log = logging.getLogger(__name__)

_FIRST_RETRY = 0.05
_SLOWEST_RETRY = 1.0


class Worker:
    """Runs `step` after each wake-up, never twice at once. Wake-ups coalesce.

    A step that raises is tried again, with back-off, until it succeeds. Delays are in liveness time.
    """

    def __init__(self, name: str, step: Callable[[], Awaitable[object]]) -> None:
        self._name = name
        self._step = step
        self._wanted = False
        self._stopped = False
        self._task: asyncio.Task[None] | None = None
        self._later: asyncio.TimerHandle | None = None

    def wake(self) -> None:
        self._wanted = True
        if self._task is None and not self._stopped:
            self._task = asyncio.create_task(self._run(), name=self._name)

    def wake_within(self, seconds: float) -> None:
        """Make sure that a step begins within that time. Any step that begins sooner counts."""
        loop = asyncio.get_running_loop()
        if self._stopped or (self._later and self._later.when() <= loop.time() + seconds):
            return
        self._cancel_later()
        self._later = loop.call_later(seconds, self.wake)

    async def settled(self, seconds: float) -> None:
        """Wait, for at most that long, until every wake-up so far has had its step."""
        if self._task is not None:
            await asyncio.wait([self._task], timeout=seconds)

    async def stop(self) -> None:
        self._stopped = True
        self._cancel_later()
        if (task := self._task) is not None:
            task.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await task

    def _cancel_later(self) -> None:
        if self._later is not None:
            self._later.cancel()
            self._later = None

    async def _run(self) -> None:
        delay = 0.0
        try:
            while self._wanted:
                self._wanted = False
                self._cancel_later()
                try:
                    await self._step()
                    delay = 0.0
                except Exception as error:
                    if not delay:
                        expected = isinstance(error, Unavailable | TimeoutError)
                        log.warning(
                            "%s failed, and will be retried: %s", self._name, error, exc_info=not expected
                        )
                    delay = min(2 * delay, _SLOWEST_RETRY) or _FIRST_RETRY
                    self._wanted = True
                    await asyncio.sleep(delay)
        finally:
            self._task = None

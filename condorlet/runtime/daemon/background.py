"""Background work that runs when woken, so that nothing has to wait for a timer."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncGenerator, Awaitable, Callable
from dataclasses import dataclass, field
from typing import TypeVar

from condorlet.runtime.rpc.errors import Refused, Unavailable

log = logging.getLogger(__name__)

T = TypeVar("T")

SLICE_PAUSE = 0.002
"""The pause between slices of long work. A call takes many turns of the event loop, so one is not enough."""
_FIRST_RETRY = 0.05
_SLOWEST_RETRY = 1.0


@dataclass
class Activity:
    """What some background tasks have been doing, so that nobody need ask each of them."""

    done: int = 0
    """How many steps have dealt with news."""
    woken: dict["BackgroundTask", asyncio.AbstractEventLoop] = field(default_factory=dict)
    """The tasks that may not be at rest, with their loops. Whoever finds one at rest may take it out."""


class BackgroundTask:
    """Runs `step` after each wake-up, never twice at once. Wake-ups coalesce.

    A step that raises is tried again, with back-off, until it succeeds. Delays are in liveness time.
    """

    def __init__(
        self, name: str, step: Callable[[], Awaitable[object]], activity: Activity | None = None
    ) -> None:
        self._activity = activity or Activity()
        self._name = name
        self._step = step
        self._wanted = False
        self._stopped = False
        self._task: asyncio.Task[None] | None = None
        self._later: asyncio.TimerHandle | None = None
        self._has_news = False
        """Whether the next step has news to deal with, and is not mere routine."""
        self._backoff: asyncio.Future[None] | None = None
        """Set while the task backs off after a failure."""
        self._stepped = asyncio.Event()
        self.steps = 0
        """How many steps have ended, well or not."""
        self.is_informational = False
        """Whether only people read its results, so that what may wait does so until the end of a jump."""
        self.goes_last = False
        """Whether its step is best hurried once the other tasks are at rest, since they bring it news."""

    def wake(self) -> None:
        self._has_news = True
        self._begin()

    def wake_soon(self, seconds: float) -> None:
        """Run a step for news that may wait this many seconds for more."""
        self._has_news = True
        self._activity.woken[self] = asyncio.get_running_loop()
        self.wake_within(seconds)

    def is_at_rest(self) -> bool:
        return self._task is None and (self._stopped or not self._has_news)

    def is_behind(self, *, jumping: bool) -> bool:
        """Whether `catch_up` is called for before pool time moves on."""
        return self._task is not None if self.is_informational and jumping else not self.is_at_rest()

    def is_stepping(self) -> bool:
        return self._task is not None and self._backoff is None

    def hurry(self) -> None:
        """Begin now the step that waits for more news, or that backs off."""
        if self._backoff is not None and not self._backoff.done():
            self._backoff.set_result(None)
            self._backoff = None
        elif self._has_news and self._task is None:
            self._begin()

    async def catch_up(self) -> None:
        """Deal with all news now. A step that keeps failing gets one more try."""
        self.hurry()
        # The step under way may have begun before the news. More would never end if news keeps coming.
        for _ in range(2):
            if self.is_stepping():
                self._stepped.clear()
                await self._stepped.wait()

    def _begin(self) -> None:
        self._wanted = True
        if self._task is None and not self._stopped:
            loop = self._activity.woken[self] = asyncio.get_running_loop()
            self._task = loop.create_task(self._run(), name=self._name)

    def wake_within(self, seconds: float) -> None:
        """For routine, such as heartbeats: a step begins within that time. Any that begins sooner counts."""
        loop = asyncio.get_running_loop()
        if self._stopped or (self._later and self._later.when() <= loop.time() + seconds):
            return
        self._cancel_later()
        self._later = loop.call_later(seconds, self._begin)

    async def wait_idle(self, seconds: float) -> None:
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
                had_news, self._wanted, self._has_news = self._has_news, False, False
                self._cancel_later()
                try:
                    await self._step()
                    self._activity.done += had_news
                    delay = 0.0
                    self._end_step()
                except Exception as error:
                    if not delay:
                        expected = isinstance(error, Unavailable | Refused | TimeoutError)
                        log.warning(
                            "%s failed, and will be retried: %r", self._name, error, exc_info=not expected
                        )
                    delay = min(2 * delay, _SLOWEST_RETRY) or _FIRST_RETRY
                    self._wanted = True
                    self._has_news |= had_news
                    self._backoff = asyncio.get_running_loop().create_future()
                    self._end_step()
                    await asyncio.wait([self._backoff], timeout=delay)
                    self._backoff = None
        finally:
            self._task = None
            self._stepped.set()

    def _end_step(self) -> None:
        self.steps += 1
        self._stepped.set()


def time_slice(seconds: float = 0.02) -> Callable[[], bool]:
    """For long synchronous work: a test of whether it is time to let other calls in."""
    now = asyncio.get_running_loop().time
    end = now() + seconds
    return lambda: now() > end


_closing: set[asyncio.Task[None]] = set()


def closed_with_the_call(replies: AsyncGenerator[T, None]) -> AsyncGenerator[T, None]:
    """Have a stream's replies closed when the present task ends. gRPC leaves that to garbage collection."""
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    assert task is not None

    def close(_: object) -> None:
        _closing.add(closer := loop.create_task(replies.aclose()))
        closer.add_done_callback(_closing.discard)

    task.add_done_callback(close)
    return replies

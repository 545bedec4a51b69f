"""Repeats a call that failed for a passing reason, such as a daemon's restart."""

import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

T = TypeVar("T")
Errors = type[Exception] | tuple[type[Exception], ...]

_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 2.0


def retry(
    call: Callable[[], T], on: Errors, *, may_retry: Callable[[], bool], pause: Callable[[], None]
) -> T:
    """Repeat `call` after each of these errors. Once `may_retry` says no, the last error is raised."""
    while True:
        try:
            return call()
        except on:
            if not may_retry():
                raise
        pause()


def within(seconds: float, clock: Callable[[], float] = time.monotonic) -> Callable[[], bool]:
    """A `may_retry` that holds for this long from now."""
    deadline = clock() + seconds
    return lambda: clock() < deadline


async def retry_forever(call: Callable[[], Awaitable[T]], on: Errors) -> T:
    """Repeat an asynchronous `call` after each of these errors, with ever longer pauses."""
    import asyncio  # short commands never load it

    pause = _FIRST_PAUSE
    while True:
        try:
            return await call()
        except on:
            await asyncio.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)

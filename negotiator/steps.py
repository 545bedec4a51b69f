"""Long work with no I/O, written as a generator that yields wherever it may be paused."""

from __future__ import annotations

import asyncio
from collections.abc import Generator
from typing import TypeAlias, TypeVar, cast

from condorlet.runtime.daemon.background import SLICE_PAUSE, time_slice

_T = TypeVar("_T")
Steps: TypeAlias = Generator[None, None, _T]


async def in_slices(steps: Steps[_T]) -> _T:
    """Run the steps to their end, letting other calls in now and then."""
    time_is_up = time_slice()
    while True:
        try:
            next(steps)
        except StopIteration as end:
            return cast(_T, end.value)
        if time_is_up():
            await asyncio.sleep(SLICE_PAUSE)
            time_is_up = time_slice()

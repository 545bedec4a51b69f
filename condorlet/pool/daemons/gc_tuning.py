"""Keeps Python's garbage collector from stalling a daemon that holds a large queue.

A full collection walks every object: seconds, for a million jobs. So whenever the heap has grown by a step,
what survives the next one is frozen, and later ones pass it over. Frozen objects are still freed when their
last reference goes. Only cycles among them stay, until the heap is small enough to walk again.
"""

import asyncio
import contextlib
import gc
import sys
from collections.abc import AsyncIterator

# In the allocator's blocks, which can be counted without a walk.
_STEP = 200_000
_QUICK_TO_WALK = 1_000_000
_OLDEST_GENERATION = 2
_REVIEW_SECONDS = 30.0


class Freezer:
    def __init__(self) -> None:
        self._frozen_at = 0

    def after_collection(self, phase: str, info: dict[str, int]) -> None:
        if phase == "stop" and info["generation"] == _OLDEST_GENERATION:
            blocks = sys.getallocatedblocks()
            if blocks > self._frozen_at + _STEP:
                gc.freeze()
                self._frozen_at = blocks

    def review(self) -> None:
        """Once the heap has shrunk, collect what died frozen."""
        blocks = sys.getallocatedblocks()
        if blocks < self._frozen_at - _STEP:
            if blocks < _QUICK_TO_WALK:
                self.thaw()
                gc.collect()
            else:
                self._frozen_at = blocks + _STEP  # or else it could grow back unfrozen

    def thaw(self) -> None:
        gc.unfreeze()
        self._frozen_at = 0


@contextlib.asynccontextmanager
async def short_collections() -> AsyncIterator[None]:
    """Tune the whole process's garbage collector while the block lasts."""
    freezer = Freezer()

    async def review() -> None:
        while True:
            await asyncio.sleep(_REVIEW_SECONDS)
            freezer.review()

    reviewing = asyncio.create_task(review())
    gc.callbacks.append(freezer.after_collection)
    try:
        yield
    finally:
        reviewing.cancel()
        gc.callbacks.remove(freezer.after_collection)
        freezer.thaw()

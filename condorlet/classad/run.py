"""The state of one evaluation."""

from __future__ import annotations

from contextvars import ContextVar
from typing import TYPE_CHECKING, Final

from condorlet.classad.limits import (
    CHARACTERS_PER_STEP,
    MAX_DEPTH,
    MAX_STEPS,
    MAX_STRING,
    PATTERN_SECONDS,
    LimitExceeded,
)
from condorlet.classad.values import Value

if TYPE_CHECKING:
    from random import Random

CHANCE: Final[ContextVar[Random]] = ContextVar("CHANCE")
"""What random() draws from, where a simulation has set it."""

_QUICK_STEPS: Final = 5_000
_QUICK_DEPTH: Final = 80


class Run:
    """The time that an evaluation sees, and how much more work it may do.

    Watching for circular references would slow every evaluation. So a Run starts with a small allowance and
    no watch; the rare one that uses it up starts again with the watch and the full limits.
    """

    # Class attributes are the starting values: a Run is made for every evaluation, and sets few of them.
    active: set[tuple[int, str]] | None = None
    """The attributes being evaluated, each by its ad and key; None while there is no watch."""
    volatile = False
    """Whether the clock or a random number has been read."""
    pattern_seconds = PATTERN_SECONDS

    def __init__(self, now: float) -> None:
        self._now = now
        self.steps = _QUICK_STEPS
        self.depth = _QUICK_DEPTH

    def restart_carefully(self) -> None:
        self.steps = MAX_STEPS
        self.depth = MAX_DEPTH
        self.active = set()

    def move_to(self, now: float) -> None:
        self._now = now

    def clock(self) -> int:
        self.volatile = True
        return int(self._now)

    def spend(self, steps: int) -> None:
        self.steps -= steps
        if self.steps < 0:
            raise LimitExceeded

    def pay_for_text(self, length: int) -> None:
        if length > MAX_STRING:
            raise LimitExceeded
        self.spend(length // CHARACTERS_PER_STEP)

    def pay_for(self, value: Value) -> None:
        """Charge for handling a string or list, in proportion to its size."""
        if type(value) is str:
            self.pay_for_text(len(value))
        elif type(value) is list:
            self.spend(len(value))

"""The state of one evaluation."""

from __future__ import annotations

from contextvars import ContextVar
from typing import TYPE_CHECKING, Final, NamedTuple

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

    from condorlet.classad.tree import Expr

RANDOM_SOURCE: Final[ContextVar[Random]] = ContextVar("RANDOM_SOURCE")
"""The generator that random() draws from, where a simulation has set it."""

INITIAL_STEPS: Final = 5_000
_INITIAL_DEPTH: Final = 80


class KnownValue(NamedTuple):
    """An attribute's value from earlier in the same evaluation, and what working it out did to the state."""

    value: Value
    steps: int
    volatile: bool
    ads: object
    """The ads whose ids are in the key, kept so that no other ad gets those ids."""


class EvalState:
    """The time that an evaluation sees, and how much more work it may do.

    Checking for circular references would slow every evaluation. So one starts with small limits and no
    check; the rare one that exceeds them starts again with the check and the full limits.
    """

    # Class attributes are the starting values: every evaluation makes a state, and sets few of them.
    active: set[tuple[int, str]] | None = None
    """The attributes being evaluated, each by its ad and key; None while circles are not checked for."""
    volatile = False
    """Whether the clock or a random number has been read."""
    unrepeatable = 0
    """The count of random numbers and circular references, which may give another value next time."""
    known: dict[tuple[str, int, int], KnownValue]
    """Attributes' values by key, ad and target. It is set along with `active`."""
    written_lists: dict[int, tuple[Expr, list[Value]]] | None = None
    """Each list that came from `{...}`, with that expression, by its id. HTCondor prints it as written."""
    pattern_seconds = PATTERN_SECONDS
    patterns: set[tuple[str, str]] | None = None
    """The patterns, with their options, whose compiling has been charged for."""

    def __init__(self, now: float) -> None:
        self._now = now
        self.steps = INITIAL_STEPS
        self.depth = _INITIAL_DEPTH

    def restart_with_full_limits(self) -> None:
        self.steps = MAX_STEPS
        self.depth = MAX_DEPTH
        self.active = set()
        self.known = {}
        self.pattern_seconds, self.patterns = PATTERN_SECONDS, None

    def set_time(self, now: float) -> None:
        self._now = now
        self.known = {}

    def clock(self) -> int:
        self.volatile = True
        return int(self._now)

    def random_source(self) -> Random | None:
        """Note that a random number is about to be drawn, and give a simulation's generator if it has one."""
        self.volatile = True
        self.unrepeatable += 1
        return RANDOM_SOURCE.get(None)

    def charge(self, steps: int) -> None:
        self.steps -= steps
        if self.steps < 0:
            raise LimitExceeded

    def charge_for_text(self, length: int) -> None:
        if length > MAX_STRING:
            raise LimitExceeded
        self.charge(length // CHARACTERS_PER_STEP)

    def charge_for(self, value: Value) -> None:
        """Charge for handling a string or list, in proportion to its size."""
        if type(value) is str:
            self.charge_for_text(len(value))
        elif type(value) is list:
            self.charge(len(value))

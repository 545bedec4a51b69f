"""The testing kit: a pool for one test, with a clock that jumps and faults on demand.

It hosts pools through `condorlet.pool` and calls them through `condorlet.client`. Of the bindings it uses
only the names in `condorlet.bindings` itself, and it imports nothing of the commands.
See docs/testing/README.md.
"""

from typing import TYPE_CHECKING

from condorlet.errors import CondorletError, InputError
from condorlet.model.outcomes import (
    Evicted,
    Exit,
    Held,
    NodeLost,
    Outcome,
    Overuses,
    Runs,
    Signal,
    Trap,
    Uses,
    Work,
)
from condorlet.model.story import Attempt, Cause, Event, Status, Story, Usage
from condorlet.testing.dag import Dag, DagNode
from condorlet.testing.errors import DeadEnd, NeedsOwnPool, PoolWarning, WaitTimeout
from condorlet.testing.hosting import keep_ray
from condorlet.testing.job import Job
from condorlet.testing.pool import Pool

_OF_REPLAY = ("Cost", "Ladder", "PolicyCost", "Replay", "Tuning", "replay", "tune")

if TYPE_CHECKING:
    from condorlet.analysis.replay import Cost, Ladder, PolicyCost, Replay, Tuning, replay, tune
else:

    def __getattr__(name):
        """Few tests replay a history, so the others do not pay for its imports."""
        if name not in _OF_REPLAY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from condorlet.analysis import replay

        return getattr(replay, name)


__all__ = [
    "Attempt",
    "Cause",
    "CondorletError",
    "Cost",
    "Dag",
    "DagNode",
    "DeadEnd",
    "Event",
    "Evicted",
    "Exit",
    "Held",
    "InputError",
    "Job",
    "Ladder",
    "NeedsOwnPool",
    "NodeLost",
    "Outcome",
    "Overuses",
    "PolicyCost",
    "Pool",
    "PoolWarning",
    "Replay",
    "Runs",
    "Signal",
    "Status",
    "Story",
    "Trap",
    "Tuning",
    "Usage",
    "Uses",
    "WaitTimeout",
    "Work",
    "keep_ray",
    "replay",
    "tune",
]

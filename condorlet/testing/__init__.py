"""The testing kit: a pool for one test, with a clock that jumps and faults on demand. See docs/testing.md.

It hosts pools through `condorlet.pool` and calls them through `condorlet.client`. Of the bindings it uses
only the names in `condorlet.bindings` itself, and it imports nothing of the commands.
"""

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

__all__ = [
    "Attempt",
    "Cause",
    "CondorletError",
    "Dag",
    "DagNode",
    "DeadEnd",
    "Event",
    "Evicted",
    "Exit",
    "Held",
    "InputError",
    "Job",
    "NeedsOwnPool",
    "NodeLost",
    "Outcome",
    "Overuses",
    "Pool",
    "PoolWarning",
    "Runs",
    "Signal",
    "Status",
    "Story",
    "Trap",
    "Usage",
    "Uses",
    "WaitTimeout",
    "Work",
    "keep_ray",
]

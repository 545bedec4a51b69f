"""Jobs as a history records them: when each arrived, what it asked for, and what it needed."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from condorlet.classad import ClassAd
from condorlet.model.outcomes import Exit, Signal

MEMORY_STEPS = "RecordedMemorySteps"
"""The attribute that lists the later requests of a job whose user log shows them, as "512MB, 2048MB"."""


class RecordedJob(NamedTuple):
    """One job of a history."""

    ad: ClassAd
    """Its owner, requests and rules, as they were at submit. Jobs that agree on these share one ad."""
    seconds: float
    """The length of its last attempt."""
    memory: int
    """Its peak, in MB."""
    disk: int = 0
    """Its peak, in KB."""
    cpu_seconds: float | None = None
    arrival: float = 0
    started: float = 0
    """When its last attempt began; 0 if that is not known."""
    ending: Exit | Signal = Exit(0)
    category: str = ""
    """Its value of the attribute by which the jobs are divided, if they are."""


@dataclass
class History:
    """The jobs that can be replayed, in the order of their arrival, and an account of the others."""

    source: str
    jobs: list[RecordedJob]
    left_out: Counter[str] = field(default_factory=Counter)
    """How many jobs cannot be replayed, by reason."""
    at_limit: int = 0
    """How many of `jobs` were stopped at their limit. Each is taken to need just more than it had."""
    requested: frozenset[str] = frozenset()
    """Which of "memory" and "disk" it records requests for."""
    notes: list[str] = field(default_factory=list)

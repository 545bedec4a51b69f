"""A slot's states and activities, and every move between them.

    Owner <-> Unclaimed <-> Claimed/Idle <-> Busy <-> Retiring -> Preempting/Vacating -> Killing
                  |                            \\       /
               Drained                         Suspended

A claim that ends, from wherever, leaves its slot Unclaimed. HTCondor's Matched state does not occur,
because a slot first hears of a match when it is claimed.
"""

from enum import Enum


class Phase(Enum):
    """A state with one of its activities."""

    OWNER = ("Owner", "Idle")
    UNCLAIMED = ("Unclaimed", "Idle")
    DRAINING = ("Drained", "Retiring")
    DRAINED = ("Drained", "Idle")
    IDLE = ("Claimed", "Idle")
    BUSY = ("Claimed", "Busy")
    SUSPENDED = ("Claimed", "Suspended")
    RETIRING = ("Claimed", "Retiring")
    VACATING = ("Preempting", "Vacating")
    KILLING = ("Preempting", "Killing")

    def __init__(self, state: str, activity: str) -> None:
        self.state = state
        self.activity = activity

    def __str__(self) -> str:
        return f"{self.state}/{self.activity}"


FREE = (Phase.OWNER, Phase.UNCLAIMED, Phase.DRAINING, Phase.DRAINED)
_WORKING = (Phase.BUSY, Phase.SUSPENDED, Phase.RETIRING)
PREEMPTING = (Phase.VACATING, Phase.KILLING)

MOVES: dict[Phase, tuple[Phase, ...]] = {
    Phase.OWNER: FREE,
    Phase.DRAINING: (*FREE, Phase.IDLE),
    Phase.DRAINED: FREE,
    Phase.UNCLAIMED: (*FREE, Phase.IDLE),
    Phase.IDLE: (Phase.BUSY, Phase.UNCLAIMED),
    Phase.BUSY: (*_WORKING, *PREEMPTING, Phase.IDLE, Phase.UNCLAIMED),
    Phase.SUSPENDED: (*_WORKING, *PREEMPTING, Phase.IDLE, Phase.UNCLAIMED),
    Phase.RETIRING: (*_WORKING, *PREEMPTING, Phase.UNCLAIMED),
    Phase.VACATING: (Phase.KILLING, Phase.UNCLAIMED),
    Phase.KILLING: (Phase.UNCLAIMED,),
}

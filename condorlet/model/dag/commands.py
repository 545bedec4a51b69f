"""How `htcondor2.DAGMan` tells a running manager to halt, resume or change its limits.

The command is an edit of the manager's own job, so whoever may edit that job may give one. The schedd hands
it on in its next reply to `Follow`, and the manager answers by reporting the command's `Id`.
"""

from enum import IntEnum

from condorlet.classad import ClassAd

COMMAND = "CondorletDagCommand"
"""A nested ad, with `Id`, `DagCommand`, and `IsPause` and `HaltReason` or the limits' own attributes."""
ANSWERED = "DAG_CommandAnswered"


class Command(IntEnum):
    """The values of `DagCommand`."""

    HALT = 1
    RESUME = 2
    SET_THROTTLES = 3


def pending_command(manager: ClassAd) -> ClassAd | None:
    if COMMAND not in manager or not isinstance(command := manager.evaluate(COMMAND), ClassAd):
        return None
    return command if command.string("Id") != manager.string(ANSWERED) else None

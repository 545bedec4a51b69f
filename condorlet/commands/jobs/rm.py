"""condor_rm: take jobs out of the queue."""

from condorlet.commands.jobs.actions import Action, act, action_usage
from condorlet.commands.options.flags import Flag
from condorlet.proto.schedd_pb2 import ActRequest

USAGE = action_usage(
    "condor_rm",
    Flag("r|eason", "<text>", "The RemoveReason"),
    Flag("f|orcex", "", "Drop removed jobs that are still in the queue, and undelivered results"),
)

_REMOVE = Action(
    ActRequest.REMOVE,
    verb="remove",
    done="marked for removal",
    already_done="already marked for removal",
    wrong_status="not in a state to be removed",
)
_FORCE = Action(
    ActRequest.FORCE_REMOVE,
    verb="remove",
    done="removed locally (remote state unknown)",
    already_done="already marked for forced removal",
    wrong_status="not in `X' state to be forcibly removed",
)


def main(argv: list[str]) -> int:
    arguments = USAGE.parse(argv)
    return act(_FORCE if "forcex" in arguments else _REMOVE, arguments)

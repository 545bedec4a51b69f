"""condor_hold: stop jobs, and keep them from running until they are released."""

from condorlet.commands.jobs.actions import Action, act, action_usage
from condorlet.commands.options.flags import Flag
from condorlet.proto.schedd_pb2 import ActRequest

USAGE = action_usage(
    "condor_hold",
    Flag("r|eason", "<text>", "The HoldReason"),
    Flag("s|ubcode", "<number>", "The HoldReasonSubCode"),
)

_HOLD = Action(
    ActRequest.HOLD,
    verb="hold",
    done="held",
    already_done="already held",
    wrong_status="has ended and cannot be held",
)


def main(argv: list[str]) -> int:
    return act(_HOLD, USAGE.parse(argv))

"""condor_release: let held jobs run again."""

from condorlet.commands.jobs.actions import Action, act, action_usage
from condorlet.commands.options.flags import Flag
from condorlet.proto.schedd_pb2 import ActRequest

USAGE = action_usage("condor_release", Flag("r|eason", "<text>", "The ReleaseReason"))

_NOT_HELD = "not held to be released"
_RELEASE = Action(ActRequest.RELEASE, "release", "released", already_done=_NOT_HELD, wrong_status=_NOT_HELD)


def main(argv: list[str]) -> int:
    return act(_RELEASE, USAGE.parse(argv))

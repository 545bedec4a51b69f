"""condor_suspend: stop running jobs' processes where they are. The jobs keep their slots."""

from condorlet.commands.jobs.actions import Action, act, action_usage
from condorlet.proto.schedd_pb2 import ActRequest

USAGE = action_usage("condor_suspend")

_SUSPEND = Action(
    ActRequest.SUSPEND,
    verb="suspend",
    done="suspended",
    already_done="already suspended",
    wrong_status="not running to be suspended",
)


def main(argv: list[str]) -> int:
    return act(_SUSPEND, USAGE.parse(argv))

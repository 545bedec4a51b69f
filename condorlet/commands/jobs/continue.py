"""condor_continue: let the jobs that condor_suspend has stopped go on."""

from condorlet.commands.jobs.actions import Action, act, action_usage
from condorlet.proto.schedd_pb2 import ActRequest

USAGE = action_usage("condor_continue")

_CONTINUE = Action(
    ActRequest.CONTINUE,
    verb="continue",
    done="continued",
    already_done="already running",
    wrong_status="not running to be continued",
)


def main(argv: list[str]) -> int:
    return act(_CONTINUE, USAGE.parse(argv))

"""condor_vacate_job: evict running jobs, which then start again."""

from condorlet.commands.jobs.actions import Action, act, action_usage
from condorlet.commands.options.flags import Flag
from condorlet.proto.schedd_pb2 import ActRequest

USAGE = action_usage("condor_vacate_job", Flag("f|ast", "", "Kill at once, with no soft signal first"))


def main(argv: list[str]) -> int:
    arguments = USAGE.parse(argv)
    fast = "fast" in arguments
    action, done = (ActRequest.VACATE_FAST, "fast-vacated") if fast else (ActRequest.VACATE, "vacated")
    return act(
        Action(action, "vacate", done, f"already being {done}", f"not running to be {done}"), arguments
    )

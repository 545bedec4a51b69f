"""The step that puts the site's USER_JOB_WRAPPER in front of a job's command."""

import logging
import os

from condorlet.lang.codes import Reason, Universe
from condorlet.model.transfer import disk
from condorlet.proto.claims_pb2 import Exit
from condorlet.startd.launch.launcher import CannotRun, Launch, Rest

log = logging.getLogger(__name__)

ERROR_FILE = ".job_wrapper_failure"
_LONGEST_ERROR = 1000


async def wrap(launch: Launch, rest: Rest) -> Exit | None:
    wrapper = launch.slot.settings.wrapper
    if not wrapper or launch.job.integer("JobUniverse") == Universe.SCHEDULER:
        return await rest()
    if not (os.path.isfile(wrapper) and os.access(wrapper, os.X_OK)):
        raise _failure(launch, f"Cannot find/execute USER_JOB_WRAPPER file {wrapper}")
    launch.shown[wrapper] = False
    command, path = launch.command, f"{launch.scratch}/{ERROR_FILE}"
    environment = command.environment | {"_CONDOR_WRAPPER_ERROR_FILE": path}
    launch.command = command._replace(argv=[wrapper, *command.argv], environment=environment)
    ending = await rest()
    if (
        ending is not None
        and not launch.is_leaving
        and (error := launch.rights.call(_read_error, launch, path)) is not None
    ):
        raise _failure(launch, f"The job wrapper failed to execute the job: {error}")
    return ending


def _read_error(launch: Launch, path: str) -> str | None:
    try:
        with open(disk.open_plain(path, os.O_RDONLY | os.O_NOFOLLOW), "rb") as file:
            launch.rights.vet(file.fileno())
            return " ".join(os.fsdecode(file.read(_LONGEST_ERROR)).split())
    except OSError:
        return None


def _failure(launch: Launch, reason: str) -> CannotRun:
    """The job is not held for this. It runs again, and for a while not on this node."""
    log.warning("job %d.%d: %r", launch.job.integer("ClusterId"), launch.job.integer("ProcId"), reason)
    launch.last_exit = None  # It was the wrapper's, and not the job's.
    return CannotRun(reason, Reason.StarterError)

"""The steps of a launch that are the same for every runtime."""

import asyncio
import errno
from collections.abc import Callable, Sequence
from functools import partial

from condorlet.classad import ClassAd
from condorlet.errors import CondorletError
from condorlet.lang.codes import Reason
from condorlet.model.job_terms import runs_beside_schedd
from condorlet.model.owner_accounts import uses_sandbox
from condorlet.proto.claims_pb2 import Exit
from condorlet.startd.launch import deferral, environment
from condorlet.startd.launch.launcher import CannotRun, Launch, Lost, Rest, Step, Transfers

_RESCHEDULED = (
    "Rescheduling self-checkpoint job after checkpoint upload because reactivating the claim would have "
    "failed."
)


def standard(make_sandbox: Callable[[Launch], Transfers], wrappers: Sequence[Step] = ()) -> list[Step]:
    """The steps that follow the scratch folder's. `wrappers` may change `launch.command`.

    Any step after these runs again at each checkpoint.
    """
    return [
        partial(transfer_input, make_sandbox),
        transfer_output,
        build_command,
        *wrappers,
        restart_at_checkpoints,
    ]


async def transfer_input(
    make_sandbox: Callable[[Launch], Transfers], launch: Launch, rest: Rest
) -> Exit | None:
    if uses_sandbox(launch.job, launch.slot.ad) and not (launch.is_leaving or runs_beside_schedd(launch.job)):
        launch.sandbox = make_sandbox(launch)
        await launch.transfer(launch.sandbox.fetch_input(), output=False)
    if "DeferralTime" in launch.job and not launch.is_leaving:
        await launch.transfer(deferral.wait(launch))  # an eviction cuts it short, as it does a transfer
    return None if launch.is_leaving else await rest()


async def transfer_output(launch: Launch, rest: Rest) -> Exit | None:
    """Stream the job's output while it runs, and send its files back afterwards."""
    if (sandbox := launch.sandbox) is None:
        return await rest()
    streaming = asyncio.create_task(sandbox.stream_output())
    try:
        ending = await rest()
    finally:
        streaming.cancel()
        await asyncio.wait([streaming])
    delivered = await launch.transfer(sandbox.store_output(ending), output=None if ending is None else True)
    return ending if delivered else None


async def build_command(launch: Launch, rest: Rest) -> Exit | None:
    slot, scratch = launch.slot, str(launch.scratch)
    try:
        launch.command = environment.command(
            launch.job, slot.ad, slot.settings.environment, scratch, launch.sandbox
        )
    except CondorletError as error:
        reason = f"Cannot read the job's arguments or environment: {error}"
        raise CannotRun(reason, Reason.FailedToCreateProcess, errno.EINVAL) from None
    return await rest()


async def restart_at_checkpoints(launch: Launch, rest: Rest) -> Exit | None:
    """Each time that the job exits with its checkpoint code, save its files and run it again, if it may."""
    while not launch.is_leaving:
        ending = await rest()
        if launch.is_leaving or ending is None:
            break
        if not _is_checkpoint(launch.job, ending):
            return ending
        if not launch.sandbox or await launch.transfer(launch.sandbox.store_checkpoint(), output=True):
            launch.listener.checkpointed()
        if not (launch.is_leaving or runs_beside_schedd(launch.job) or launch.listener.may_restart()):
            raise Lost(_RESCHEDULED, Reason.SuccessfulCheckpoint)
        launch.command = launch.command._replace(append=True)
    return None


def _is_checkpoint(job: ClassAd, ending: Exit) -> bool:
    if not job.boolean("WantFTOnCheckpoint"):
        return False
    if job.boolean("SuccessCheckpointExitBySignal"):
        return ending.HasField("signal") and ending.signal == job.integer("SuccessCheckpointExitSignal", -1)
    return ending.HasField("code") and ending.code == job.integer("SuccessCheckpointExitCode")

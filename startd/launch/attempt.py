"""One run of a job, from its input to its output, and the reports that tell the schedd of it."""

import asyncio
import errno
import itertools
import logging
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any, NamedTuple

from condorlet.classad import ClassAd, Expr, Value, encode
from condorlet.errors import CondorletError
from condorlet.lang.codes import Reason
from condorlet.lang.submit.match_time import ExpansionError, expand_for_match, has_own_references
from condorlet.model.causes import printable
from condorlet.model.job_terms import runs_beside_schedd
from condorlet.proto import claims_pb2 as pb
from condorlet.proto.common_pb2 import Ad, Cause
from condorlet.runtime.daemon.context import Context
from condorlet.startd.files import TransferFailed, uses_sandbox
from condorlet.startd.launch import cpu_updates, environment, limits
from condorlet.startd.launch.launcher import CannotRun, Command, Launcher, Lost, Transfers, Use
from condorlet.startd.link import Link
from condorlet.startd.slots.slot import Slot

log = logging.getLogger(__name__)

# Seconds that a report waits for the next, so that a short job's reports all travel together.
_BEFORE_START = 0.05
_AFTER_START = 0.03
_USAGE_EVERY = 3.0
_USAGE_RETRY = 1.0
_NOTICEABLE_GROWTH = 1.1
_CPUS_USAGE_AFTER = 1.0
_MOST_LOST_STARTERS = 5


class Surroundings(NamedTuple):
    """What every claim and attempt on a node works with."""

    context: Context
    launcher: Launcher
    link: Link


class Attempt:
    """`on_news` is called when the job has started or its usage has changed, `on_end` once, at the end.

    `on_end` gets the report to complete and send. It says nothing of how if the job was told to leave.
    """

    def __init__(
        self,
        surroundings: Surroundings,
        start: pb.Start,
        job: ClassAd,
        slot: Slot,
        on_news: Callable[[], None],
        on_end: Callable[[pb.Ended], None],
    ) -> None:
        self._context, launcher, self._link = surroundings
        self.number = start.attempt
        self.job_id = (start.job.cluster, start.job.proc)
        self.usage = pb.Usage()
        self.has_started = False
        self.unwelcome = False
        """Whether its script says that the node evicts it now."""
        self.gauge: Callable[[], Use] | None = None
        """While a script's use grows with pool time."""
        self._fixed_limits: limits.Limits | None = None
        """As they were when the job was first measured."""
        self.task: asyncio.Task[None]
        self._job = job
        self._slot = slot
        self._on_news = on_news
        self._on_end = on_end
        self._workspace = launcher.workspace(self.number, job)
        self._indices = itertools.count(1)
        self._sandbox: Transfers | None = None
        self._command: Command | None = None
        self._transfer: asyncio.Task[None] | None = None
        self._leaving = self._killed = self._suspended = False
        self._last_exit: pb.Exit | None = None
        self._earlier = Use()
        """The CPU time and the length of runs that ended in a checkpoint."""
        self._seconds = 0.0
        self._told = pb.Usage()
        self._usage_timer: asyncio.TimerHandle | None = None
        self._gauge_timer: asyncio.TimerHandle | None = None

    def begin(self, slot_ad: ClassAd | None) -> None:
        slot, job = self._slot, self._job
        failure: CannotRun | None = None
        filled_in: dict[str, Value | Expr] = {}
        try:
            if self._link.may_have_references(self.job_id[0]) or has_own_references(job):
                filled_in = expand_for_match(job, slot.ad, self._context.clock.now())
        except ExpansionError as error:
            failure = CannotRun(str(error), Reason.Unspecified)
        report = pb.Report()
        accepted = report.accepted
        accepted.slot = slot.name
        for name, amount in slot.size.items():
            accepted.provisioned[name] = amount
        if slot_ad is not None:
            accepted.slot_ad.json = encode(slot_ad.flattened())
        if recorded := {k: v for k, v in filled_in.items() if k.startswith("MATCH_")} | slot.assigned:
            accepted.recorded.CopyFrom(Ad(json=encode(ClassAd(recorded))))
        self.report(report, _BEFORE_START)
        job.update(filled_in | slot.assigned)
        self.task = asyncio.create_task(self._live(failure), name=f"attempt {self.number}")

    def report(self, report: pb.Report, within: float = 0) -> None:
        report.attempt, report.index = self.number, next(self._indices)
        self._link.post(report, within)

    # What the claim asks of us

    def vacate(self, signal: int) -> None:
        """A job that has already exited may finish sending its output."""
        self._leaving = True
        self._workspace.signal(signal)
        if self._transfer and not self.has_started:
            self._transfer.cancel()

    def kill(self) -> None:
        self._leaving = self._killed = True
        self._workspace.kill()
        if self._transfer:
            self._transfer.cancel()

    def suspend(self, cause: Cause | None) -> None:
        self._suspended = True
        self._workspace.suspend()
        self.report(pb.Report(suspended=pb.Suspended(cause=cause)))

    def resume(self, cause: Cause | None) -> None:
        self._suspended = False
        self._workspace.resume()
        self.report(pb.Report(resumed=pb.Resumed(cause=cause)))

    def measure(self) -> None:
        """Bring a script's use up to date, here and in the queue."""
        if self.gauge is not None:
            self.used(self.gauge())
            if self._counted() != self._told and not self._link.has_undelivered(self.number):
                self._tell_usage()

    async def read(self, source: str, name: str, offset: int, limit: int) -> tuple[bytes, int]:
        """Part of the job's "stdout", its "stderr", or the "file" of that name in its scratch folder."""
        if source == "file":
            if Path(name).is_absolute() or ".." in Path(name).parts or "\0" in name:
                raise CondorletError(f"Cannot read {name!r}: it is not within the job's scratch folder.")
            path = self._workspace.scratch / name
        elif self._command is None or not self.has_started:
            return b"", 0
        else:
            path = Path(self._command.stderr if source == "stderr" else self._command.stdout)
            if path == Path("/dev/null"):
                raise CondorletError(f"The job keeps no {source}: its submit file names no file for it.")
        return await self._workspace.read(path, offset, limit)

    # What the workspace tells us

    def started(self) -> None:
        if self._suspended:
            self._workspace.suspend()
        if not self.has_started:
            self.has_started = True
            self.report(pb.Report(started=pb.Started()), _AFTER_START)
            self._on_news()

    def used(self, use: Use) -> None:
        usage, earlier = self.usage, self._earlier
        peak = max(use.resident_kib, usage.resident_kib, usage.uncapped_resident_kib)
        if peak:
            # Under a cgroup HTCondor's ImageSize is the same peak.
            usage.resident_kib, usage.uncapped_resident_kib = _capped(peak, self._limits().memory_kib)
            usage.image_kib = usage.resident_kib
        usage.user_cpu = earlier.user_cpu + use.user_cpu
        usage.system_cpu = earlier.system_cpu + use.system_cpu
        self._seconds = earlier.seconds + use.seconds
        if self._seconds >= _CPUS_USAGE_AFTER:
            usage.cpus = round((usage.user_cpu + usage.system_cpu) / self._seconds, 3)
        self._usage_changed()

    def used_disk(self, kib: int) -> None:
        usage = self.usage
        if kib > max(usage.disk_kib, usage.uncapped_disk_kib):
            usage.disk_kib, usage.uncapped_disk_kib = _capped(kib, self._limits().disk_kib)
            self._usage_changed()

    def _limits(self) -> limits.Limits:
        if self._fixed_limits is None:
            self._fixed_limits = limits.of(self._slot, self._job, self._context.clock.now())
        return self._fixed_limits

    def follow(self, gauge: Callable[[], Use] | None) -> None:
        self.gauge = gauge
        if self._gauge_timer is not None:
            self._gauge_timer.cancel()
        if gauge is not None:
            self._measure_later()
            self._on_news()

    def _measure_later(self) -> None:
        """In liveness time, so that no jump stops for it."""
        self._gauge_timer = asyncio.get_running_loop().call_later(
            cpu_updates.INTERVAL, self._measure_routinely
        )

    def _measure_routinely(self) -> None:
        self._measure_later()
        self.measure()

    def evict(self) -> None:
        self.unwelcome = True
        self._on_news()

    def once_reported(self, callback: Callable[[], object]) -> None:
        self._link.once_delivered(self.number, callback)

    def _usage_changed(self) -> None:
        usage, told = self.usage, self._told
        grew = usage.resident_kib > told.resident_kib * _NOTICEABLE_GROWTH
        grew |= usage.disk_kib > told.disk_kib * _NOTICEABLE_GROWTH
        if grew:
            self._tell_usage()
        elif self._usage_timer is None:
            self._usage_timer = asyncio.get_running_loop().call_later(
                _USAGE_EVERY, self._tell_usage_routinely
            )
        self._on_news()

    def _tell_usage_routinely(self) -> None:
        self._usage_timer = None
        if self._link.has_undelivered(self.number):
            # However long the schedd is away, it will want only the newest figures.
            self._usage_timer = asyncio.get_running_loop().call_later(
                _USAGE_RETRY, self._tell_usage_routinely
            )
        elif self._counted() != self._told:
            self._tell_usage()

    def _tell_usage(self) -> None:
        if self.usage.uncapped_resident_kib or self.usage.uncapped_disk_kib:
            return  # it goes with the end, so that no rule of the job's acts on it before the limit does
        self._told.CopyFrom(self._counted())
        self.report(pb.Report(usage=self._told), _AFTER_START)

    def _counted(self) -> pb.Usage:
        if self._sandbox is not None:
            self.usage.bytes_in, self.usage.bytes_out = self._sandbox.bytes_in, self._sandbox.bytes_out
        return self.usage

    # The attempt's course

    async def _live(self, failure: CannotRun | None) -> None:
        ended = pb.Ended()
        try:
            if failure:
                raise failure
            ended = pb.Ended(exited=await self._work())
        except (CannotRun, TransferFailed) as error:
            ended = pb.Ended(failed=self._interruption(error.reason, error.code, error.subcode))
        except Lost as error:
            if not self._leaving:
                ended = self._after_loss(error)
        except Exception as error:
            # Held, because the next attempt would most likely fail in the same way.
            log.exception("attempt %d failed", self.number)
            ended = pb.Ended(failed=self._interruption(f"the startd failed: {error!r}", Reason.StarterError))
        await self._workspace.close()
        if self._usage_timer is not None:
            self._usage_timer.cancel()
        ended.usage.CopyFrom(self._counted())
        if self._last_exit is not None and not ended.HasField("exited"):
            ended.process.CopyFrom(self._last_exit)
        self._on_end(ended)

    def _after_loss(self, loss: Lost) -> pb.Ended:
        """A job under which starters keep dying is held, or it would be placed for ever."""
        tally = self._job.get("NumVacatesByReason")
        losses = 1 + (tally.integer(Reason.StarterError.name) if isinstance(tally, ClassAd) else 0)
        if loss.is_crash and losses >= _MOST_LOST_STARTERS:
            reason = f"The job has lost its starter {losses} times. The last time, {loss}"
            return pb.Ended(failed=self._interruption(reason, Reason.StarterError))
        return pb.Ended(evicted=self._interruption(str(loss), Reason.StarterError))

    def _interruption(self, reason: str, code: int, subcode: int = 0) -> pb.Interruption:
        # The rest come from HTCondor's shadow, which does not say where.
        if code not in (Reason.Unspecified, Reason.IwdError) and not reason.startswith("Transfer "):
            reason = f"Error from {self._slot.name}: {reason}"
        cause = Cause(daemon=self._context.name)
        return pb.Interruption(reason=printable(reason), code=code, subcode=subcode, cause=cause)

    async def _work(self) -> pb.Exit | None:
        """None if the job was told to leave before it had finished."""
        self._workspace.prepare()
        if uses_sandbox(self._job, self._slot.ad) and not (self._leaving or runs_beside_schedd(self._job)):
            self._sandbox = self._workspace.transfers(self._context.files, self._job)
            await self._move(self._sandbox.fetch_input(), output=False)
        if self._leaving:
            return None
        if (sandbox := self._sandbox) is None:
            return await self._run()
        streaming = asyncio.create_task(sandbox.stream_output())
        try:
            ending = await self._run()
        finally:
            streaming.cancel()
            await asyncio.wait([streaming])
        delivered = await self._move(sandbox.store_output(ending), output=None if ending is None else True)
        return ending if delivered else None

    async def _run(self) -> pb.Exit | None:
        """Run the job's program, and again after each checkpoint."""
        self._command = command = self._make_command()
        while not self._leaving:
            self._last_exit = ending = await self._workspace.run(command, self._job, self._slot.ad, self)
            if not self._leaving and not _is_checkpoint(self._job, ending):
                return ending
            if not self._leaving and (
                not self._sandbox or await self._move(self._sandbox.store_checkpoint())
            ):
                self.report(pb.Report(checkpointed=pb.Checkpointed()))
            self._earlier = Use(0, self.usage.user_cpu, self.usage.system_cpu, self._seconds)
            command = command._replace(append=True)
        return None

    def _make_command(self) -> Command:
        rules, scratch = self._slot.settings.environment, str(self._workspace.scratch)
        try:
            return environment.command(self._job, self._slot.ad, rules, scratch, self._sandbox)
        except CondorletError as error:
            reason = f"Cannot read the job's arguments or environment: {error}"
            raise CannotRun(reason, Reason.FailedToCreateProcess, errno.EINVAL) from None

    async def _move(self, work: Coroutine[Any, Any, None], output: bool | None = None) -> bool:
        """Transfer files, with reports if told in which direction. False if it was cut short."""
        if self._killed:
            work.close()
            return False
        if output is not None:
            self.report(pb.Report(transfer=pb.Transfer(output=output)), _BEFORE_START)
        self._transfer = transfer = asyncio.create_task(work)
        try:
            await asyncio.wait([transfer])
        finally:
            self._transfer = None
            transfer.cancel()
        if transfer.cancelled():
            return False
        transfer.result()
        if output is not None:
            self.report(pb.Report(transfer=pb.Transfer(output=output, finished=True)), _BEFORE_START)
        return True


def _capped(kib: int, limit: float) -> tuple[int, int]:
    """What the job can have had under the limit; and what it took here if that is more, or else 0."""
    return (int(limit), kib) if kib > limit else (kib, 0)


def _is_checkpoint(job: ClassAd, ending: pb.Exit) -> bool:
    if job.boolean("SuccessCheckpointExitBySignal"):
        return ending.HasField("signal") and ending.signal == job.integer("SuccessCheckpointExitSignal", -1)
    return ending.HasField("code") and ending.code == job.integer("SuccessCheckpointExitCode", -1)

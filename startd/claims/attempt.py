"""One run of a job, from its input to its output, and the reports that tell the schedd of it."""

import asyncio
import itertools
import logging
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, Protocol

from condorlet.classad import ClassAd, Expr, Value, encode
from condorlet.errors import CondorletError
from condorlet.lang.codes import Reason
from condorlet.lang.submit.match_time import ExpansionError, expand_for_match, has_own_references
from condorlet.model.causes import printable
from condorlet.model.job_terms import is_skipped, runs_beside_schedd
from condorlet.proto import claims_pb2 as pb
from condorlet.proto.common_pb2 import Ad, Cause
from condorlet.proto.text import to_field
from condorlet.runtime.daemon.context import Context
from condorlet.startd.files import TransferFailed
from condorlet.startd.launch.launcher import CannotRun, Launch, Launcher, Lost
from condorlet.startd.slots import limits
from condorlet.startd.slots.policy import Activation, Eviction
from condorlet.startd.slots.slot import Slot
from condorlet.startd.starter.messages import Measurement
from condorlet.startd.sync import ScheddSync

log = logging.getLogger(__name__)

# Seconds that a report waits for the next, so that a short job's reports all travel together.
_BEFORE_START = 0.05
_AFTER_START = 0.03
_USAGE_EVERY = 3.0
_USAGE_RETRY = 1.0
_NOTICEABLE_GROWTH = 1.1
_CPUS_USAGE_AFTER = 1.0
_FROM_THE_SHADOW = (Reason.Unspecified, Reason.IwdError, Reason.MissedDeferredExecutionTime)


class NodeContext(NamedTuple):
    """What every claim and attempt on a node works with."""

    context: Context
    launcher: Launcher
    sync: ScheddSync


class AttemptListener(Protocol):
    """The claim that an attempt runs on."""

    def job_changed(self, *, publish: bool = False) -> None:
        """The job has started, or its usage has changed. With `publish`, even a small change is to show."""

    def evict(self, source: str, eviction: Eviction) -> None: ...

    def may_restart(self) -> bool: ...

    def job_ended(self, ended: pb.Ended) -> None:
        """Complete this report and send it. It does not say how the job ended if it was told to leave."""


class Attempt:
    """Runs a job's launch, keeps its usage, and reports both to the schedd."""

    def __init__(
        self,
        node: NodeContext,
        start: pb.Start,
        job: ClassAd,
        slot: Slot,
        activation: Activation,
        claim: AttemptListener,
    ) -> None:
        self._context, launcher, self._sync = node
        self.number = start.attempt
        self.job_id = (start.job.cluster, start.job.proc)
        self.usage = pb.Usage()
        self.task: asyncio.Task[None]
        plan = launcher.plan(self.number, job)
        self.launch = Launch(
            plan, self.number, job, slot, activation, self._context.files, self._context.clock, self
        )
        self._job = job
        self._slot = slot
        self._claim = claim
        self._fixed_limits: limits.Limits | None = None
        """The job's limits, as they were when it was first measured."""
        self._indices = itertools.count(1)
        self._earlier = Measurement()
        """The CPU time and the length of runs that ended in a checkpoint."""
        self._seconds = 0.0
        self._mtimes = (0, 0)
        """Those of the job's standard output and error, on the machine's clock."""
        self._reported = pb.Usage()
        self._usage_timer: asyncio.TimerHandle | None = None

    def begin(self, start: pb.Start, *, with_slot_ad: bool) -> None:
        slot, job = self._slot, self._job
        failure: CannotRun | None = None
        filled_in: dict[str, Value | Expr] = {}
        try:
            # An ad that was edited while the job waited for its victims is no longer the order's.
            may_have_own = "$$(" in start.ad.json or start.new_claim.preempts
            if self._sync.may_have_references(self.job_id[0]) or (may_have_own and has_own_references(job)):
                filled_in = expand_for_match(job, slot.ad, self._context.clock.now())
        except ExpansionError as error:
            failure = CannotRun(str(error), Reason.Unspecified)
        report = pb.Report()
        accepted = report.accepted
        accepted.slot, accepted.unfit = slot.name, failure is not None
        for name, amount in slot.size.items():
            accepted.provisioned[name] = amount
        if with_slot_ad:
            accepted.slot_ad.json = slot.encoded()
        if recorded := {k: v for k, v in filled_in.items() if k.startswith("MATCH_")} | slot.assigned:
            accepted.recorded.CopyFrom(Ad(json=encode(ClassAd(recorded))))
        self.report(report, _BEFORE_START)
        job.update(filled_in | slot.assigned)
        self.task = asyncio.create_task(self._run(failure), name=f"attempt {self.number}")

    def report(self, report: pb.Report, within: float = 0) -> None:
        report.attempt, report.index = self.number, next(self._indices)
        self._sync.post(report, within, self._seconds)

    # What the claim asks of us

    def suspend(self, cause: Cause | None) -> None:
        self.launch.suspend()
        self.report(pb.Report(suspended=pb.Suspended(cause=cause)))

    def resume(self, cause: Cause | None) -> None:
        self.launch.resume()
        self.report(pb.Report(resumed=pb.Resumed(cause=cause)))

    async def read(self, source: str, name: str, offset: int, limit: int) -> tuple[bytes, int]:
        """Part of the job's "stdout", its "stderr", or the "file" of that name in its scratch folder."""
        if source == "file":
            if Path(name).is_absolute() or ".." in Path(name).parts or "\0" in name:
                raise CondorletError(f"Cannot read {name!r}: it is not within the job's scratch folder.")
            path = self.launch.scratch / name
        elif not self.launch.has_started:
            return b"", 0
        else:
            command = self.launch.command
            path = Path(command.stderr if source == "stderr" else command.stdout)
            if path == Path("/dev/null"):
                raise CondorletError(f"The job keeps no {source}: its submit file names no file for it.")
        return await self.launch.plan.runtime.read(self.launch, path, offset, limit)

    # What the launch tells us

    def transferring(self, *, output: bool, finished: bool, moved: tuple[int, int] = (0, 0)) -> None:
        transfer = pb.Transfer(output=output, finished=finished, files=moved[0], size=moved[1])
        while finished and self.launch.by_plugins:
            protocol, size = self.launch.by_plugins.pop()
            transfer.by_protocol[protocol].files += 1
            transfer.by_protocol[protocol].size += size
        self.report(pb.Report(transfer=transfer), _BEFORE_START)

    def started(self) -> None:
        if self.launch.resumed:
            self.launch.suspend()
        if not self.launch.has_started:
            self.launch.has_started = True
            self.report(
                pb.Report(started=pb.Started(scratch=to_field(str(self.launch.scratch)))), _AFTER_START
            )
            self._claim.job_changed()

    def used(self, measured: Measurement, *, publish: bool = False) -> None:
        usage, earlier = self.usage, self._earlier
        peak = max(measured.resident_kib, usage.resident_kib, usage.uncapped_resident_kib)
        if peak:
            # Under a cgroup HTCondor's ImageSize is the same peak.
            usage.resident_kib, usage.uncapped_resident_kib = _capped(peak, self._limits().memory_kib)
            usage.image_kib = usage.resident_kib
        usage.user_cpu = earlier.user_cpu + measured.user_cpu
        usage.system_cpu = earlier.system_cpu + measured.system_cpu
        usage.blocks_read = earlier.blocks_read + measured.blocks_read
        usage.blocks_written = earlier.blocks_written + measured.blocks_written
        self._seconds = earlier.seconds + measured.seconds
        if self._seconds >= _CPUS_USAGE_AFTER:
            usage.cpus = round((usage.user_cpu + usage.system_cpu) / self._seconds, 3)
        self._usage_changed(publish)
        if (
            publish
            and self._with_bytes_moved() != self._reported
            and not self._sync.has_undelivered(self.number)
        ):
            self._report_usage()

    def used_disk(self, kib: int) -> None:
        usage = self.usage
        if kib > max(usage.disk_kib, usage.uncapped_disk_kib):
            usage.disk_kib, usage.uncapped_disk_kib = _capped(kib, self._limits().disk_kib)
            self._usage_changed()

    def used_sandbox(self, files: int, stdout_mtime: int, stderr_mtime: int) -> None:
        usage, before, offset = self.usage, self._mtimes, round(self._context.clock.offset)
        if files > usage.scratch_files or (stdout_mtime, stderr_mtime) != before:
            usage.scratch_files, self._mtimes = max(files, usage.scratch_files), (stdout_mtime, stderr_mtime)
            if stdout_mtime and stdout_mtime != before[0]:
                usage.stdout_mtime = stdout_mtime + offset
            if stderr_mtime and stderr_mtime != before[1]:
                usage.stderr_mtime = stderr_mtime + offset
            self._usage_changed()

    def _limits(self) -> limits.Limits:
        if self._fixed_limits is None:
            now = self._context.clock.now()
            self._fixed_limits = limits.of(self._slot, self._job, now, self.launch.plan.limits_disk)
        return self._fixed_limits

    def checkpointed(self) -> None:
        self.report(pb.Report(checkpointed=pb.Checkpointed()))
        usage = self.usage
        self._earlier = Measurement(
            0, usage.user_cpu, usage.system_cpu, self._seconds, usage.blocks_read, usage.blocks_written
        )

    def chirped(self, chirp: pb.Chirp) -> None:
        self.report(pb.Report(chirp=chirp))

    def may_restart(self) -> bool:
        return self._claim.may_restart()

    def evict(self, eviction: Eviction) -> None:
        self._claim.evict("launch", eviction)

    def once_reported(self, callback: Callable[[], object]) -> None:
        self._sync.once_delivered(self.number, callback)

    def _usage_changed(self, publish: bool = False) -> None:
        usage, reported = self.usage, self._reported
        grew = usage.resident_kib > reported.resident_kib * _NOTICEABLE_GROWTH
        grew |= usage.disk_kib > reported.disk_kib * _NOTICEABLE_GROWTH
        if grew:
            self._report_usage()
        elif self._usage_timer is None:
            self._usage_timer = asyncio.get_running_loop().call_later(
                _USAGE_EVERY, self._report_usage_routinely
            )
        self._claim.job_changed(publish=publish)

    def _report_usage_routinely(self) -> None:
        self._usage_timer = None
        if self._sync.has_undelivered(self.number):
            # However long the schedd is away, it will want only the newest figures.
            self._usage_timer = asyncio.get_running_loop().call_later(
                _USAGE_RETRY, self._report_usage_routinely
            )
        elif self._with_bytes_moved() != self._reported:
            self._report_usage()

    def _report_usage(self) -> None:
        if self.usage.uncapped_resident_kib or self.usage.uncapped_disk_kib:
            return  # it goes with the end, so that no rule of the job's acts on it before the limit does
        self._reported.CopyFrom(self._with_bytes_moved())
        self.report(pb.Report(usage=self._reported), _AFTER_START)

    def _with_bytes_moved(self) -> pb.Usage:
        if (sandbox := self.launch.sandbox) is not None:
            self.usage.bytes_in, self.usage.bytes_out = sandbox.bytes_in, sandbox.bytes_out
        return self.usage

    # From start to end

    async def _run(self, failure: CannotRun | None) -> None:
        ended = pb.Ended()
        try:
            if failure:
                raise failure
            ended = pb.Ended(exited=pb.Exit(code=0) if is_skipped(self._job) else await self.launch.run())
        except TransferFailed as error:
            schedd = self._job.string("GlobalJobId").partition("#")[0]
            reason = error.naming(schedd.rpartition("@")[2] or schedd, self._slot.name)
            ended = pb.Ended(failed=self._interruption(reason, error.code, error.subcode))
        except CannotRun as error:
            ended = pb.Ended(failed=self._interruption(error.reason, error.code, error.subcode))
        except Lost as error:
            if not self.launch.is_leaving:
                ended = pb.Ended(evicted=self._interruption(str(error), error.code))
        except Exception as error:
            log.exception("attempt %d failed", self.number)
            ended = pb.Ended(
                failed=self._interruption(f"the startd failed: {error!r}", Reason.StartdException)
            )
        await self.launch.close()
        if self._usage_timer is not None:
            self._usage_timer.cancel()
        ended.usage.CopyFrom(self._with_bytes_moved())
        if self.launch.last_exit is not None and not ended.HasField("exited"):
            ended.process.CopyFrom(self.launch.last_exit)
        self._claim.job_ended(ended)

    def _interruption(self, reason: str, code: int, subcode: int = 0) -> pb.Interruption:
        # In HTCondor the other reasons come from the shadow, which does not name the slot.
        if not (code in _FROM_THE_SHADOW or reason.startswith("Transfer ") or runs_beside_schedd(self._job)):
            reason = f"Error from {self._slot.name}: {reason}"
        cause = Cause(daemon=self._context.name)
        return pb.Interruption(reason=printable(reason), code=code, subcode=subcode, cause=cause)


def _capped(kib: int, limit: float) -> tuple[int, int]:
    """What the job can have had under the limit; and what it took here if that is more, or else 0."""
    return (int(limit), kib) if kib > limit else (kib, 0)

"""What a startd's reports, or its silence, mean for a job."""

from condorlet.classad import UNDEFINED, ClassAd, decode
from condorlet.lang.codes import JobStatus, Reason, Universe
from condorlet.lang.config import Config
from condorlet.lang.submit.rules.skipping import is_up_to_date
from condorlet.model.job_terms import is_dag_manager, is_skipped, is_spooled, requests, runs_beside_schedd
from condorlet.model.owner_accounts import forfeits_account
from condorlet.model.start_times import moment
from condorlet.proto.claims_pb2 import Accepted, Ended, Exit, Interruption, Report, Transfer, Usage
from condorlet.proto.common_pb2 import Cause
from condorlet.proto.schedd_pb2 import JobEvent
from condorlet.proto.text import from_field
from condorlet.schedd.claims import requeueing, shadow
from condorlet.schedd.job import Attempt, Job, copy_amounts
from condorlet.schedd.queue import lifecycle
from condorlet.schedd.queue.job_queue import JobQueue
from condorlet.schedd.queue.policy import Action
from condorlet.schedd.userlog import log_text

_NOTABLE_GROWTH = 1.1
_LONGEST_HISTORY = 100
_OF_AN_EXIT = ("ExitCode", "ExitSignal", "ExitBySignal", "ExitReason")
_NOT_AT_ONCE = frozenset({"deferraltime", "dataflowjobskipped"})


class MachineAttrs:
    """job_machine_attrs: MachineAttr<Name>0 is from the latest slot, and the rest from those before."""

    def __init__(self, config: Config) -> None:
        self._names = _distinct(config.words("SYSTEM_JOB_MACHINE_ATTRS"))
        self._length = config.integer("SYSTEM_JOB_MACHINE_ATTRS_HISTORY_LENGTH", 1)

    def note(self, job: ClassAd, slot: ClassAd, now: float) -> None:
        for name in self._names_for(job):
            job[f"MachineAttr{name}0"] = slot.evaluate(name, job, now)

    def shift(self, job: ClassAd) -> None:
        """Shift the history as an attempt ends, so that the next match finds its slot under index 1."""
        length = min(max(self._length, job.integer("JobMachineAttrsHistoryLength")), _LONGEST_HISTORY)
        for name in self._names_for(job):
            for index in range(length - 1, 0, -1):
                if (value := job.get(f"MachineAttr{name}{index - 1}")) is not None:
                    job[f"MachineAttr{name}{index}"] = value

    def _names_for(self, job: ClassAd) -> list[str]:
        own = job.string("JobMachineAttrs")
        return _distinct([*self._names, *own.replace(",", " ").split()]) if own else self._names


def _distinct(names: list[str]) -> list[str]:
    return list({name.lower(): name for name in names}.values())


class Attempts:
    def __init__(self, queue: JobQueue, machine_attrs: MachineAttrs) -> None:
        self.machine_attrs = machine_attrs
        self._queue = queue

    def prepare(self, job: Job, now: float) -> None:
        """Before a job is sent to its slot: find out whether it is to be skipped there."""
        if "FirstJobMatchDate" not in job.cluster.ad:
            self._queue.note_first_match(job.cluster, now)
        if "SkipIfDataflow" in job.ad and job.ad.boolean("SkipIfDataflow") and not is_spooled(job.ad):
            job.ad["DataflowJobSkipped"] = is_up_to_date(job.ad)

    def reported(self, job: Job, attempt: Attempt, report: Report, slot: ClassAd) -> None:
        """Take in a report that is known to be new. After Refused or Ended the job has no attempt."""
        queue, now = self._queue, report.time
        queue.count_report(job, attempt, report.index)
        match report.WhichOneof("what"):
            case "refused":
                self._queue.end_attempt(job, attempt, now)
            case "accepted" if not report.accepted.unfit:
                self._placed(job, attempt, report.accepted, slot, now)
            case "started":
                self._started(job, attempt, now, report.started.scratch, slot)
            case "usage":
                self._measured(job, attempt, report.usage, now)
            case "suspended":
                queue.record(job, attempt.event(JobEvent.SUSPENDED, now, cause=report.suspended.cause))
            case "resumed":
                queue.record(job, attempt.event(JobEvent.RESUMED, now, cause=report.resumed.cause))
            case "transfer":
                self._transfer(job, attempt, report.transfer, now)
            case "checkpointed":
                queue.record(job, attempt.event(JobEvent.CHECKPOINTED, now))
            case "ended" if not attempt.number:
                self._unfit(job, attempt, report.ended.failed, now)
            case "ended":
                self._ended(job, attempt, report.ended, now)

    def disconnected(self, job: Job, attempt: Attempt, reason: str, now: float) -> None:
        if attempt.number and not attempt.disconnected:
            attempt.disconnected = True
            self._queue.record(job, attempt.event(JobEvent.DISCONNECTED, now, reason=reason))

    def reconnected(self, job: Job, attempt: Attempt, now: float) -> None:
        attempt.disconnected = False
        self._queue.record(job, attempt.event(JobEvent.RECONNECTED, now))

    def lost(self, job: Job, attempt: Attempt, reason: str, now: float) -> None:
        """The attempt is known to be dead, though its end was never reported."""
        if attempt.number:
            self.disconnected(job, attempt, f"The connection to {attempt.node} was lost", now)
            cause = Cause(daemon="schedd")
            lost = attempt.ending(JobEvent.LOST, now, reason=reason, code=Reason.ReconnectFailed, cause=cause)
            self._leave_slot(job, attempt, lost)
            requeueing.cool_down(self._queue, job, now)
        self._queue.end_attempt(job, attempt, now)

    def _placed(self, job: Job, attempt: Attempt, accepted: Accepted, slot: ClassAd, now: float) -> None:
        attempt.number = job.ad.integer("JobRunCount") % 2**30 + 1
        attempt.slot, attempt.provisioned = accepted.slot, dict(accepted.provisioned)
        attempt.requested = requests(job.ad, slot, attempt.provisioned, now)
        if accepted.recorded.json:
            job.ad.update(decode(accepted.recorded.json))
        if not runs_beside_schedd(job.ad):
            job.ad.update({"PublicClaimId": attempt.claim, "RemoteSlotID": slot.get("SlotID", UNDEFINED)})
            self.machine_attrs.note(job.ad, slot, now)
            shadow.note_start(job.ad, now)
            if forfeits_account(job.ad, slot):
                job.ad["RunAsOwner"] = False
        self._queue.record(job, attempt.sized(attempt.event(JobEvent.PLACED, now)))
        if job.ad.may_have(_NOT_AT_ONCE):
            self._note_no_start(job, attempt, now)

    def _note_no_start(self, job: Job, attempt: Attempt, now: float) -> None:
        if is_skipped(job.ad):
            reason = "its output is newer than its input"
            cause = Cause(daemon="schedd", rule="SkipIfDataflow", expression="true")
            self._queue.record(job, attempt.event(JobEvent.SKIPPED, now, reason=reason, cause=cause))
        elif (start := job.ad.integer("DeferralTime", now=now)) > now:
            reason = f"it waits in its slot until {moment(start)}"
            self._queue.record(job, attempt.event(JobEvent.DEFERRED, now, reason=reason))

    def _unfit(self, job: Job, attempt: Attempt, why: Interruption, now: float) -> None:
        """Hold a job that cannot be given its $$() values. In HTCondor it never reaches the slot."""
        is_wanted = attempt.stop is None
        self._queue.end_attempt(job, attempt, now)
        if is_wanted:
            held = JobEvent(time=now, reason=why.reason, code=why.code, cause=why.cause)
            self._hold_or_remove(job, attempt, held, JobEvent.HELD, job.status)

    def _started(
        self, job: Job, attempt: Attempt, now: float, scratch: str = "", slot: ClassAd | None = None
    ) -> None:
        attempt.executing = True
        event = attempt.event(JobEvent.EXECUTING, now)
        copy_amounts(attempt.provisioned, event.provisioned)
        if not runs_beside_schedd(job.ad):
            shadow.note_execution(job.ad, now)
            if slot and self._queue.log.has_log(job.ad):
                event.properties.extend(log_text.slot_properties(job.ad, slot, scratch))
        self._queue.record(job, event)

    def _measured(self, job: Job, attempt: Attempt, usage: Usage, now: float, is_last: bool = False) -> None:
        grew = usage.resident_kib > attempt.usage.resident_kib * _NOTABLE_GROWTH
        if has_shadow := not runs_beside_schedd(job.ad):
            shadow.note_usage(job.ad, attempt.usage, usage)
        if has_shadow or job.ad.integer("JobUniverse") == Universe.LOCAL:
            lifecycle.note_usage(job.ad, attempt.usage, usage)
        attempt.usage.CopyFrom(usage)
        if usage.uncapped_resident_kib or (grew and not is_last):
            self._queue.record(job, attempt.event(JobEvent.MEASURED, now, usage=usage))
        elif grew:  # The story has these figures with the end.
            self._queue.log.write(job, JobEvent(kind=JobEvent.MEASURED, time=now))

    def _transfer(self, job: Job, attempt: Attempt, transfer: Transfer, now: float) -> None:
        shadow.note_transfer(job.ad, transfer, now)
        stage, way = "Finished" if transfer.finished else "Started", "output" if transfer.output else "input"
        self._queue.record(
            job, attempt.event(JobEvent.TRANSFER, now, reason=f"{stage} transferring {way} files")
        )

    def _ended(self, job: Job, attempt: Attempt, ended: Ended, now: float) -> None:
        if attempt.executing and ended.HasField("usage"):
            self._measured(job, attempt, ended.usage, now, is_last=True)
        elif "TransferringInput" in job.ad:
            shadow.note_usage(job.ad, attempt.usage, ended.usage)
            attempt.usage.CopyFrom(ended.usage)
        if not attempt.executing and ended.failed.code == Reason.FailedToCreateProcess and not attempt.stop:
            self._started(job, attempt, now)  # HTCondor counts a failed exec as a start
        if not runs_beside_schedd(job.ad):
            shadow.note_end(job.ad, ended, attempt.executing, now)
        how, cooling = ended.WhichOneof("how"), None
        if job.ad.integer("JobUniverse") == Universe.SCHEDULER:
            cooling = requeueing.cool_down_if_failed(self._queue, job, attempt, ended, now)
        if attempt.stop is not None and (attempt.deferred or how == "evicted"):
            self._stopped(job, attempt, attempt.stop, now)
        elif how == "exited":
            self._exited(job, attempt, ended.exited, now)
        elif ended.failed.code == Reason.MissedDeferredExecutionTime:
            self._missed_its_time(job, attempt, ended.failed, now)
        else:
            self._interrupted(job, attempt, ended, now)
        if cooling and job.status == JobStatus.IDLE:
            self._queue.record(job, cooling)

    def _stopped(self, job: Job, attempt: Attempt, why: JobEvent, now: float) -> None:
        event = attempt.ending(JobEvent.EVICTED, now)
        event.MergeFrom(why)
        event.time = now
        # When a rule holds or removes a running job, HTCondor logs no eviction.
        self._leave_slot(job, attempt, event, logged=not (attempt.deferred and why.cause.expression))
        is_vacated = not attempt.deferred
        requeueing.transform_held(self._queue, job, attempt, now)
        self._queue.end_attempt(job, attempt, now)
        if is_vacated:
            requeueing.cool_down(self._queue, job, now)

    def _exited(self, job: Job, attempt: Attempt, exit: Exit, now: float) -> None:
        is_local = job.ad.integer("JobUniverse") == Universe.LOCAL and runs_beside_schedd(job.ad)
        earlier_exit = {name: job.ad.get(name) for name in _OF_AN_EXIT} if is_local else {}
        lifecycle.note_exit(job.ad, exit)
        # HTCondor looks at the periodic rules when it hears how the process ended, before it counts that.
        if (verdict := self._queue.policy.before_completion(job.ad, now, attempt.requested)) is None:
            # A DAG's manager tells its exits from its crashes by this count.
            if attempt.executing and (not runs_beside_schedd(job.ad) or is_dag_manager(job.ad)):
                lifecycle.count(job.ad, "NumJobCompletions")
            verdict = self._queue.policy.after_exit(job.ad, now, attempt.requested)
        action, reason, code, subcode, cause = verdict
        self._queue.end_attempt(job, attempt, now)
        if action is Action.COMPLETE:
            self._keep_epoch(job, attempt, now)
            self._queue.record(job, attempt.ending(JobEvent.TERMINATED, now, exit, cause=cause))
            return
        why = {"reason": reason, "code": code, "subcode": subcode, "cause": cause}
        evicted = attempt.ending(JobEvent.EVICTED, now, exit, **why)
        running = job.status
        # HTCondor's shadow writes a second epoch as on_exit_hold holds the job.
        is_held_on_a_node = cause and cause.rule == "OnExitHold" and "RemoteHost" in job.ad
        held = shadow.epoch_ad(job.ad, attempt.requested, now) if is_held_on_a_node else None
        # HTCondor's starter tells the queue how a local job exited only if the job is then complete.
        for name, value in earlier_exit.items():
            if value is None:
                job.ad.discard(name)
            else:
                job.ad[name] = value
        self._leave_slot(job, attempt, evicted, logged=action is Action.REQUEUE or is_local)
        if held:
            held.update(
                {"HoldReason": from_field(reason), "HoldReasonCode": code, "HoldReasonSubCode": subcode}
            )
            self._queue.add_epoch(job, held)
        if action is Action.REQUEUE:
            requeueing.cool_down(self._queue, job, now)
        elif action is Action.HOLD and "TransformOnEvict" in job.ad:
            # While the job has its attempt, a hold is not logged, so the transforms can have their say.
            self._queue.begin_attempt(job, attempt)
            self._hold_or_remove(job, attempt, evicted, JobEvent.HELD, running)
            requeueing.transform_held(self._queue, job, attempt, now)
            self._queue.end_attempt(job, attempt, now)
        else:
            kind = JobEvent.HELD if action is Action.HOLD else JobEvent.REMOVED
            self._hold_or_remove(job, attempt, evicted, kind, running)

    def _interrupted(self, job: Job, attempt: Attempt, ended: Ended, now: float) -> None:
        failed = ended.HasField("failed")
        why = ended.failed if failed else ended.evicted
        evicted = attempt.ending(JobEvent.EVICTED, now, reason=why.reason, code=why.code, subcode=why.subcode)
        evicted.cause.CopyFrom(why.cause)
        evicted.cause.daemon = why.cause.daemon or attempt.node
        self._queue.end_attempt(job, attempt, now)
        running = job.status
        is_logged = not failed or why.code not in (Reason.Unspecified, Reason.IwdError)
        self._leave_slot(job, attempt, evicted, logged=is_logged)
        if requeueing.is_held(self._queue, job, attempt, evicted, failed=failed):
            self._hold_or_remove(job, attempt, evicted, JobEvent.HELD, running)

    def _missed_its_time(self, job: Job, attempt: Attempt, why: Interruption, now: float) -> None:
        """HTCondor counts a start on a node, and logs no eviction there."""
        is_local, running = runs_beside_schedd(job.ad), job.status
        if not is_local:
            self._started(job, attempt, now)
        self._queue.end_attempt(job, attempt, now)
        self._leave_slot(
            job, attempt, attempt.ending(JobEvent.EVICTED, now, cause=Cause(daemon="schedd")), is_local
        )
        held = JobEvent(time=now, reason=why.reason, code=why.code, cause=why.cause)
        self._hold_or_remove(job, attempt, held, JobEvent.HELD, running)

    def _hold_or_remove(
        self, job: Job, attempt: Attempt, evicted: JobEvent, kind: JobEvent.Kind, before: int
    ) -> None:
        """Hold or remove the job, for the reason that it has just left its slot."""
        event = attempt.event(kind, evicted.time, reason=evicted.reason, cause=evicted.cause)
        event.code, event.subcode = evicted.code, evicted.subcode
        self._queue.record(job, event, last_status=before)

    def _leave_slot(self, job: Job, attempt: Attempt, event: JobEvent, logged: bool = True) -> None:
        is_vacate = lifecycle.is_vacate(event)
        self._keep_epoch(job, attempt, event.time, event if is_vacate else None)
        self._queue.record(job, event, logged=logged)
        if is_vacate and (not attempt.executing or runs_beside_schedd(job.ad)):
            lifecycle.count_reason(job.ad, "NumVacates", job.ad.integer("VacateReasonCode"), "PreExecution")
        if job.status != JobStatus.REMOVED:
            self.machine_attrs.shift(job.ad)

    def _keep_epoch(self, job: Job, attempt: Attempt, now: float, vacated: JobEvent | None = None) -> None:
        if "RemoteHost" in job.ad:
            self._queue.add_epoch(job, shadow.epoch_ad(job.ad, attempt.requested, now, vacated))

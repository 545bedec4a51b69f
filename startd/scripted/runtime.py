"""The runtime that plays one attempt of a job's script, on pool time, with no process and no files."""

import math
import os
import signal
from collections.abc import Callable
from pathlib import Path

from condorlet.classad import ClassAd, encode
from condorlet.errors import CondorletError
from condorlet.lang.codes import Overuse, Reason
from condorlet.model import outcomes, script_turns
from condorlet.model.job_terms import input_counts, runs_beside_schedd
from condorlet.proto.claims_pb2 import Chirp, Exit
from condorlet.proto.common_pb2 import Ad, Cause
from condorlet.runtime.daemon.context import Context
from condorlet.startd.launch.launcher import CannotRun, Launch, Transfers
from condorlet.startd.launch.sessions import Entered, Wish
from condorlet.startd.scripted.asking import ask
from condorlet.startd.scripted.cpu_updates import CpuUpdates
from condorlet.startd.scripted.program import Program, Signalled, Trapped
from condorlet.startd.slots import limits, policy

_LINGER = 2.0
"""Seconds that a job runs on once it has outgrown its slot: long enough for any policy to see it."""
_SHORTEST_REPEAT = 1.0
"""Seconds between checkpoints, for a script that would take them without end."""
_INSTANT_REPEATS = 100
"""How often a script's last outcome may repeat in no time at all."""
_AT_ONCE = 5.0
_AD_FILES = 2

_ON_INPUT = {Reason.TransferInputError, Reason.MaxTransferInputSizeExceeded}
_ON_OUTPUT = {Reason.TransferOutputError, Reason.MaxTransferOutputSizeExceeded}
_BEFORE_EXECUTION = _ON_INPUT | {
    Reason.Unspecified,
    Reason.FailedToCreateProcess,
    Reason.UnableToOpenOutput,
    Reason.UnableToOpenInput,
    Reason.UnableToOpenOutputStream,
    Reason.UnableToOpenInputStream,
    Reason.IwdError,
    Reason.MissedDeferredExecutionTime,
    Reason.UnableToInitUserLog,
    Reason.ScratchDirError,
}


class _Sandbox:
    """A scripted job's file transfers. They move nothing, and fail where the script says so."""

    stdin: Path | None = None
    bytes_in = bytes_out = 0

    def __init__(self, scratch: Path, job: ClassAd, first: outcomes.Outcome) -> None:
        self.executable = scratch / os.path.basename(job.string("Cmd"))
        paths = (job.string("Out", os.devnull), job.string("Err", os.devnull))
        self.stdout, self.stderr = (None if path == os.devnull else scratch / path for path in paths)
        self.inputs = input_counts(job).integer("CEDAR")
        self.moved = (0, 0)
        self.before_sending: Callable[[], object] = lambda: None
        self.on_eviction: Callable[[], object] | None = None
        self.output_failure: CannotRun | None = None
        self._outputs = (
            bool(self.stdout)
            + bool(self.stderr)
            + len(job.string("TransferOutput").replace(",", " ").split())
        )
        self._first = first

    async def fetch_input(self) -> None:
        self.moved = (self.inputs, 0)
        if isinstance(self._first, outcomes.Held) and self._first.code in _ON_INPUT:
            raise _failure(self._first)

    async def stream_output(self) -> None:
        pass

    async def store_checkpoint(self) -> None:
        self._send(max(self._outputs, 1))

    async def store_output(self, exit: Exit | None, /) -> None:
        if self.output_failure and exit is not None:
            self._send(max(self._outputs, 1))
            raise self.output_failure
        if exit is None and self.on_eviction:
            self.on_eviction()
        self._send(self._outputs)

    def _send(self, files: int) -> None:
        self.moved = (files, 0)
        if files:
            self.before_sending()


class ScriptedRuntime:
    """Each run takes its turn in the script, whose last outcome repeats. `crash` ends the startd."""

    def __init__(self, context: Context, job: ClassAd, crash: Callable[[], object]) -> None:
        self.context = context
        self._crash = crash
        # The ad is read now, before the claim notes this placement in it.
        self._last_end = job.number("JobCurrentStartDate") + job.number("LastRemoteWallClockTime")
        self._starts = script_turns.starts(job)
        self._attempt = job.integer("JobRunCount") + 1
        self._turn = 0
        self._written: float | None = None
        """The seconds of `Work` that the program's checkpoint file holds, once it has looked."""
        self._script: list[outcomes.Outcome] = []
        self._program: Program | None = None
        self._sandbox: _Sandbox | None = None
        self._updates: CpuUpdates | None = None
        """Set while the job's CPU time grows."""
        self._has_run = False

    def load_script(self, launch: Launch) -> None:
        try:
            self._script = outcomes.script_of(launch.job)
            if self._starts:
                self._turn = script_turns.next_turn(launch.job, self._script, self._starts)
            if isinstance(asks := self._outcome(), outcomes.Asks):
                self._script = [ask(asks, launch, self.context.name, self._attempt)]
        except outcomes.BadOutcome as error:
            raise CannotRun(str(error), Reason.FailedToCreateProcess) from None

    def make_sandbox(self, launch: Launch) -> Transfers:
        self._sandbox = _Sandbox(launch.scratch, launch.job, self._outcome())
        return self._sandbox

    async def run(self, launch: Launch) -> Exit:
        outcome = self._outcome()
        if isinstance(outcome, outcomes.Held) and outcome.code in _BEFORE_EXECUTION:
            raise _failure(outcome)
        repeats = self._has_run and self._turn >= len(self._script)
        whole, turn = outcome, self._turn
        self._has_run, self._turn, self._starts = True, turn + 1, self._starts + 1
        self._program = program = Program(self.context.clock)
        try:
            launch.listener.started()
            if sandbox := self._sandbox:
                opened = int(self.context.clock.now() - self.context.clock.offset)
                mtimes = [opened if path else 0 for path in (sandbox.stdout, sandbox.stderr)]
                launch.listener.used_sandbox(sandbox.inputs + _AD_FILES, *mtimes)
            seconds = 0.0
            while isinstance(outcome, outcomes.Runs | outcomes.Work):
                if early := await self._play(outcome, program, launch):
                    self._turn = turn
                    return await self._end(early, program, launch)
                seconds, outcome = seconds + outcome.duration, outcome.then
            program.trap = None
            if self._turn < len(self._script) and script_turns.must_finish(whole, launch.job):
                _note(launch, {script_turns.TURN: self._turn, script_turns.STARTS: self._starts})
            await program.run_for(
                _SHORTEST_REPEAT - seconds if repeats else 0 if seconds else self._retry_delay()
            )
            return await self._end(outcome, program, launch)
        except Signalled:
            return Exit(signal=program.fatal_signal)
        finally:
            if self._updates:
                self._updates.stop()
            self._program = self._updates = None
            if program.usage().user_cpu:
                launch.listener.used(program.usage())

    async def _play(
        self, stage: outcomes.Runs | outcomes.Work, program: Program, launch: Launch
    ) -> outcomes.Outcome | None:
        """Play a stage. If the program ends before that is over, returns how."""
        program.cpus, program.trap = stage.cpus, stage.trap
        self._updates = self._updates or CpuUpdates(self.context.clock, launch, program.usage)
        self._updates.start()
        if stage.memory_kib:
            launch.listener.used(program.usage()._replace(resident_kib=stage.memory_kib))
        if stage.disk_kib:
            launch.listener.used_disk(stage.disk_kib)
        if isinstance(stage, outcomes.Work):
            if early := await self._work(stage, program, launch):
                return early
        else:
            try:
                await program.run_for(stage.duration)
            except Trapped as caught:
                await program.run_for(caught.trap.duration)
                return caught.trap.then
        if isinstance(stage.then, outcomes.Stage):
            self._updates.publish()
        return None

    async def _work(self, work: outcomes.Work, program: Program, launch: Launch) -> outcomes.Outcome | None:
        done = launch.job.number(script_turns.SAVED) if self._written is None else self._written
        exit, interval = script_turns.checkpoint_exit(launch.job), work.interval
        try:
            while True:
                began, left = program.seconds, work.duration - done
                await program.run_for(min(left, interval))
                if left <= interval:
                    return None
                done += interval
                self._write(done, launch, is_sent=exit is not None)
                if exit:
                    return exit
        except Trapped as caught:
            done += program.seconds - began
            await program.run_for(caught.trap.duration)
            # As in HTCondor, even the checkpoint exit code sends nothing once the job is told to leave.
            self._write(done, launch, is_sent=False)
            return caught.trap.then

    def _write(self, done: float, launch: Launch, *, is_sent: bool) -> None:
        """The program writes its checkpoint file. The job's next attempt has that only if it is kept."""
        self._written, job = done, launch.job

        def keep() -> None:
            _note(launch, {script_turns.SAVED: round(done, 3)})

        if is_sent or runs_beside_schedd(job) or job.string("ShouldTransferFiles").upper() == "NO":
            keep()
        elif self._sandbox and _spools_on_eviction(job):
            self._sandbox.on_eviction = keep

    async def _end(self, outcome: outcomes.Outcome, program: Program, launch: Launch) -> Exit:
        machine, listener = launch.slot.ad, launch.listener
        match outcome:
            case outcomes.Exit(code):
                return Exit(code=code)
            case outcomes.Signal(number):
                return Exit(signal=number)
            case outcomes.Held(code) if code in _ON_OUTPUT and self._sandbox:
                self._sandbox.output_failure = _failure(outcome)
                return Exit(code=launch.job.integer("JobSuccessExitCode"))
            case outcomes.Held(Reason.JobOutOfResources, Overuse.MEMORY, reason):
                listener.used(program.usage()._replace(resident_kib=machine.integer("Memory") * 1024))
                raise CannotRun(reason or limits.memory_reason(machine), outcome.code, outcome.subcode)
            case outcomes.Held():
                raise _failure(outcome)
            case outcomes.Evicted():
                reason = "The node evicted the job, as scripted"
                cause = Cause(daemon=self.context.name, rule="Evicted()")
                listener.evict(
                    policy.make_eviction(policy.Speed.KILL, Reason.StartdPreemptExpression, reason, cause)
                )
                await program.run_for(math.inf)
            case outcomes.NodeLost():
                listener.once_reported(lambda: program.fatal_signal or self._crash())
                await program.run_for(math.inf)
            case outcomes.Overuses(resource):
                more = outcomes.Uses(**{resource: machine.integer(resource) + 1})
                return await self._end(more, program, launch)
            case outcomes.Uses(memory_kib=memory, disk_kib=disk):
                listener.used(program.usage()._replace(resident_kib=memory))
                listener.used_disk(disk)
                too_much = memory > machine.integer("Memory") * 1024 or disk > machine.integer("Disk")
                await program.run_for(_LINGER if too_much else 0)
        return Exit(code=0)

    def _retry_delay(self) -> float:
        """Seconds to add to a job that is retried at once for ever: one more each time."""
        is_at_once = self.context.clock.now() - self._last_end < _AT_ONCE
        return max(self._turn - len(self._script) - _INSTANT_REPEATS, 0) if is_at_once else 0

    def _outcome(self) -> outcomes.Outcome:
        return self._script[min(self._turn, len(self._script) - 1)]

    def signal(self, number: int, *, to_all: bool = False) -> None:
        if self._program:
            self._program.signal(number)

    def kill(self) -> None:
        self.signal(signal.SIGKILL)

    async def enter(self, launch: Launch, wish: Wish) -> Entered:
        raise CondorletError("The job plays a scripted outcome, and has no process to enter.")

    def policy_reviewed(self) -> None:
        if self._updates:
            self._updates.policy_reviewed()

    def publish_usage(self, *, for_people: bool) -> None:
        if self._updates and (for_people or self._updates.are_for_policy):
            self._updates.publish()

    async def read(self, launch: Launch, path: Path, offset: int, limit: int) -> tuple[bytes, int]:
        raise CondorletError("The job is scripted, so it writes no files.")


def _note(launch: Launch, values: dict[str, float]) -> None:
    launch.listener.chirped(Chirp(values=Ad(json=encode(ClassAd(values))), delayed=True))


def _spools_on_eviction(job: ClassAd) -> bool:
    when = job.string("WhenToTransferOutput").upper()
    return when == "ON_EXIT_OR_EVICT" and job.boolean("SpoolOnEvict", True)


def _failure(held: outcomes.Held) -> CannotRun:
    reason = "the job was held, as scripted"
    if held.code in _ON_INPUT | _ON_OUTPUT:
        reason = f"Transfer {'input' if held.code in _ON_INPUT else 'output'} files failure, as scripted"
    return CannotRun(held.reason or reason, held.code, held.subcode)

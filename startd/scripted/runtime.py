"""The runtime that plays one attempt of a job's script, on pool time, with no process and no files."""

import asyncio
import math
import os
import signal
from collections.abc import Callable
from pathlib import Path

from condorlet.classad import ClassAd
from condorlet.errors import CondorletError
from condorlet.lang.codes import Overuse, Reason
from condorlet.model import outcomes
from condorlet.model.job_terms import input_counts
from condorlet.proto.claims_pb2 import Exit
from condorlet.proto.common_pb2 import Cause
from condorlet.runtime.clock import Clock, Timer
from condorlet.runtime.daemon.context import Context
from condorlet.startd.launch.launcher import CannotRun, Launch, Transfers
from condorlet.startd.scripted.cpu_updates import CpuUpdates
from condorlet.startd.slots import limits, policy
from condorlet.startd.starter.messages import Measurement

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
_HARMLESS = {signal.SIGCHLD, signal.SIGURG, signal.SIGWINCH}
_STOPPING = {signal.SIGSTOP, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU}


class _Signalled(Exception):
    """The simulated process has died of a signal that it was sent."""


class _Program:
    """An simulated process that handles no signal. Its time passes only while it is not stopped."""

    def __init__(self, clock: Clock) -> None:
        self.cpus = 1.0
        """How many cores it keeps busy. Change it only between calls of `run_for`."""
        self.fatal_signal = 0
        self._clock = clock
        self._started_at = clock.now()
        self._cpu_time = 0.0
        self._stretch: tuple[float, float] | None = None
        """While the process runs: since when, and for how long at most."""
        self._stopped = False
        self._woken = asyncio.Event()

    def signal(self, number: int) -> None:
        if number in _STOPPING or number == signal.SIGCONT:
            self._stopped = number != signal.SIGCONT
        elif number == signal.SIGKILL:
            self.fatal_signal, self._stopped = self.fatal_signal or number, False
        elif number not in _HARMLESS:
            self.fatal_signal = self.fatal_signal or number
        self._woken.set()

    def usage(self) -> Measurement:
        cpu_time = self._cpu_time + self.cpus * self._in_stretch()
        return Measurement(user_cpu=round(cpu_time, 3), seconds=self._clock.now() - self._started_at)

    def _in_stretch(self) -> float:
        return min(self._clock.now() - self._stretch[0], self._stretch[1]) if self._stretch else 0.0

    async def run_for(self, seconds: float) -> None:
        while self._stopped or not self.fatal_signal:
            timer: Timer | None = None
            if not self._stopped:
                if seconds <= 0:
                    return
                self._stretch = (self._clock.now(), seconds)
                timer = self._clock.call_at(sum(self._stretch), self._woken.set)
            self._woken.clear()
            try:
                await self._woken.wait()
            finally:
                if timer is not None:
                    ran = seconds if timer.callback is None else self._in_stretch()
                    self._cpu_time += self.cpus * ran
                    seconds, self._stretch = seconds - ran, None
                    timer.cancel()
        raise _Signalled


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
        self._send(self._outputs)

    def _send(self, files: int) -> None:
        self.moved = (files, 0)
        if files:
            self.before_sending()


class ScriptedRuntime:
    """Each run takes the script's next outcome, and the last one repeats. `crash` ends the startd."""

    def __init__(self, context: Context, job: ClassAd, crash: Callable[[], object]) -> None:
        self.context = context
        self._crash = crash
        # The ad is read now, before the claim notes this placement in it.
        self._last_end = job.number("JobCurrentStartDate") + job.number("LastRemoteWallClockTime")
        # Each restart from a checkpoint takes an outcome too, unless it was in another attempt.
        tally = job.get("NumVacatesByReason")
        moves = tally.integer(Reason.SuccessfulCheckpoint.name) if isinstance(tally, ClassAd) else 0
        self._turn = max(job.integer("JobRunCount") + job.integer("CheckpointNumber", -1) + 1 - moves, 0)
        self._script: list[outcomes.Outcome] = []
        self._program: _Program | None = None
        self._sandbox: _Sandbox | None = None
        self._updates: CpuUpdates | None = None
        """Set while the job's CPU time grows."""
        self._has_run = False

    def load_script(self, job: ClassAd) -> None:
        try:
            self._script = outcomes.script_of(job)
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
        self._has_run, self._turn = True, self._turn + 1
        self._program = program = _Program(self.context.clock)
        try:
            launch.listener.started()
            if sandbox := self._sandbox:
                opened = int(self.context.clock.now() - self.context.clock.offset)
                mtimes = [opened if path else 0 for path in (sandbox.stdout, sandbox.stderr)]
                launch.listener.used_sandbox(sandbox.inputs + _AD_FILES, *mtimes)
            seconds = 0.0
            while isinstance(outcome, outcomes.Runs):
                await self._play(outcome, program, launch)
                seconds, outcome = seconds + outcome.duration, outcome.then
            await program.run_for(
                _SHORTEST_REPEAT - seconds if repeats else 0 if seconds else self._retry_delay()
            )
            return await self._end(outcome, program, launch)
        except _Signalled:
            return Exit(signal=program.fatal_signal)
        finally:
            if self._updates:
                self._updates.stop()
            self._program = self._updates = None
            if program.usage().user_cpu:
                launch.listener.used(program.usage())

    async def _play(self, runs: outcomes.Runs, program: _Program, launch: Launch) -> None:
        program.cpus = runs.cpus
        self._updates = self._updates or CpuUpdates(self.context.clock, launch, program.usage)
        self._updates.start()
        if runs.memory_kib:
            launch.listener.used(program.usage()._replace(resident_kib=runs.memory_kib))
        await program.run_for(runs.duration)
        if isinstance(runs.then, outcomes.Runs):
            self._updates.publish()

    async def _end(self, outcome: outcomes.Outcome, program: _Program, launch: Launch) -> Exit:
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

    def policy_reviewed(self) -> None:
        if self._updates:
            self._updates.schedule()

    def publish_usage(self) -> None:
        if self._updates:
            self._updates.publish()

    async def read(self, launch: Launch, path: Path, offset: int, limit: int) -> tuple[bytes, int]:
        raise CondorletError("The job is scripted, so it writes no files.")


def _failure(held: outcomes.Held) -> CannotRun:
    reason = "the job was held, as scripted"
    if held.code in _ON_INPUT | _ON_OUTPUT:
        reason = f"Transfer {'input' if held.code in _ON_INPUT else 'output'} files failure, as scripted"
    return CannotRun(held.reason or reason, held.code, held.subcode)

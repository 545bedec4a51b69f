"""The launcher that plays scripted outcomes. It stands in for a job's processes and files only."""

from __future__ import annotations

import asyncio
import functools
import math
import os
import signal
from collections.abc import Callable
from pathlib import Path

from condorlet.classad import ClassAd
from condorlet.errors import CondorletError
from condorlet.lang.codes import Overuse, Reason
from condorlet.model import outcomes
from condorlet.proto import services
from condorlet.proto.claims_pb2 import Exit
from condorlet.runtime.clock import Clock, Timer
from condorlet.runtime.daemon.context import Context
from condorlet.startd.launch import limits
from condorlet.startd.launch.launcher import (
    CannotRun,
    Command,
    Host,
    Launcher,
    Transfers,
    Use,
    Watcher,
    Workspace,
)
from condorlet.startd.machine import host

CPUS, MEMORY_MIB, DISK_KIB = 8, 32 << 10, 1 << 30
"""The size of a node that has no machine under it, where its config gives none."""

_LINGER = 2.0
"""Seconds that a job runs on once it has outgrown its slot: long enough for any policy to see it."""
_SHORTEST_REPEAT = 1.0
"""Seconds between checkpoints, for a script that would take them without end."""
_INSTANT_REPEATS = 100
"""How often a script's last outcome may repeat in no time at all."""
_AT_ONCE = 5.0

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
    Reason.UnableToInitUserLog,
    Reason.ScratchDirError,
}
_HARMLESS = {signal.SIGCHLD, signal.SIGURG, signal.SIGWINCH}
_STOPPING = {signal.SIGSTOP, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU}


class ScriptedLauncher:
    """Jobs with no script go to the `real` launcher. `die` ends this startd at once, as a crash would."""

    def __init__(self, context: Context, real: Launcher | None, die: Callable[[], object]) -> None:
        self.playing: dict[int, Play] = {}
        """By attempt, from when it is given a slot until it has left."""
        self.context = context
        self._real = real
        self.die = die

    def host(self) -> Host:
        return self._real.host() if self._real else _imagined_host()

    async def start(self) -> None:
        if self._real:
            await self._real.start()

    async def stop(self) -> None:
        for play in self.playing.values():
            play.kill()
        if self._real:
            await self._real.stop()

    def trouble(self) -> str:
        return self._real.trouble() if self._real else ""

    def expect_news_by(self, deadline: float) -> None:
        if self._real:
            self._real.expect_news_by(deadline)

    def workspace(self, attempt: int, job: ClassAd) -> Workspace:
        if self._real and not outcomes.is_scripted(job):
            return self._real.workspace(attempt, job)
        self.playing[attempt] = Play(self, attempt, job)
        return self.playing[attempt]


@functools.cache
def _imagined_host() -> Host:
    """Of this machine's kind, which is what submit asks for."""
    return Host(CPUS, MEMORY_MIB, DISK_KIB, MEMORY_MIB << 10, attributes=host.detect(Path("/")).attributes)


class _Signalled(Exception):
    """The imagined process has died of a signal that it was sent."""


class _Program:
    """An imagined process that handles no signal. Its time passes only while it is not stopped."""

    def __init__(self, clock: Clock) -> None:
        self.cpus = 1.0
        """How many it keeps busy. Change it only between runs."""
        self.fatal_signal = 0
        self._clock = clock
        self._born = clock.now()
        self._cpu_time = 0.0
        self._stretch: tuple[float, float] | None = None
        """While it runs: since when, and for how long at most."""
        self._stopped = False
        self._stirred = asyncio.Event()

    def signal(self, number: int) -> None:
        if number in _STOPPING or number == signal.SIGCONT:
            self._stopped = number != signal.SIGCONT
        elif number == signal.SIGKILL:
            self.fatal_signal, self._stopped = self.fatal_signal or number, False
        elif number not in _HARMLESS:
            self.fatal_signal = self.fatal_signal or number
        self._stirred.set()

    def use(self) -> Use:
        cpu_time = self._cpu_time + self.cpus * self._in_stretch()
        return Use(user_cpu=round(cpu_time, 3), seconds=self._clock.now() - self._born)

    def _in_stretch(self) -> float:
        return min(self._clock.now() - self._stretch[0], self._stretch[1]) if self._stretch else 0.0

    async def run_for(self, seconds: float) -> None:
        while self._stopped or not self.fatal_signal:
            timer: Timer | None = None
            if not self._stopped:
                if seconds <= 0:
                    return
                self._stretch = (self._clock.now(), seconds)
                timer = self._clock.call_at(sum(self._stretch), self._stirred.set)
            self._stirred.clear()
            try:
                await self._stirred.wait()
            finally:
                if timer is not None:
                    ran = seconds if timer.callback is None else self._in_stretch()
                    self._cpu_time += self.cpus * ran
                    seconds, self._stretch = seconds - ran, None
                    timer.cancel()
        raise _Signalled


class Play:
    """One attempt of a scripted job: its workspace, and its file transfers, which move nothing."""

    stdin: Path | None = None
    stdout: Path | None = None
    stderr: Path | None = None
    bytes_in = bytes_out = 0

    def __init__(self, launcher: ScriptedLauncher, attempt: int, job: ClassAd) -> None:
        self.scratch = launcher.context.folder / "execute" / f"dir_{attempt}"
        self.executable = self.scratch / os.path.basename(job.string("Cmd"))
        self._launcher = launcher
        self._attempt = attempt
        self._job = job
        # The ad is read now, before the claim notes this placement in it.
        self._last_end = job.number("JobCurrentStartDate") + job.number("LastRemoteWallClockTime")
        # Each restart from a checkpoint takes an outcome too.
        self._turn = max(job.integer("JobRunCount") + job.integer("JobCheckpointNumber", -1) + 1, 0)
        self._script: list[outcomes.Outcome] = []
        self._program: _Program | None = None
        self._has_run = self._transfers = False
        self._output_failure: CannotRun | None = None

    def prepare(self) -> None:
        try:
            self._script = outcomes.script_of(self._job)
        except outcomes.BadOutcome as error:
            raise CannotRun(str(error), Reason.FailedToCreateProcess) from None

    async def run(self, command: Command, job: ClassAd, machine: ClassAd, watcher: Watcher) -> Exit:
        outcome = self._outcome()
        if isinstance(outcome, outcomes.Held) and outcome.code in _BEFORE_EXECUTION:
            raise _failure(outcome)
        repeats = self._has_run and self._turn >= len(self._script)
        self._has_run, self._turn = True, self._turn + 1
        self._program = program = _Program(self._launcher.context.clock)
        try:
            watcher.started()
            seconds = 0.0
            while isinstance(outcome, outcomes.Runs):
                await _run(outcome, program, watcher)
                seconds, outcome = seconds + outcome.duration, outcome.then
            await program.run_for(_SHORTEST_REPEAT - seconds if repeats else 0 if seconds else self._brake())
            return await self._end(outcome, program, machine, watcher)
        except _Signalled:
            return Exit(signal=program.fatal_signal)
        finally:
            self._program = None
            watcher.follow(None)
            if program.use().user_cpu:
                watcher.used(program.use())

    async def _end(
        self, outcome: outcomes.Outcome, program: _Program, machine: ClassAd, watcher: Watcher
    ) -> Exit:
        match outcome:
            case outcomes.Exit(code):
                return Exit(code=code)
            case outcomes.Signal(number):
                return Exit(signal=number)
            case outcomes.Held(code) if code in _ON_OUTPUT and self._transfers:
                self._output_failure = _failure(outcome)
            case outcomes.Held(Reason.JobOutOfResources, Overuse.MEMORY, reason):
                watcher.used(program.use()._replace(resident_kib=machine.integer("Memory") * 1024))
                raise CannotRun(reason or limits.memory_reason(machine), outcome.code, outcome.subcode)
            case outcomes.Held():
                raise _failure(outcome)
            case outcomes.Evicted():
                watcher.evict()
                await program.run_for(math.inf)
            case outcomes.NodeLost():
                watcher.once_reported(lambda: program.fatal_signal or self._launcher.die())
                await program.run_for(math.inf)
            case outcomes.Overuses(resource):
                more = outcomes.Uses(**{resource: machine.integer(resource) + 1})
                return await self._end(more, program, machine, watcher)
            case outcomes.Uses(memory_kib=memory, disk_kib=disk):
                watcher.used(program.use()._replace(resident_kib=memory))
                watcher.used_disk(disk)
                too_much = memory > machine.integer("Memory") * 1024 or disk > machine.integer("Disk")
                await program.run_for(_LINGER if too_much else 0)
        return Exit(code=0)

    def _brake(self) -> float:
        """A job that is retried at once, for ever, takes a second longer each time, so that time can pass."""
        is_at_once = self._launcher.context.clock.now() - self._last_end < _AT_ONCE
        return max(self._turn - len(self._script) - _INSTANT_REPEATS, 0) if is_at_once else 0

    def _outcome(self) -> outcomes.Outcome:
        return self._script[min(self._turn, len(self._script) - 1)]

    def signal(self, number: int) -> None:
        if self._program:
            self._program.signal(number)

    def kill(self) -> None:
        self.signal(signal.SIGKILL)

    def suspend(self) -> None:
        self.signal(signal.SIGSTOP)

    def resume(self) -> None:
        self.signal(signal.SIGCONT)

    async def read(self, path: Path, offset: int, limit: int) -> tuple[bytes, int]:
        raise CondorletError("The job is scripted, so it writes no files.")

    async def close(self) -> None:
        del self._launcher.playing[self._attempt]

    def transfers(self, files: services.Files, job: ClassAd) -> Transfers:
        self._transfers = True
        return self

    async def fetch_input(self) -> None:
        if isinstance(outcome := self._outcome(), outcomes.Held) and outcome.code in _ON_INPUT:
            raise _failure(outcome)

    async def stream_output(self) -> None:
        pass

    async def store_checkpoint(self) -> None:
        pass

    async def store_output(self, exit: Exit | None, /) -> None:
        if self._output_failure and exit is not None:
            raise self._output_failure


async def _run(runs: outcomes.Runs, program: _Program, watcher: Watcher) -> None:
    program.cpus = runs.cpus
    watcher.follow(program.use)
    if runs.memory_kib:
        watcher.used(program.use()._replace(resident_kib=runs.memory_kib))
    await program.run_for(runs.duration)
    if isinstance(runs.then, outcomes.Runs):
        watcher.measure()


def _failure(held: outcomes.Held) -> CannotRun:
    reason = "the job was held, as scripted"
    if held.code in _ON_INPUT | _ON_OUTPUT:
        reason = f"Transfer {'input' if held.code in _ON_INPUT else 'output'} files failure, as scripted"
    return CannotRun(held.reason or reason, held.code, held.subcode)

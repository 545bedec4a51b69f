"""The launcher that runs real processes, through a starter, in real scratch folders."""

from __future__ import annotations

import asyncio
import hashlib
import itertools
import logging
import math
import os
import signal
from pathlib import Path
from typing import NamedTuple

from condorlet.classad import ClassAd
from condorlet.errors import CondorletError
from condorlet.lang.codes import Reason
from condorlet.proto import services
from condorlet.proto.claims_pb2 import Exit
from condorlet.runtime.clock import liveness_time
from condorlet.runtime.daemon.background import BackgroundTask
from condorlet.startd.files import OUR_OWN, Rights, Sandbox
from condorlet.startd.launch import scratch
from condorlet.startd.launch.environment import JOB_AD, MACHINE_AD
from condorlet.startd.launch.launcher import (
    CannotRun,
    Command,
    Host,
    Lost,
    Transfers,
    Use,
    Watcher,
    Workspace,
)
from condorlet.startd.machine import host
from condorlet.startd.starter import channel, family
from condorlet.startd.starter.starter_process import StarterProcess
from condorlet.trees import remove_tree

log = logging.getLogger(__name__)

_SWEEP_PATIENCE = 10.0
_DEADLINE_STEP = 1.0
_SHORT_LIFE = 60.0
_EARLY_DEATHS = 3
"""After so many starters in a row have had a short life, the node takes no jobs for a while."""
_FIRST_PAUSE, _LONGEST_PAUSE = 2.0, 60.0
_SPARES_LAST = 1.0
_DISK_EVERY = 2.0
_DISK_SHARE = 0.02
"""Of the time. Large scratch folders are measured less often to stay within it."""


class _Run(NamedTuple):
    """A command that the starter has been handed."""

    command: Command
    folder: Path
    rights: Rights
    watcher: Watcher
    ended: asyncio.Future[Exit]


class ProcessLauncher:
    """Scratch folders go in `folder`/execute. Only one launcher at a time may use a folder."""

    def __init__(self, folder: Path) -> None:
        self._execute = Path(os.path.realpath(folder)) / "execute"
        self.ads = scratch.AdWriter()
        self.spares = scratch.Spares()
        self._tidier = BackgroundTask("removing spare scratch folders", self._drop_spares)
        self._numbers = (n for _ in itertools.count() for n in family.JOB_NUMBERS)
        self._runs: dict[int, _Run] = {}
        self._unsent: list[channel.Message] = []
        self._token = 0
        self._starter: StarterProcess | None = None
        self._starter_born = 0.0
        self._early_deaths = 0
        self._trouble = ""
        self._doomed: list[int] = []
        self._restarter = BackgroundTask("restarting the starter", self._restart)
        self._disk = BackgroundTask("measuring scratch folders", self._measure_disk)
        self._disk_pause = _DISK_EVERY
        self._deadline = math.inf

    @property
    def starter_pid(self) -> int | None:
        return self._starter.pid if self._starter else None

    def trouble(self) -> str:
        return self._trouble

    def host(self) -> Host:
        return host.detect(self._execute)

    def workspace(self, attempt: int, job: ClassAd) -> Workspace:
        return ProcessWorkspace(self, attempt, self._execute / f"dir_{attempt}")

    async def start(self) -> None:
        self._execute.mkdir(parents=True, exist_ok=True)
        # A copy of the folder, or another one mounted at the same path, belongs to another node.
        identity = os.fsencode(f"{self._execute}\0{self._execute.parent.stat().st_ino}")
        self._token = int.from_bytes(hashlib.sha256(identity).digest()[:8])
        await asyncio.to_thread(self._end_processes)
        for leftover in self._execute.iterdir():
            await _remove(leftover)
        await self._start_starter()

    async def stop(self) -> None:
        await self._restarter.stop()
        await self._disk.stop()
        await self._tidier.stop()
        await self._drop_spares()
        if self._starter is not None:
            self._starter.disconnect()
            await asyncio.to_thread(self._end_processes)
            self._starter = None
        self._lose(list(self._runs), Lost("the startd stopped"))

    def expect_news_by(self, deadline: float) -> None:
        # A busy startd moves the deadline hundreds of times a second.
        if not self._deadline <= deadline <= self._deadline + _DEADLINE_STEP:
            self._deadline = deadline
            self.send(channel.DEADLINE, deadline + _DEADLINE_STEP)

    async def dispose(self, folder: Path) -> None:
        if self.spares.keep(folder):
            self._tidier.wake_within(_SPARES_LAST)
        else:
            await _remove(folder)

    async def _drop_spares(self) -> None:
        for folder in self.spares.drain():
            await _remove(folder)

    def spawn(self, run: _Run) -> int:
        number = next(n for n in self._numbers if n not in self._runs)
        self._runs[number] = run
        self.send(channel.SPAWN, number, *run.command)
        self._disk.wake_within(self._disk_pause)
        return number

    def send(self, *message: object) -> None:
        if self._starter is not None and self._starter.is_connected:
            self._starter.send(message)
        else:
            self._unsent.append(message)

    def _end_processes(self) -> None:
        if self._starter is not None:
            self._starter.end()
        if left := family.sweep(family.Marks(self._token), _SWEEP_PATIENCE):
            log.warning("processes %s of earlier jobs were killed, but are still there", left)

    async def _start_starter(self) -> None:
        try:
            self._starter = StarterProcess(self._token, self._heard, self._starter_lost)
            await self._starter.connect()
        except (OSError, CondorletError) as error:
            how = f"cannot be started: {error}" if isinstance(error, OSError) else str(error)
            if self._trouble != f"the starter {how}":
                log.error("the starter %s", _with_traceback(how, self._starter))
            self._starter, self._trouble = None, f"the starter {how}"
            raise CondorletError(f"No job can start on this node, because {self._trouble}") from None
        if self._trouble:
            log.info("jobs can start again")
        self._starter_born, self._trouble = liveness_time(), ""
        unsent, self._unsent = self._unsent, []
        for message in (*unsent, (channel.DEADLINE, self._deadline + _DEADLINE_STEP)):
            self.send(*message)

    def _starter_lost(self) -> None:
        self._doomed += self._runs
        self._restarter.wake()

    async def _restart(self) -> None:
        if (starter := self._starter) is not None and not starter.is_connected:
            await asyncio.to_thread(self._end_processes)
            self._starter = None
            await asyncio.sleep(self._note_loss(starter))
        try:
            if self._starter is None:
                await self._start_starter()
        except CondorletError:
            # They were handed over while we waited, and should try another node.
            self._give_back_waiting()
            self._restarter.wake_within(_FIRST_PAUSE)

    def _note_loss(self, starter: StarterProcess) -> float:
        """Give up a lost starter's jobs. Returns the seconds to wait before starting another."""
        how = starter.ending()
        log.warning("the starter %s", _with_traceback(f"{how}; its jobs are ended", starter))
        self._lose(self._doomed, Lost(f"the starter {how}", is_crash=not starter.gave_up))
        self._doomed = []
        is_early = not starter.gave_up and liveness_time() - self._starter_born < _SHORT_LIFE
        self._early_deaths = self._early_deaths + 1 if is_early else 0
        if (beyond := self._early_deaths - _EARLY_DEATHS) < 0:
            return 0.0
        pause = min(_FIRST_PAUSE * 2.0 ** min(beyond, 10), _LONGEST_PAUSE)
        self._trouble = f"{self._early_deaths} starters in a row have died, and the last {how}"
        log.error("no job is taken for %g s, because %s", pause, self._trouble)
        self._give_back_waiting()
        return pause

    def _give_back_waiting(self) -> None:
        self._unsent, self._doomed = [], []
        self._lose(list(self._runs), Lost(self._trouble))

    def _lose(self, numbers: list[int], why: Lost) -> None:
        for number in numbers:
            if not (ended := self._runs.pop(number).ended).done():
                ended.set_exception(why)

    def _heard(self, message: channel.Message) -> None:
        kind, number, *details = message
        run = self._runs.pop(number) if kind in (channel.FAILED, channel.EXITED) else self._runs[number]
        if run.ended.done():
            return
        if kind == channel.STARTED:
            run.watcher.started()
        elif kind == channel.USED:
            run.watcher.used(Use(*details))
        elif kind == channel.FAILED:
            run.ended.set_exception(_failure(run.command, *details))
        else:
            run.watcher.used(Use(*details[1:]))
            run.ended.set_result(_exit(details[0]))

    async def _measure_disk(self) -> None:
        runs, began = list(self._runs.values()), liveness_time()
        sizes = await asyncio.to_thread(
            lambda: [run.rights.call(scratch.disk_used, run.folder) for run in runs]
        )
        self._disk_pause = min(max((liveness_time() - began) / _DISK_SHARE, _DISK_EVERY), 60)
        for run, kib in zip(runs, sizes, strict=True):
            if not run.ended.done():
                run.watcher.used_disk(kib)
        if self._runs:
            self._disk.wake_within(self._disk_pause)


class ProcessWorkspace:
    """See `launcher.Workspace`."""

    def __init__(self, launcher: ProcessLauncher, attempt: int, folder: Path) -> None:
        self.scratch = folder
        self._launcher = launcher
        self._attempt = attempt
        self._rights = OUR_OWN
        self._number = 0

    def transfers(self, files: services.Files, job: ClassAd) -> Transfers:
        # A spare folder has the last job's ads, which `read` must not give out while this job's input comes.
        try:
            self._rights.call(scratch.discard_ads, self.scratch)
        except OSError as error:
            raise self._unusable(error) from None
        return Sandbox(files, self._attempt, job, self.scratch, self._rights)

    def prepare(self) -> None:
        try:
            self._launcher.spares.make(self.scratch)
        except OSError as error:
            raise self._unusable(error) from None

    async def run(self, command: Command, job: ClassAd, machine: ClassAd, watcher: Watcher) -> Exit:
        try:
            self._launcher.ads.write(f"{self.scratch}/{JOB_AD}", job, self._rights)
            self._launcher.ads.write(f"{self.scratch}/{MACHINE_AD}", machine, self._rights)
        except OSError as error:
            raise self._unusable(error) from None
        run = _Run(command, self.scratch, self._rights, watcher, asyncio.get_running_loop().create_future())
        self._number = self._launcher.spawn(run)
        try:
            ending = await run.ended
        except asyncio.CancelledError:
            self.kill()
            raise
        finally:
            self._number = 0
        if not scratch.holds_only_ads(self.scratch):
            watcher.used_disk(await asyncio.to_thread(self._rights.call, scratch.disk_used, self.scratch))
        return ending

    def signal(self, number: int) -> None:
        self._order(channel.SIGNAL, int(number))

    def kill(self) -> None:
        self._order(channel.KILL)

    def suspend(self) -> None:
        self._order(channel.SIGNAL_ALL, signal.SIGSTOP.value)

    def resume(self) -> None:
        self._order(channel.SIGNAL_ALL, signal.SIGCONT.value)

    async def read(self, path: Path, offset: int, limit: int) -> tuple[bytes, int]:
        rights = self._rights
        return await asyncio.to_thread(rights.call, scratch.read_part, path, offset, limit, rights)

    async def close(self) -> None:
        await self._launcher.dispose(self.scratch)

    def _order(self, kind: int, *details: int) -> None:
        if self._number:
            self._launcher.send(kind, self._number, *details)

    def _unusable(self, error: OSError) -> CannotRun:
        reason = f"Failed to set up scratch directory {self.scratch}: {error.strerror} (errno {error.errno})"
        return CannotRun(reason, Reason.ScratchDirError, error.errno or 0)


def _with_traceback(text: str, starter: StarterProcess | None) -> str:
    return f"{text}\n{starter.stderr}" if starter and starter.stderr else text


async def _remove(folder: Path) -> None:
    if not await asyncio.to_thread(remove_tree, folder):
        log.warning("could not remove all of %s", folder)


def _exit(status: int) -> Exit:
    if os.WIFSIGNALED(status):
        return Exit(signal=os.WTERMSIG(status), core_dumped=os.WCOREDUMP(status))
    return Exit(code=os.WEXITSTATUS(status))


def _failure(command: Command, step: str, errno: int) -> CannotRun:
    """HTCondor's hold reasons, which people's scripts match."""
    cause = os.strerror(errno)
    if step == "cwd":
        reason = f"Cannot access initial working directory {command.cwd}: {cause}"
        return CannotRun(reason, Reason.IwdError, errno)
    if step == "exec":
        reason = f"Failed to execute '{command.argv[0]}': (errno={errno}: '{cause}')"
        return CannotRun(reason, Reason.FailedToCreateProcess, errno)
    path, stream, code = {
        "stdin": (command.stdin, "input", Reason.UnableToOpenInput),
        "stdout": (command.stdout, "output", Reason.UnableToOpenOutput),
        "stderr": (command.stderr, "error", Reason.UnableToOpenOutput),
    }[step]
    return CannotRun(f"Failed to open '{path}' as standard {stream}: {cause} (errno {errno})", code, errno)

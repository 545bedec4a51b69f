"""The launcher that runs real processes, through a starter, in real scratch folders."""

from __future__ import annotations

import asyncio
import hashlib
import itertools
import logging
import math
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import condorlet
from condorlet.classad import ClassAd
from condorlet.clock import liveness_time
from condorlet.codes import Reason
from condorlet.daemon.worker import Worker
from condorlet.errors import CondorletError
from condorlet.proto import services
from condorlet.proto.claims_pb2 import Exit
from condorlet.startd import channel, family, host, scratch
from condorlet.startd.environment import JOB_AD, MACHINE_AD
from condorlet.startd.files import OUR_OWN, Rights, Sandbox
from condorlet.startd.launcher import CannotRun, Command, Host, Lost, Transfers, Use, Watcher, Workspace
from condorlet.trees import remove_tree

log = logging.getLogger(__name__)

_STARTER = (
    "import sys; sys.path.append(sys.argv[1]); "
    "from condorlet.startd import starter; starter.main(int(sys.argv[2]))"
)
_SWEEP_PATIENCE = 10.0
_DEADLINE_STEP = 1.0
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
        self._tidier = Worker("removing spare scratch folders", self._drop_spares)
        self._numbers = (n for _ in itertools.count() for n in family.JOB_NUMBERS)
        self._runs: dict[int, _Run] = {}
        self._unsent: list[channel.Message] = []
        self._token = 0
        self._process: subprocess.Popen[bytes] | None = None
        self._transport: asyncio.Transport | None = None
        self._doomed: list[int] = []
        self._restarter = Worker("restarting the starter", self._restart)
        self._disk = Worker("measuring scratch folders", self._measure_disk)
        self._disk_pause = _DISK_EVERY
        self._deadline = math.inf

    @property
    def starter_pid(self) -> int | None:
        return self._process.pid if self._process else None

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
        if self._transport is not None:
            self._transport.abort()
            self._transport = None
        if self._process is not None:
            await asyncio.to_thread(self._end_processes)
        self._lose(list(self._runs), "the startd stopped")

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
        if self._transport is None:
            self._unsent.append(message)
        else:
            self._transport.write(channel.pack(message))

    def _end_processes(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.wait()
            self._process = None
        if left := family.sweep(family.Marks(self._token), _SWEEP_PATIENCE):
            log.warning("processes %s of earlier jobs were killed, but are still there", left)

    async def _start_starter(self) -> None:
        loop = asyncio.get_running_loop()
        ours, theirs = socket.socketpair()
        root = str(Path(condorlet.__file__).parent.parent)
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-S", "-X", "utf8", "-c", _STARTER, root, str(self._token)],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                cwd="/",
                env={name: value for name, value in os.environ.items() if name == "LD_LIBRARY_PATH"},
                start_new_session=True,
            )
        connection = _Connection(self._heard, self._starter_lost)
        transport, _ = await loop.create_unix_connection(lambda: connection, sock=ours)
        try:
            await connection.ready
            if transport.is_closing():
                raise CondorletError("The starter ended as soon as it had started.")
        except BaseException:
            transport.abort()
            raise
        self._transport = transport
        unsent, self._unsent = self._unsent, []
        for message in (*unsent, (channel.DEADLINE, self._deadline + _DEADLINE_STEP)):
            self.send(*message)

    def _starter_lost(self) -> None:
        if self._transport is not None:
            log.warning("the starter is gone; ending its jobs and starting another")
            self._transport = None
            self._doomed += self._runs
            self._restarter.wake()

    async def _restart(self) -> None:
        await asyncio.to_thread(self._end_processes)
        self._lose(self._doomed, "the starter ended, and its jobs with it")
        self._doomed = []
        await self._start_starter()

    def _lose(self, numbers: list[int], reason: str) -> None:
        for number in numbers:
            if not (ended := self._runs.pop(number).ended).done():
                ended.set_exception(Lost(reason))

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


class _Connection(asyncio.Protocol):
    """Our end of one starter's socket."""

    def __init__(self, heard: Callable[[channel.Message], None], lost: Callable[[], None]) -> None:
        self.ready: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._heard = heard
        self._lost = lost
        self._unpacker = channel.Unpacker()

    def data_received(self, data: bytes) -> None:
        for message in self._unpacker.feed(data):
            if message[0] != channel.READY:
                self._heard(message)
            elif not self.ready.done():
                self.ready.set_result(None)

    def connection_lost(self, exc: Exception | None) -> None:
        if self.ready.done():
            self._lost()
        else:
            self.ready.set_exception(CondorletError("The starter could not start; see `condorlet logs`."))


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

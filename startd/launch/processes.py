"""Launches jobs as real processes on this host, through a starter, in real scratch folders."""

import asyncio
import contextlib
import hashlib
import os
import weakref
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from condorlet.classad import ClassAd
from condorlet.errors import CondorletError
from condorlet.model.transfer.urls import UrlTransfer
from condorlet.proto.claims_pb2 import Exit
from condorlet.startd.files import Sandbox
from condorlet.startd.launch import extras, failures, plugins, scratch, steps, wrapper
from condorlet.startd.launch.affinity import Cores
from condorlet.startd.launch.chirp import ChirpPorts
from condorlet.startd.launch.launcher import Launch, LaunchPlan, Step
from condorlet.startd.launch.sessions import Entered, NotYet, Wish
from condorlet.startd.launch.starter_client import StarterClient
from condorlet.startd.machine import detect
from condorlet.startd.starter import messages

_SESSION_FOLDER = ".condor_ssh_to_job_1"
"""The placeholder that an interactive job runs goes on while its scratch folder has this."""


class ProcessLauncher:
    """The launcher of real processes. Only one at a time may use a `folder`.

    By default, jobs run as the startd does, in scratch folders under `folder`/execute. `wrappers` are steps
    that change each job's command. `confining` are steps that come before anything runs for the job.
    """

    def __init__(
        self,
        folder: Path,
        scratch_folders: scratch.ScratchFolders | None = None,
        wrappers: Sequence[Step] = (),
        detect_machine: Callable[[Path], detect.Machine] = detect.this_machine,
        confining: Sequence[Step] = (),
    ) -> None:
        self.starter = StarterClient()
        self._execute = Path(os.path.realpath(folder)) / "execute"
        self._scratch_folders = scratch_folders or scratch.ReusedFolders(self._execute)
        self._detect_machine = detect_machine
        self._disk = scratch.DiskMeter()
        self._chirp = ChirpPorts()
        self._steps: list[Step] = [
            self._scratch_folders.provide,
            *confining,
            *steps.standard(
                self._make_sandbox, [*wrappers, wrapper.wrap, self._chirp.provide, Cores().assign]
            ),
            scratch.AdWriter().write_ads,
            extras.provide,
            self._disk.measure,
        ]

    def _make_sandbox(self, launch: Launch) -> Sandbox:
        sandbox = scratch.make_sandbox(launch)
        sandbox.move_urls = partial(self._move_urls, weakref.ref(launch))  # The launch refers to the sandbox.
        return sandbox

    async def _move_urls(
        self, weakly: weakref.ref[Launch], transfers: Sequence[UrlTransfer], upload: bool
    ) -> None:
        launch = weakly()
        assert launch is not None
        with self._disk.watching(launch):
            await plugins.move(self.starter, launch, transfers, upload)

    def machine(self) -> detect.Machine:
        return self._detect_machine(self._execute)

    async def start(self) -> None:
        self._execute.mkdir(parents=True, exist_ok=True)
        # A copy of the folder, or another one mounted at the same path, belongs to another node.
        identity = os.fsencode(f"{self._execute}\0{self._execute.parent.stat().st_ino}")
        self.starter.token = int.from_bytes(hashlib.sha256(identity).digest()[:8])
        await asyncio.to_thread(self.starter.kill_all)
        for leftover in self._execute.iterdir():
            await scratch.remove(leftover)
        try:
            # Before the starter, which must inherit the groups that root's node is left with.
            await self._scratch_folders.start()
            await scratch.remove(self._scratch_folders.chirp_folder)
            self._chirp.start(self._scratch_folders.chirp_folder)
            await self.starter.start()
        except BaseException:
            await self.stop()
            raise

    async def stop(self) -> None:
        await self._disk.stop()
        await self.starter.stop()
        self._chirp.stop()
        await self._scratch_folders.stop()

    def trouble(self) -> str:
        return self.starter.trouble

    def set_deadline(self, deadline: float) -> None:
        self.starter.set_deadline(deadline)

    def plan(self, attempt: int, job: ClassAd) -> LaunchPlan:
        return LaunchPlan(
            self._scratch_folders.path / f"dir_{attempt}", self._steps, HostRuntime(self.starter)
        )


class HostRuntime:
    """Runs one attempt's command directly on this host, as a child of the starter."""

    in_container = False
    """Whether the command makes a container, whose namespaces a session is to join."""
    _sessions = 0
    _is_logged_out = False

    def __init__(self, starter: StarterClient) -> None:
        self._starter = starter
        self._number = 0
        """The command's number with the starter; 0 while none runs."""

    async def run(self, launch: Launch) -> Exit:
        self._command = launch.confine(launch.command)
        self._number, ended = self._starter.spawn(self._command, launch.listener)
        try:
            ending = await ended
            return Exit(code=0) if self._is_logged_out else ending
        except failures.NotStarted as failure:
            raise failures.hold_for(launch, failure) from None
        except asyncio.CancelledError:
            self.kill()
            raise
        finally:
            self._number = 0
            if self._sessions:
                _mark_in_use(launch, False)

    async def enter(self, launch: Launch, wish: Wish) -> Entered:
        if not (self._number and launch.has_started) or self._is_logged_out:
            if launch.last_exit and not launch.job.boolean("WantFTOnCheckpoint"):
                raise CondorletError("The job has finished.")
            raise NotYet("The job has its slot, but has not started yet.")
        job, command = self._number, await self._session_command(launch, wish)
        # A session must not hold up the restart after a checkpoint.
        keeps_job = not launch.job.boolean("WantFTOnCheckpoint")
        entered = await self._starter.enter(
            lambda number: messages.Enter(number, job, command, wish.window, self.in_container, keeps_job)
        )
        if not launch.job.boolean("InteractiveJob"):
            return entered
        self._sessions += 1
        if self._number:
            _mark_in_use(launch, True)
        return entered._replace(close=partial(self._log_out, launch, entered))

    async def _session_command(self, launch: Launch, wish: Wish) -> messages.Command:
        argv = wish.argv(launch.slot.name, "none" * launch.job.boolean("InteractiveJob"))
        if self.in_container:
            return self._command._replace(argv=argv, environment={})
        site_wrapper = launch.slot.settings.wrapper
        return self._command._replace(argv=[site_wrapper] * (self._command.argv[0] == site_wrapper) + argv)

    def _log_out(self, launch: Launch, entered: Entered) -> None:
        """An interactive job ends with its last session."""
        self._sessions -= 1
        if self._number and not self._sessions:
            _mark_in_use(launch, False)
            self._is_logged_out = True
            self.kill()
        entered.close()

    def signal(self, number: int, *, to_all: bool = False) -> None:
        if self._number:
            self._starter.send(messages.Signal(self._number, int(number), to_all))

    def kill(self) -> None:
        if self._number:
            self._starter.send(messages.Kill(self._number))

    def policy_reviewed(self) -> None:
        """Nothing changes: the starter measures everything, whether or not the policy reads it."""

    async def read(self, launch: Launch, path: Path, offset: int, limit: int) -> tuple[bytes, int]:
        if not launch.has_scratch:
            return b"", max(offset, 0)
        rights = launch.rights
        return await asyncio.to_thread(rights.call, scratch.read_part, path, offset, limit, rights)


def _mark_in_use(launch: Launch, in_use: bool) -> None:
    with contextlib.suppress(OSError):
        launch.rights.call(os.mkdir if in_use else os.rmdir, launch.scratch / _SESSION_FOLDER)

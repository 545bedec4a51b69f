"""The seam between the startd and whatever runs its jobs.

A node has one *launcher*, which gives each attempt a plan: a *runtime*, which makes the job's process, and
an ordered list of *steps*. Each step does its part, awaits the rest of the list, and then finishes its part.
So the first step is the outermost, and the runtime is at the centre.
"""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from functools import cache, partial
from pathlib import Path
from signal import SIGCONT, SIGSTOP
from typing import Any, NamedTuple, Protocol

from condorlet.classad import ClassAd
from condorlet.errors import CondorletError
from condorlet.lang.codes import Reason
from condorlet.proto import services
from condorlet.proto.claims_pb2 import Chirp, Exit
from condorlet.runtime.clock import Clock
from condorlet.startd.files import STARTD_RIGHTS
from condorlet.startd.launch.sessions import Entered, Wish
from condorlet.startd.machine.detect import Machine
from condorlet.startd.slots.policy import Activation, Eviction
from condorlet.startd.slots.slot import Slot
from condorlet.startd.starter.messages import Command, Measurement

Rest = Callable[[], Awaitable[Exit | None]]
"""Runs the later steps and the runtime. It gives None if the job was told to leave before it had finished."""
Step = Callable[["Launch", Rest], Awaitable[Exit | None]]


class CannotRun(CondorletError):
    """The job should be held, with this reason and these codes."""

    def __init__(self, reason: str, code: int, subcode: int = 0) -> None:
        super().__init__(reason)
        self.reason = reason
        self.code = code
        self.subcode = subcode


class Lost(CondorletError):
    """The node has ended the job's processes, or could not start them. The job should run again.

    `code` is the VacateReasonCode. StarterError is kept for a starter that crashed under the job.
    """

    def __init__(self, reason: str, code: Reason) -> None:
        super().__init__(reason)
        self.code = code


class Launcher(Protocol):
    """What a node runs its jobs with."""

    def machine(self) -> Machine:
        """Describe the machine. This changes nothing, and may be called before `start`."""

    async def start(self) -> None:
        """End every process that earlier incarnations left, and get ready."""

    async def stop(self) -> None:
        """End every process."""

    def trouble(self) -> str:
        """Why no job can be started now; empty if one can."""

    def set_deadline(self, deadline: float) -> None:
        """End all jobs at this liveness time, even if the startd hangs, unless it has set another by then."""

    def plan(self, attempt: int, job: ClassAd) -> LaunchPlan:
        """Choose how to launch an attempt. Nothing is done until its steps run."""


class Runtime(Protocol):
    """Makes and controls the process of one attempt. Signals do nothing while there is no process."""

    async def run(self, launch: Launch) -> Exit:
        """Run `launch.command` until no process is left, and tell the listener the final usage.

        Raises CannotRun or Lost. It is ended by `kill`, not by cancelling, and runs again after a checkpoint.
        """

    def signal(self, number: int, *, to_all: bool = False) -> None:
        """Signal the job's first process, or all of them."""

    def kill(self) -> None: ...

    def policy_reviewed(self) -> None:
        """The job's ad or the config may have changed, and with them which figures the policy reads."""

    async def read(self, launch: Launch, path: Path, offset: int, limit: int) -> tuple[bytes, int]:
        """Bytes of one of the job's files, and the offset after them. A negative offset reads the end."""

    async def enter(self, launch: Launch, wish: Wish) -> Entered:
        """Start a session among the job's processes. Raises NotYet, or why there can be none."""


class Confiner(Protocol):
    """Gives a command the account and the confinement of an attempt's job."""

    def __call__(self, command: Command, /, *, network: bool = False) -> Command:
        """With `network`, the command keeps the network even if the job has none."""


def unconfined(command: Command, /, *, network: bool = False) -> Command:
    return command


class LaunchPlan(NamedTuple):
    """How one attempt is launched: in which folder, through which steps, and by which runtime."""

    scratch: Path
    steps: Sequence[Step]
    runtime: Runtime
    limits_disk: bool = False
    """Whether the job is held for overfilling its disk, where the config does not say."""


class LaunchListener(Protocol):
    """Hears from the steps and the runtime what happens to a job."""

    def transferring(self, *, output: bool, finished: bool, moved: tuple[int, int] = (0, 0)) -> None:
        """A transfer has begun, or is over and has `moved` so many files and bytes."""

    def started(self) -> None: ...

    def used(self, measured: Measurement, *, publish: bool = False) -> None:
        """Take up new figures. With `publish`, the slot's ad and the schedd get them at once."""

    def used_disk(self, kib: int) -> None: ...

    def used_sandbox(self, files: int, stdout_mtime: int, stderr_mtime: int) -> None:
        """Take up the state of a job's transferred files. A time is 0 if there is no such file."""

    def checkpointed(self) -> None: ...

    def chirped(self, chirp: Chirp) -> None: ...

    def may_restart(self) -> bool:
        """Whether the claim would take another job, and so may go on with one that has checkpointed."""

    def evict(self, eviction: Eviction) -> None:
        """Have the node end the job and its claim."""

    def once_reported(self, callback: Callable[[], object]) -> None:
        """Call back when the schedd has committed all that it has been told of the job."""


class Transfers(Protocol):
    """Moves one attempt's files, as `files.Sandbox` does."""

    executable: Path
    stdin: Path | None
    stdout: Path | None
    stderr: Path | None
    bytes_in: int
    moved: tuple[int, int]
    """The files and the bytes of the latest transfer."""
    before_sending: Callable[[], object]
    """What it calls when it has found something to send back."""

    @property
    def bytes_out(self) -> int: ...

    async def fetch_input(self) -> None: ...

    async def stream_output(self) -> None: ...

    async def store_checkpoint(self) -> None: ...

    async def store_output(self, exit: Exit | None, /) -> None: ...


class Launch:
    """Carries out one attempt's plan, and holds what its steps hand on to one another."""

    def __init__(
        self,
        plan: LaunchPlan,
        attempt: int,
        job: ClassAd,
        slot: Slot,
        activation: Activation,
        files: services.Files,
        clock: Clock,
        listener: LaunchListener,
    ) -> None:
        self.plan = plan
        self.attempt = attempt
        self.job = job
        """The job's ad without later edits, which only the policy sees, in `activation`."""
        self.slot = slot
        self.activation = activation
        self.files = files
        self.clock = clock
        self.listener = listener
        self.scratch = plan.scratch
        self.has_scratch = False
        """Whether the scratch folder exists, and `rights` are the job's."""
        self.rights = STARTD_RIGHTS
        self.home = ""
        """The home folder of a job that runs as its submitter."""
        self.confine: Confiner = unconfined
        """Every command that runs for the job goes through this last, once `has_scratch`."""
        self.shown: dict[str, bool] = {}
        """More paths that a confined command sees, and whether it may write them. No job may choose one."""
        self.temporary_uid = 0
        """If not 0, the files of this uid in the host's /tmp are the job's."""
        self.sandbox: Transfers | None = None
        """None unless the job's files are transferred."""
        self.by_plugins: list[tuple[str, int]] = []
        """The protocol and the bytes of each file that a plug-in has moved in the latest transfer."""
        self.command: Command
        self.last_exit: Exit | None = None
        self.has_started = self.is_leaving = False
        self.resumed: asyncio.Event | None = None
        """While the job is suspended: what its resumption sets."""
        self.cleanups: list[Callable[[], Awaitable[None]]] = []
        """What `close` calls, last first. None of them may raise."""
        self._is_killed = False
        self._transfer: asyncio.Task[None] | None = None

    def run(self, first_step: int = 0) -> Awaitable[Exit | None]:
        if first_step < len(self.plan.steps):
            return self.plan.steps[first_step](self, partial(self.run, first_step + 1))
        return self._run_process()

    async def _run_process(self) -> Exit:
        self.last_exit = await self.plan.runtime.run(self)
        return self.last_exit

    async def close(self) -> None:
        """Undo what the steps have set up."""
        while self.cleanups:
            await self.cleanups.pop()()
        del self.listener  # it refers to us, and a cycle would keep the job's ads until a garbage collection

    def vacate(self, signal: int) -> None:
        """Ask the job to leave. One that has already exited may finish sending its output."""
        self.is_leaving = True
        self.plan.runtime.signal(signal)
        if self._transfer and not self.has_started:
            self._transfer.cancel()

    def kill(self) -> None:
        self.is_leaving = self._is_killed = True
        self.plan.runtime.kill()
        if self._transfer:
            self._transfer.cancel()

    def suspend(self) -> None:
        self.resumed = self.resumed or asyncio.Event()
        self.plan.runtime.signal(SIGSTOP, to_all=True)

    def resume(self) -> None:
        if self.resumed:
            self.resumed.set()
        self.resumed = None
        self.plan.runtime.signal(SIGCONT, to_all=True)

    async def transfer(self, work: Coroutine[Any, Any, None], output: bool | None = None) -> bool:
        """Move files, and tell the listener if `output` says which way. False if an eviction cut it short."""
        if self._is_killed:
            work.close()
            return False
        sandbox = self.sandbox if output is not None else None
        if sandbox and output:
            # As in HTCondor, a transfer with no file to send ends without having started.
            sandbox.moved = (0, 0)
            sandbox.before_sending = cache(partial(self.listener.transferring, output=True, finished=False))
        elif sandbox:
            self.listener.transferring(output=False, finished=False)
        self._transfer = transfer = asyncio.create_task(work)
        try:
            await asyncio.wait([transfer])
        finally:
            self._transfer = None
            transfer.cancel()
            if sandbox:
                sandbox.before_sending = lambda: None
        if transfer.cancelled():
            return False
        if sandbox:
            self.listener.transferring(output=bool(output), finished=True, moved=sandbox.moved)
            if not output and transfer.exception() and (sandbox.stdout or sandbox.stderr):
                # The sandbox has gone on to return what a job that has failed returns.
                self.listener.transferring(output=True, finished=False)
                self.listener.transferring(output=True, finished=True)
        transfer.result()
        return True

"""The seam between the startd and the machine. Behind it are real processes, or scripted outcomes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol

from condorlet.classad import ClassAd
from condorlet.errors import CondorletError
from condorlet.proto import services
from condorlet.proto.claims_pb2 import Exit

Device = Mapping[str, str | int | float | bool]
"""One GPU's properties, its `Id` among them."""


@dataclass(frozen=True)
class Host:
    """What the machine has, for whatever the config leaves unsaid."""

    cpus: int
    memory_mib: int
    disk_kib: int
    swap_kib: int = 0
    home: str = ""
    attributes: Mapping[str, str | int | bool] = field(default_factory=dict)
    """For every slot's ad: Arch, OpSys and the like."""
    gpus: Sequence[Device] = ()


class Command(NamedTuple):
    """A process to start. Paths are absolute."""

    argv: list[str]
    environment: dict[str, str]
    cwd: str
    stdin: str
    stdout: str
    stderr: str
    append: bool = False
    """Add to the output files, as after a checkpoint."""
    account: tuple[int, int, bool] | None = None
    """The fields of an `identity.Account`, if it is not to run as the startd does."""


class Use(NamedTuple):
    """What a command's processes have used so far."""

    resident_kib: int = 0
    """The peak of the memory that a cgroup would count."""
    user_cpu: float = 0.0
    system_cpu: float = 0.0
    seconds: float = 0.0
    """Since the command started, on the clock that its CPU time follows."""


class CannotRun(CondorletError):
    """The job should be held, with this reason and these codes."""

    def __init__(self, reason: str, code: int, subcode: int = 0) -> None:
        super().__init__(reason)
        self.reason = reason
        self.code = code
        self.subcode = subcode


class Lost(CondorletError):
    """The job's processes were ended through no fault of the job, which should run again."""

    def __init__(self, reason: str, *, is_crash: bool = False) -> None:
        super().__init__(reason)
        self.is_crash = is_crash
        """The starter died under the job, which may after all be the cause."""


class Watcher(Protocol):
    """Hears what a running command does."""

    def started(self) -> None: ...

    def used(self, use: Use) -> None: ...

    def used_disk(self, kib: int) -> None: ...

    def follow(self, gauge: Callable[[], Use] | None) -> None:
        """For a script: its use now grows with pool time, and this tells how far; None once it does not."""

    def measure(self) -> None:
        """For a script: read that gauge now."""

    def evict(self) -> None:
        """For a script: have the node take the slot back."""

    def once_reported(self, callback: Callable[[], object]) -> None:
        """For a script: call back when the schedd has committed all that it has been told of the job."""


class Transfers(Protocol):
    """The moving of one attempt's files, as `files.Sandbox` does it."""

    executable: Path
    stdin: Path | None
    stdout: Path | None
    stderr: Path | None
    bytes_in: int

    @property
    def bytes_out(self) -> int: ...

    async def fetch_input(self) -> None: ...

    async def stream_output(self) -> None: ...

    async def store_checkpoint(self) -> None: ...

    async def store_output(self, exit: Exit | None, /) -> None: ...


class Workspace(Protocol):
    """One attempt's scratch folder and processes."""

    scratch: Path

    def transfers(self, files: services.Files, job: ClassAd) -> Transfers: ...

    def prepare(self) -> None:
        """Make the scratch folder, or raise CannotRun."""

    async def run(self, command: Command, job: ClassAd, machine: ClassAd, watcher: Watcher) -> Exit:
        """Run until no process is left and the final use is told. Raises CannotRun or Lost.

        It is ended by `kill`, not by cancelling. After a checkpoint it is called again.
        """

    def signal(self, number: int) -> None:
        """Signal the command's first process only."""

    def kill(self) -> None: ...

    def suspend(self) -> None: ...

    def resume(self) -> None: ...

    async def read(self, path: Path, offset: int, limit: int) -> tuple[bytes, int]:
        """Bytes of a file, and the offset after them. A negative offset reads the end."""

    async def close(self) -> None:
        """Remove the scratch folder. Never raises."""


class Launcher(Protocol):
    def host(self) -> Host:
        """Changes nothing, and may be called before `start`."""

    async def start(self) -> None:
        """End every process that earlier incarnations left, and get ready."""

    async def stop(self) -> None:
        """End every process."""

    def trouble(self) -> str:
        """Why no job can be started now; empty if one can."""

    def expect_news_by(self, deadline: float) -> None:
        """If the startd hangs until this liveness time, its jobs are ended without it. Replaces the last."""

    def workspace(self, attempt: int, job: ClassAd) -> Workspace: ...

"""The messages between a startd and its starter, and their form on the socket.

A message travels as its length, then a marshalled tuple: its place in `_KINDS`, and its fields. Both ends
are always of one installation. A message's `job` is a number that the startd gives to each command.
"""

import marshal
from typing import Any, NamedTuple

from condorlet.startd.starter.identity import Account
from condorlet.startd.starter.view import View


class Confinement(NamedTuple):
    """What a confined command can reach. Landlock goes by the view alone."""

    view: View
    scratch: str
    programs: list[str]
    """bubblewrap and `cat`; none under Landlock."""
    files: dict[str, str]
    """Texts that the command finds in place of the host's files."""
    network: bool = True
    behind_root: list[str] | None = None
    """Paths of the view below a folder that only root can enter. bubblewrap shows them all the same."""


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
    account: Account | None = None
    """None to run as the startd does."""
    stack: int | None = 0
    """The limit on the stack, in bytes. 0 for none, and None for the one that the startd has."""
    confinement: Confinement | None = None
    cpus: list[int] | None = None
    """The only CPUs that it is to run on."""
    umask: int = 0o022


class Measurement(NamedTuple):
    """What a command's processes have used so far."""

    resident_kib: int = 0
    """The peak of the memory that a cgroup would count."""
    user_cpu: float = 0.0
    system_cpu: float = 0.0
    seconds: float = 0.0
    """The time since the command started, on the clock that its CPU time follows."""
    blocks_read: int = 0
    blocks_written: int = 0
    """Storage traffic, in blocks of 512 bytes."""


class Spawn(NamedTuple):
    """Start a command."""

    job: int
    command: Command


class Enter(NamedTuple):
    """Start a session in the job `into`. It lasts until a Kill for its own number, or that job's end.

    Exited tells of its command's end. Its streams, or why it has none, come on the starter's standard output.
    """

    job: int
    into: int
    command: Command
    window: list[int]
    """The rows and columns of its terminal; empty for pipes."""
    in_container: bool
    """Whether to join the container that the job's command has made, and take its variables."""
    keeps_job: bool
    """Whether the job lasts as long as the session, unless it is told to leave."""


class Signal(NamedTuple):
    """Send a signal to a job."""

    job: int
    number: int
    to_all: bool
    """False to signal only the job's first process."""


class Kill(NamedTuple):
    """Kill all of a job's processes."""

    job: int


class Deadline(NamedTuple):
    """Unless another deadline comes by this monotonic time, the starter kills every job and exits."""

    time: float


class Ready(NamedTuple):
    """The starter's first message."""


class Started(NamedTuple):
    """The job's first process exists."""

    job: int


class Failed(NamedTuple):
    """The command could not be started."""

    job: int
    stage: str
    """One of "cwd", "stdin", "stdout", "stderr", "confine" and "exec"; for a session, "enter"."""
    errno: int
    text: str = ""


class Measured(NamedTuple):
    """A running job's usage has changed."""

    job: int
    usage: Measurement


class Exited(NamedTuple):
    """No process of the job is left."""

    job: int
    status: int
    """The wait status of its first process."""
    usage: Measurement


ToStarter = Spawn | Enter | Signal | Kill | Deadline
FromStarter = Ready | Started | Failed | Measured | Exited

_KINDS: list[Any] = [*ToStarter.__args__, *FromStarter.__args__, Command, Confinement, Measurement, Account]
_PLACES = {kind: place for place, kind in enumerate(_KINDS)}
_HEADER = 4


def pack(message: ToStarter | FromStarter) -> bytes:
    body = marshal.dumps(_to_plain(message))
    return len(body).to_bytes(_HEADER) + body


def _to_plain(named: tuple[Any, ...]) -> tuple[Any, ...]:
    return _PLACES[type(named)], *[_to_plain(field) if type(field) in _PLACES else field for field in named]


def _from_plain(plain: tuple[Any, ...]) -> Any:
    fields = [_from_plain(field) if type(field) is tuple else field for field in plain[1:]]
    return _KINDS[plain[0]]._make(fields)


class Unpacker:
    """Turns the pieces of a byte stream back into messages."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> list[Any]:
        buffer = self._buffer
        buffer += data
        messages = []
        while len(buffer) >= (end := _HEADER + int.from_bytes(buffer[:_HEADER])):
            messages.append(_from_plain(marshal.loads(buffer[_HEADER:end])))
            del buffer[:end]
        return messages

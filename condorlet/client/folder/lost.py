"""How a command hears of a pool whose folder was deleted, moved or replaced while it ran.

The folder can no longer tell. So each running pool also serves the control channel on an abstract Unix socket
that is named after the folder's path. It answers at once if all is well, and otherwise hangs up once it has
ended. It leaves the cause in a note of the same name, in the temporary folder, until the next start.
"""

import contextlib
import hashlib
import os
import socket
from pathlib import Path

from condorlet.errors import CondorletError
from condorlet.runtime.rpc import control_channel

_ANSWER_TIMEOUT = 10.0
_END_TIMEOUT = 120.0


def socket_name(folder: Path) -> str:
    return f"\0{_name(folder)}"


def await_end(folder: Path) -> bool:
    """Wait for the end of a pool that has lost this folder. Returns whether there was one."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(_ANSWER_TIMEOUT)
        try:
            connection.connect(socket_name(folder))
        except OSError:
            return False
        pid, uid = control_channel.peer_of(connection)
        if uid != os.geteuid():
            return False
        connection.settimeout(_END_TIMEOUT)
        try:
            control_channel.call(connection, control_channel.AWAIT_END)
        except EOFError:
            return True
        except TimeoutError:
            raise CondorletError(
                f"A pool that was started in {folder} still runs, and does not answer.\n"
                f"  End its supervisor: kill -KILL {pid}"
            ) from None
        except ConnectionError:  # it ended before it took the call
            pass
        return False


def read_note(folder: Path) -> str:
    """Why the last pool in this folder ended, if it lost the folder; or else empty."""
    with contextlib.suppress(OSError):
        descriptor = os.open(_note(folder), os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        with open(descriptor, "rb") as note:
            if os.fstat(descriptor).st_uid == os.geteuid():
                return os.fsdecode(note.read())
    return ""


def write_note(folder: Path, cause: str) -> None:
    remove_note(folder)
    with contextlib.suppress(OSError):
        descriptor = os.open(_note(folder), os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        with open(descriptor, "wb") as note:
            note.write(os.fsencode(cause))


def remove_note(folder: Path) -> None:
    with contextlib.suppress(OSError):
        _note(folder).unlink()


def _note(folder: Path) -> Path:
    """The note's path. It is not under TMPDIR, which varies by shell and may have gone with the folder."""
    return Path("/tmp", f"{_name(folder)}.stopped")


def _name(folder: Path) -> str:
    digest = hashlib.sha256(os.fsencode(os.path.realpath(folder))).hexdigest()
    return f"condorlet-{os.geteuid()}-{digest[:32]}"

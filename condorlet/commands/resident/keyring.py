"""Whether a caller has this process's session keyring, in which Kerberos and AFS keep their tickets.

The kernel does not name another process's keyring. But /proc/keys lists what its *opener* may see, whoever
reads it. So the launcher sends it open, and a worker looks there for a key that only its possessors may see.
"""

import contextlib
import ctypes
import errno
import os
from collections.abc import Iterator

from condorlet.commands.resident import launcher

_ADD_KEY = {"x86_64": 248, "aarch64": 217, "riscv64": 217, "ppc64le": 269, "s390x": 278}.get(
    os.uname().machine
)
_KEYCTL = _ADD_KEY and _ADD_KEY + 2
"""The numbers of those system calls, for which the C library has no functions."""
_GET_KEYRING_ID, _SET_PERMISSIONS, _UNLINK = 0, 5, 9
_SESSION_KEYRING = -3
_ONLY_POSSESSORS = 0x3F000000

_syscall = ctypes.CDLL(None, use_errno=True).syscall


def is_shared_with(callers_keys: int | None) -> bool:
    """`callers_keys` is /proc/keys as the caller has opened it, if it could."""
    theirs: dict[int, bytes] = {}
    with contextlib.suppress(OSError), _probe_key() as probe:
        if probe in (theirs := _listed(callers_keys)):
            return True
        if probe in _own_keys():
            return False
    # The keyring is revoked or full, or a container hides it. With no key in sight, it makes no difference.
    return {*(theirs or _listed(callers_keys)).values(), *_own_keys().values()} <= {b"keyring"}


@contextlib.contextmanager
def _probe_key() -> Iterator[int]:
    # By its number: a process with no session keyring has its user's, and would otherwise be given a new one.
    keyring = _call(_KEYCTL, _GET_KEYRING_ID, _SESSION_KEYRING, 0)
    key = _call(_ADD_KEY, b"user", b"condorlet:%d" % os.getpid(), b".", 1, keyring)
    try:
        _call(_KEYCTL, _SET_PERMISSIONS, key, _ONLY_POSSESSORS)
        yield key
    finally:
        _call(_KEYCTL, _UNLINK, key, keyring)


def _call(number: int | None, *arguments: int | bytes) -> int:
    if number is None:
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))
    words = (number, *arguments)
    if (result := int(_syscall(*(ctypes.c_long(w) if isinstance(w, int) else w for w in words)))) < 0:
        raise OSError(code := ctypes.get_errno(), os.strerror(code))
    return result


def _own_keys() -> dict[int, bytes]:
    try:
        with open(launcher.KEYS, "rb") as file:
            return _listed(file.fileno())
    except OSError:
        return {}


def _listed(descriptor: int | None) -> dict[int, bytes]:
    """Each key's type, by its serial number."""
    if descriptor is None:
        return {}
    with open(descriptor, "rb", closefd=False) as file:
        return {int(row[0], 16): row[7] for line in file if (row := line.split()) and _is_a_key(row)}


def _is_a_key(row: list[bytes]) -> bool:
    """A key's description may have line breaks."""
    return len(row) > 7 and len(row[0]) == 8 and not row[0].strip(b"0123456789abcdef")

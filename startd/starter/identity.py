"""Lets one thread of a root process use files with a job's rights and no others. The starter imports it."""

import contextlib
import ctypes
import errno
import os
from collections.abc import Iterator
from typing import NamedTuple

CHOWN, KILL, SETGID, SETUID = (1 << bit for bit in (0, 5, 6, 7))

_CAPABILITY_VERSION = 0x20080522
_PR_SET_DUMPABLE, _PR_SET_NO_NEW_PRIVS, _PR_CAP_AMBIENT, _PR_CAP_AMBIENT_CLEAR_ALL = 4, 38, 47, 4
_PR_SET_CHILD_SUBREAPER = 36
_SETGROUPS = {"x86_64": 116, "aarch64": 159, "riscv64": 159, "ppc64le": 81, "s390x": 206}
"""The system call's number. Unlike libc's function, the call itself changes only one thread."""
_Sets = ctypes.c_uint32 * 6
"""The effective, permitted and inheritable capabilities; then the high halves of the same."""
libc = ctypes.CDLL(None, use_errno=True)


class Account(NamedTuple):
    """The uid and gid that a job runs as."""

    uid: int
    gid: int
    is_own: bool = False
    """Whether one job alone has the uid, so that every process of ours with this uid is the job's."""
    groups: frozenset[int] = frozenset()
    """All the groups of a person's account, for a job that runs as its submitter. Others have none."""


def capabilities() -> int:
    """The first 32 bits of this thread's effective capabilities."""
    return int(_capability_sets()[0])


def _capability_sets() -> "ctypes.Array[ctypes.c_uint32]":
    _call_with_sets(libc.capget, sets := _Sets())
    return sets


def _call_with_sets(call: "ctypes._NamedFuncPointer", sets: "ctypes.Array[ctypes.c_uint32]") -> None:
    check(call((ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0), sets))


def check(result: int) -> None:
    if result:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _prctl(option: int, value: int) -> None:
    check(libc.prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0))))


def adopt_orphans() -> None:
    libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def forbid_new_privileges() -> None:
    """From now on, nothing that this process starts gains rights by a setuid program or a capability."""
    _prctl(_PR_SET_NO_NEW_PRIVS, 1)
    _prctl(_PR_CAP_AMBIENT, _PR_CAP_AMBIENT_CLEAR_ALL)


@contextlib.contextmanager
def acting_as(account: Account) -> Iterator[None]:
    """Give this thread's file operations the account's rights. Neither await nor import inside.

    The process must have no supplementary groups. Its real and effective ids stay, so no job can signal it.
    """
    ours, bare = _capability_sets(), _capability_sets()
    bare[0] = bare[3] = 0
    gid, uid = libc.setfsgid(account.gid), libc.setfsuid(account.uid)
    try:
        if account.groups:
            _set_thread_groups(account.groups)
        # Neither call reports a failure, other than by what the next one returns.
        now = (ctypes.c_uint32(call(-1)).value for call in (libc.setfsuid, libc.setfsgid))
        if tuple(now) != account[:2]:
            raise OSError(errno.EPERM, f"cannot act as uid {account.uid}")
        _call_with_sets(libc.capset, bare)
        yield
    finally:
        libc.setfsuid(uid)
        libc.setfsgid(gid)
        _call_with_sets(libc.capset, ours)
        if account.groups:
            _set_thread_groups(frozenset())
        # The change of ids has hidden our /proc entries from our supervisor, which may lack CAP_SYS_PTRACE.
        _prctl(_PR_SET_DUMPABLE, 1)


def _set_thread_groups(groups: frozenset[int]) -> None:
    number = _SETGROUPS.get(os.uname().machine, -1)
    check(libc.syscall(*map(ctypes.c_long, (number, len(groups))), (ctypes.c_uint32 * len(groups))(*groups)))


@contextlib.contextmanager
def as_effective_user(account: Account) -> Iterator[None]:
    """Give this whole process the account's rights, and with them a look into its user namespaces.

    The real and saved ids stay, so no job can signal it.
    """
    uid, gid = os.geteuid(), os.getegid()
    try:
        os.setegid(account.gid)
        os.seteuid(account.uid)
        yield
    finally:
        os.seteuid(uid)
        os.setegid(gid)
        _prctl(_PR_SET_DUMPABLE, 1)


def hide_memory() -> None:
    """Until its next exec, no process of the same uid can trace this one or look into it."""
    _prctl(_PR_SET_DUMPABLE, 0)


def become(account: Account, *, saved_uid: int | None = None, hidden: bool = False) -> None:
    """Take on the account; for good, without a `saved_uid`. The process must have no supplementary groups."""
    if account.groups:
        os.setgroups(sorted(account.groups))
    os.setresgid(account.gid, account.gid, account.gid)
    os.setresuid(account.uid, account.uid, account.uid if saved_uid is None else saved_uid)
    _prctl(_PR_SET_DUMPABLE, not hidden)  # or its own files in /proc would be root's


def give_up_saved_uid() -> None:
    os.setresuid(*[os.getuid()] * 3)
    _prctl(_PR_SET_DUMPABLE, 1)


def require_reachable(descriptor: int) -> None:
    """Inside `acting_as`, refuse a file that we could open only because /proc/self is ours.

    Its links lead past private folders to whatever we have open, so the file's true path is tried too.
    """
    status, path = os.fstat(descriptor), os.readlink(f"/proc/self/fd/{descriptor}")
    is_plain = path.startswith("/") and status.st_dev != os.stat("/proc").st_dev
    if not (is_plain and os.path.samestat(os.lstat(path), status)):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))

"""Chooses the unprivileged account that each job of a root startd runs as."""

import contextlib
import errno
import fcntl
import grp
import os
import pwd
import re
import struct
import zlib
from typing import Protocol

from condorlet.errors import InputError
from condorlet.lang.config import Config
from condorlet.runtime.security.unix_accounts import JOB_ACCOUNT_PREFIX
from condorlet.startd.starter import procfs
from condorlet.startd.starter.identity import Account

USER_KNOB = "CONDORLET_JOB_USER"
UIDS_KNOB = "CONDORLET_JOB_UIDS"

_LOCK_FILE = "/run/condorlet-job-uids.lock"
"""Byte N is locked by the startd that has uid N: a machine may have several."""
_LAST_UID = 2**31 - 1


class Accounts(Protocol):
    """Lends accounts to jobs."""

    knob: str
    """The knob that chose these accounts."""
    first_and_last: tuple[Account, ...]
    """The accounts at the ends of the range. If we can act as these, we can act as any."""

    def take(self, owner: str) -> Account | None:
        """An account for one of this owner's jobs; None if all are in use."""

    def give_back(self, account: Account, *, is_clear: bool) -> None:
        """Return an account. It is lent again only if `is_clear`: its processes are known to have ended."""

    def close(self) -> None: ...


def from_config(config: Config) -> Accounts:
    name, text = config.get(USER_KNOB), config.get(UIDS_KNOB)
    if name or not text:
        return _OneAccount(_named(config, name or "nobody"))
    ends = re.fullmatch(r"(\d{1,10})\s*-\s*(\d{1,10})", text, re.ASCII)
    if not ends or not 0 < int(ends[1]) <= int(ends[2]) <= _LAST_UID:
        fix = (
            "Write two uids above 0, as in 60706-61183, with none of a person's or a service's between them."
        )
        raise InputError(config.place(UIDS_KNOB), f'{UIDS_KNOB} is "{text}", which is no range of uids.', fix)
    return _UidRange(range(int(ends[1]), int(ends[2]) + 1))


def _named(config: Config, name: str) -> Account:
    place, fix = config.place(USER_KNOB), f"Name an unprivileged account in {USER_KNOB}."
    try:
        entry = pwd.getpwnam(name)
    except (KeyError, ValueError):
        raise InputError(place, f'Jobs are to run as "{name}", and there is no such account.', fix) from None
    if not (entry.pw_uid and entry.pw_gid):
        raise InputError(place, f'Jobs never run as root or in its group, as "{name}" would.', fix)
    return Account(entry.pw_uid, entry.pw_gid)


class _OneAccount:
    """Lends every job the same account."""

    knob = USER_KNOB

    def __init__(self, account: Account) -> None:
        self.first_and_last: tuple[Account, ...] = (account,)

    def take(self, owner: str) -> Account:
        return self.first_and_last[0]

    def give_back(self, account: Account, *, is_clear: bool) -> None:
        pass

    def close(self) -> None:
        pass


class _UidRange:
    """Lends each running job a uid of its own.

    A job may leave files in /tmp, so a uid passes to another owner only when no unused one is left.
    """

    knob = UIDS_KNOB

    def __init__(self, uids: range) -> None:
        self.first_and_last = tuple(_account(uid) for uid in (uids[0], uids[-1]))
        self._uids = uids
        self._busy: dict[int, str] = {}
        self._idle: dict[int, str] = {}
        """The uids that were given back, each with its last owner; the longest idle first."""
        self._locks: int | None = None

    def take(self, owner: str) -> Account | None:
        uid = next((uid for uid, last in self._idle.items() if last == owner), None)
        if uid := uid or self._fresh(owner) or next(iter(self._idle), None):
            self._idle.pop(uid, None)
            self._busy[uid] = owner
            return _account(uid)
        return None

    def give_back(self, account: Account, *, is_clear: bool) -> None:
        owner = self._busy.pop(account.uid)
        if is_clear:
            self._idle[account.uid] = owner

    def close(self) -> None:
        self._idle.clear()
        if self._locks is not None:
            os.close(self._locks)
            self._locks = None

    def _fresh(self, owner: str) -> int | None:
        """An unused uid. An owner's search always starts at one place, so restarts seldom change it."""
        uids, start = self._uids, zlib.crc32(owner.encode(errors="replace"))
        if len(self._busy) + len(self._idle) == len(uids):
            return None
        taken = {*self._busy, *self._idle, *map(procfs.uid_of, procfs.all_pids())}
        candidates = (uids[(start + step) % len(uids)] for step in range(len(uids)))
        return next(
            (uid for uid in candidates if uid not in taken and _is_free(uid) and self._lock(uid)), None
        )

    def _lock(self, uid: int) -> bool:
        if self._locks is None:
            try:
                self._locks = os.open(_LOCK_FILE, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
            except OSError as error:
                if error.errno not in (errno.EROFS, errno.ENOENT):
                    raise
                return True  # a sealed container, which has no other node
        try:
            fcntl.fcntl(self._locks, fcntl.F_OFD_SETLK, struct.pack("hhqqq", fcntl.F_WRLCK, 0, uid, 1, 0))
        except (BlockingIOError, PermissionError):
            return False
        return True


def _account(uid: int) -> Account:
    return Account(uid, uid, is_own=True)


def _is_free(uid: int) -> bool:
    """Whether no person, service or group has this uid, or the same gid."""
    names = []
    with contextlib.suppress(KeyError):
        names.append(pwd.getpwuid(uid).pw_name)
    with contextlib.suppress(KeyError):
        names.append(grp.getgrgid(uid).gr_name)
    return all(name.startswith(JOB_ACCOUNT_PREFIX) for name in names)

"""This machine's Unix accounts, as far as they belong to people. A look-up may ask a directory server."""

import contextlib
import grp
import os
import pwd
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from condorlet.errors import CondorletError

JOB_ACCOUNT_PREFIX = "condorlet-job"
"""How an account's name starts if it was made only to give one of the jobs' uids a name."""

_NOBODY = (65534, 65535, 4294967294)


class Person(NamedTuple):
    name: str
    uid: int
    gid: int
    groups: frozenset[int]
    """All of the account's groups but root's."""
    home: str

    def is_in(self, groups: Iterable[str]) -> bool:
        for name in groups:
            with contextlib.suppress(KeyError, ValueError):
                if grp.getgrnam(name).gr_gid in self.groups:
                    return True
        return False


class NoPerson(CondorletError):
    """There is no such account, or it is no person's. The message says which, as a clause."""


def person_named(name: str) -> Person:
    try:
        entry = pwd.getpwnam(name)
    except (KeyError, ValueError):
        entry = None
    if entry is None or entry.pw_name != name:  # Some directories ignore case.
        raise NoPerson(f"there is no account {name}")
    uid, gid = entry.pw_uid, entry.pw_gid
    if uid < _first_persons_uid() or uid in _NOBODY or not gid or name.startswith(JOB_ACCOUNT_PREFIX):
        raise NoPerson(f"{name} is a system account")
    return Person(name, uid, gid, frozenset(os.getgrouplist(name, gid)) - {0}, entry.pw_dir)


def person_with(uid: int) -> Person:
    try:
        person = person_named(pwd.getpwuid(uid).pw_name)
    except KeyError:
        person = None
    if person is None or person.uid != uid:
        raise NoPerson(f"uid {uid} has no account of its own")
    return person


def _first_persons_uid() -> int:
    with contextlib.suppress(OSError):
        if found := re.search(rb"(?m)^\s*UID_MIN\s+(\d+)", Path("/etc/login.defs").read_bytes()):
            return max(int(found[1]), 1)
    return 1000

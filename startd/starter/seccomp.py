"""Keeps a job from changing its own mark, or any limit of another process, which Landlock would allow.

A limit on CPU time kills a process as surely as a signal does.
"""

import ctypes
import errno
import struct

from condorlet.startd.starter.identity import check, libc

_CALLS = {
    0xC000003E: (160, 302),  # x86-64
    0x40000003: (75, 340),  # i386
    0xC00000B7: (164, 261),  # arm64
    0x40000028: (75, 369),  # arm
    0xC0000015: (75, 325),  # ppc64le
}
"""By architecture, the numbers of setrlimit and prlimit64."""
_RLIMIT_LOCKS, _X32 = 10, 0x40000000
_LOAD, _AND, _IF_EQUAL, _RETURN = 0x20, 0x54, 0x15, 0x06
_NUMBER, _ARCHITECTURE, _ARGUMENTS = 0, 4, 16
_ALLOW, _REFUSE = 0x7FFF0000, 0x50000 | errno.EPERM
_PR_SET_SECCOMP, _FILTER = 22, 2


def _filter() -> bytes:
    """Each instruction has a code, how many to skip if true and if false, and a value."""
    steps = []
    for architecture, (setrlimit, prlimit) in _CALLS.items():
        block = [
            (_LOAD, 0, 0, _NUMBER),
            (_AND, 0, 0, ~_X32 & 0xFFFFFFFF),
            (_IF_EQUAL, 0, 2, setrlimit),
            (_LOAD, 0, 0, _ARGUMENTS),
            (_IF_EQUAL, 9, 10, _RLIMIT_LOCKS),
            (_IF_EQUAL, 0, 9, prlimit),
            (_LOAD, 0, 0, _ARGUMENTS + 16),  # the two halves of the new limit's address
            (_IF_EQUAL, 0, 2, 0),
            (_LOAD, 0, 0, _ARGUMENTS + 20),
            (_IF_EQUAL, 5, 0, 0),
            (_LOAD, 0, 0, _ARGUMENTS),  # the pid
            (_IF_EQUAL, 0, 2, 0),
            (_LOAD, 0, 0, _ARGUMENTS + 8),
            (_IF_EQUAL, 0, 1, _RLIMIT_LOCKS),
            (_RETURN, 0, 0, _REFUSE),
            (_RETURN, 0, 0, _ALLOW),
        ]
        steps += [(_LOAD, 0, 0, _ARCHITECTURE), (_IF_EQUAL, 0, len(block), architecture), *block]
    return b"".join(struct.pack("HBBI", *step) for step in (*steps, (_RETURN, 0, 0, _ALLOW)))


_PROGRAM = ctypes.create_string_buffer(_filter())


def guard_limits() -> None:
    """The process must have `no_new_privs`."""
    program = struct.pack("HP", len(_PROGRAM) // 8, ctypes.addressof(_PROGRAM))
    check(libc.prctl(_PR_SET_SECCOMP, ctypes.c_ulong(_FILTER), program, 0, 0))

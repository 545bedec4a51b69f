"""Refuses the system calls by which a job that shares the node's uid could reach past its confinement.

A filter sees a call's number and its arguments, but no path. So it refuses whole kinds of use.
"""

import ctypes
import errno
import functools
import os
import struct

from condorlet.startd.starter.identity import check, libc

_ARCHITECTURES = {
    "x86_64": 0xC000003E,
    "i686": 0x40000003,
    "aarch64": 0xC00000B7,
    "armv7l": 0x40000028,
    "ppc64le": 0xC0000015,
}
_NUMBERS = {
    "setrlimit": (160, 75, 164, 75, 75),
    "prlimit64": (302, 340, 261, 369, 325),
    "setpriority": (141, 97, 140, 97, 97),
    "ioprio_set": (251, 289, 30, 314, 273),
    "sched_setparam": (142, 154, 118, 154, 154),
    "sched_setscheduler": (144, 156, 119, 156, 156),
    "sched_setattr": (314, 351, 274, 380, 355),
    "socket": (41, 359, 198, 281, 326),
    "socketpair": (53, 360, 199, 288, 333),
    "socketcall": (0, 102, 0, 0, 102),
    "io_uring_setup": (425, 425, 425, 425, 425),
    "add_key": (248, 286, 217, 309, 269),
    "request_key": (249, 287, 218, 310, 270),
    "keyctl": (250, 288, 219, 311, 271),
    "ipc": (0, 117, 0, 0, 117),
    "shmget": (29, 395, 194, 307, 395),
    "shmat": (30, 397, 196, 305, 397),
    "shmctl": (31, 396, 195, 308, 396),
    "semget": (64, 393, 190, 299, 393),
    "semop": (65, 0, 193, 298, 0),
    "semtimedop": (220, 0, 192, 312, 392),
    "semtimedop_time64": (0, 420, 0, 420, 0),
    "semctl": (66, 394, 191, 300, 394),
    "msgget": (68, 399, 186, 303, 399),
    "msgsnd": (69, 400, 189, 301, 400),
    "msgrcv": (70, 401, 188, 302, 401),
    "msgctl": (71, 402, 187, 304, 402),
    "mq_open": (240, 277, 180, 274, 262),
    "mq_unlink": (241, 278, 181, 275, 263),
    "seccomp": (317, 354, 277, 383, 358),
}
"""Each call's number on each of those architectures; 0 where there is no such call."""

_LOAD, _AND, _IF_EQUAL, _RETURN = 0x20, 0x54, 0x15, 0x06
_NUMBER, _ARCHITECTURE, _ARGUMENTS = 0, 4, 16
_X32 = 0x40000000
_ALLOW, _REFUSE, _ABSENT = 0x7FFF0000, 0x50000 | errno.EPERM, 0x50000 | errno.ENOSYS
_SET_FILTER, _KEEP_SPECULATION = 1, 4
_RLIMIT_LOCKS, _AF_UNIX, _STREAM, _SEQPACKET, _SOCKET_FLAGS = 10, 1, 1, 5, 0o2004000
_CALL_SOCKET, _CALL_SOCKETPAIR = 1, 8

_Step = tuple[int, int, int, int]
"""An instruction: its code, how many to skip if true and if false, and a value."""
_Rules = dict[str, list[_Step]]


def _if(case: dict[float, int], verdict: int) -> list[_Step]:
    """Give the verdict if the arguments in those places have those values. 2.5 is the high half of 2."""
    steps = [(_RETURN, 0, 0, verdict)]
    for place, value in case.items():
        steps[:0] = [(_LOAD, 0, 0, _ARGUMENTS + int(8 * place)), (_IF_EQUAL, 0, len(steps), value)]
    return steps


def _only(case: dict[float, int]) -> list[_Step]:
    return _if(case, _ALLOW) + _if({}, _REFUSE)


def _unless(case: dict[float, int]) -> list[_Step]:
    return _if(case, _REFUSE) + _if({}, _ALLOW)


def _absent(*prefixes: str) -> _Rules:
    return {name: _if({}, _ABSENT) for name in _NUMBERS if name.startswith(prefixes)}


_KEYRINGS = _absent("add_key", "request_key", "keyctl")
_PROCESSES = {
    # A job's mark is a limit, and a limit on CPU time kills a process as surely as a signal does.
    "setrlimit": _unless({0: _RLIMIT_LOCKS}),
    "prlimit64": _if({2: 0, 2.5: 0}, _ALLOW) + _if({1: _RLIMIT_LOCKS}, _REFUSE) + _only({0: 0}),
    "setpriority": _only({0: 0, 1: 0}),
    "ioprio_set": _only({0: 1, 1: 0}),
    **dict.fromkeys(("sched_setparam", "sched_setscheduler", "sched_setattr"), _only({0: 0})),
    **_absent("ipc", "shm", "sem", "msg", "mq_"),
}
_UNIX_SOCKETS = {
    "socket": _unless({0: _AF_UNIX}),
    # A pair of datagram sockets could send to any address. These two kinds stay with each other.
    "socketpair": [
        (_LOAD, 0, 0, _ARGUMENTS + 8),
        (_AND, 0, 0, ~_SOCKET_FLAGS & 0xFFFFFFFF),
        (_IF_EQUAL, 2, 0, _STREAM),
        (_IF_EQUAL, 1, 0, _SEQPACKET),
        (_RETURN, 0, 0, _REFUSE),
        (_RETURN, 0, 0, _ALLOW),
    ],
    # These could make a socket with arguments that no filter sees.
    "socketcall": _if({0: _CALL_SOCKET}, _REFUSE) + _unless({0: _CALL_SOCKETPAIR}),
    **_absent("io_uring_setup"),
}


def is_known_machine() -> bool:
    return os.uname().machine in _ARCHITECTURES


@functools.cache
def for_landlock(*, unix_sockets: bool) -> bytes:
    """The filter that keeps a job from its account's processes, IPC and keyrings, and maybe its sockets."""
    return _assemble(_KEYRINGS | _PROCESSES | ({} if unix_sockets else _UNIX_SOCKETS))


@functools.cache
def for_owner() -> bytes:
    """The filter of a job that may do all that its account may, but shed its mark."""
    prlimit = _if({2: 0, 2.5: 0}, _ALLOW) + _unless({1: _RLIMIT_LOCKS})
    return _assemble({"setrlimit": _PROCESSES["setrlimit"], "prlimit64": prlimit})


@functools.cache
def close_keyrings() -> None:
    """Keep this process and all that it starts from the account's keyrings, which no namespace hides."""
    if is_known_machine():
        install(_assemble(_KEYRINGS))


def install(program: bytes) -> None:
    """The process must have `no_new_privs`."""
    number = _NUMBERS["seccomp"][list(_ARCHITECTURES).index(os.uname().machine)]
    steps = ctypes.create_string_buffer(program)
    described = struct.pack("HP", len(program) // 8, ctypes.addressof(steps))
    check(libc.syscall(*map(ctypes.c_long, (number, _SET_FILTER, _KEEP_SPECULATION)), described))


def _assemble(rules: _Rules) -> bytes:
    steps = [(_LOAD, 0, 0, _ARCHITECTURE)]
    family = {"x86_64": "i686", "aarch64": "armv7l"}.get(machine := os.uname().machine), machine
    for column, (name, architecture) in enumerate(_ARCHITECTURES.items()):
        if name not in family:
            continue
        block = [(_LOAD, 0, 0, _NUMBER), (_AND, 0, 0, ~_X32 & 0xFFFFFFFF)]
        for call, rule in rules.items():
            if number := _NUMBERS[call][column]:
                block += [(_IF_EQUAL, 0, len(rule), number), *rule]
        steps += [(_IF_EQUAL, 0, len(block) + 1, architecture), *block, (_RETURN, 0, 0, _ALLOW)]
    steps.append((_RETURN, 0, 0, _ABSENT))
    return b"".join(struct.pack("HBBI", *step) for step in steps)

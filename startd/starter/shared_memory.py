"""Measures the memory that a job has outside its processes: files in a tmpfs, and System V segments."""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator

from condorlet.startd.starter.identity import libc

_ID, _RESIDENT, _SWAPPED = 1, 14, 15
_CREATOR = {"shm": 9, "sem": 6, "msg": 9}
"""Places in a line of /proc/sysvipc."""
_REMOVE = 0
_MOST_BYTES = 1 << 20
"""A job can make a table as long as it likes. Only so much of one is read."""


def open_own() -> list[int]:
    """Descriptors by which another process can measure this one's /dev/shm and System V segments."""
    descriptors = [os.open("/dev/shm", os.O_PATH)]
    with contextlib.suppress(FileNotFoundError):  # a kernel may have no System V IPC
        descriptors.append(os.open("/proc/sysvipc/shm", os.O_RDONLY))
    return descriptors


def files_kib(place: int | str) -> int:
    """What the files of a tmpfs take."""
    status = os.statvfs(place)
    return (status.f_blocks - status.f_bfree) * status.f_frsize // 1024


def segments_kib(table: int) -> int:
    """What all the segments in an open table take."""
    return _kib(_rows(table)[1:])


def segments_kib_of(uid: int) -> int:
    return _kib(_made_by(uid, "shm"))


def left_by(uid: int) -> list[tuple[str, int]]:
    """The kind and the id of each System V object that a uid has made on the host."""
    return [(kind, int(row[_ID])) for kind in _CREATOR for row in _made_by(uid, kind)]


def remove(objects: list[tuple[str, int]]) -> None:
    """Call this with their maker's effective uid."""
    for kind, number in objects:
        getattr(libc, f"{kind}ctl")(number, _REMOVE, _REMOVE, 0)  # only semctl has the command third


def mounted_kib(pids: Iterable[int], given_namespace: str, counted: int) -> int:
    """What is in each tmpfs that the processes have mounted in namespaces of their own.

    `counted` is a descriptor of one to leave out.
    """
    members = {}
    for pid in pids:
        with contextlib.suppress(OSError):
            members[os.readlink(f"/proc/{pid}/ns/mnt")] = pid
    members.pop(given_namespace, None)
    if not members:
        return 0
    seen, kib = {os.fstat(counted).st_dev, *(device for device, _ in _in_memory("self"))}, 0
    for pid in members.values():
        for device, point in _in_memory(pid):
            with contextlib.suppress(OSError):
                if device not in seen and os.stat(path := f"/proc/{pid}/root{point}").st_dev == device:
                    seen.add(device)
                    kib += files_kib(path)
    return kib


def _in_memory(pid: int | str) -> Iterator[tuple[int, str]]:
    """The device and the place of each tmpfs that a process sees."""
    for row in _rows_of(f"/proc/{pid}/mountinfo"):
        if row[-3] == b"tmpfs":
            point = re.sub(rb"\\([0-7]{3})", lambda found: bytes([int(found[1], 8)]), row[4])
            yield os.makedev(*map(int, row[2].split(b":"))), os.fsdecode(point)


def _kib(rows: list[list[bytes]]) -> int:
    return sum(int(row[_RESIDENT]) + int(row[_SWAPPED]) for row in rows) // 1024


def _made_by(uid: int, kind: str) -> list[list[bytes]]:
    return [row for row in _rows_of(f"/proc/sysvipc/{kind}")[1:] if int(row[_CREATOR[kind]]) == uid]


def _rows_of(path: str) -> list[list[bytes]]:
    with contextlib.suppress(OSError), open(path, "rb", buffering=0) as file:
        return _rows(file.fileno())
    return []


def _rows(table: int) -> list[list[bytes]]:
    text = bytearray()
    while len(text) < _MOST_BYTES and (more := os.pread(table, 1 << 16, len(text))):
        text += more
    return [[word for word in line.split(b" ") if word] for line in bytes(text).split(b"\n")[:-1]]

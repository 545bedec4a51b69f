"""Which host a pool folder belongs to, where several share a home folder.

A host is known by its name. A laptop or a container may get another name, so a folder on a disk that no other
host can mount stays with whoever has that disk.
"""

from __future__ import annotations

import contextlib
import os
import re
from pathlib import Path
from typing import NamedTuple

FORMAT = 1

_LOCAL_FILE_SYSTEMS = frozenset(
    {"bcachefs", "btrfs", "ecryptfs", "ext2", "ext3", "ext4", "f2fs", "jfs", "overlay", "xfs", "zfs"}
)
_MACHINES_OWN_NAMESPACE = "uts:[4026531838]"
"""Linux gives the first UTS namespace this fixed number."""


class HostRecord(NamedTuple):
    """What host.json says of the host that last started a pool."""

    name: str
    instance: str
    """An id that all of the host's processes share until it boots again, whatever its name becomes."""
    on_own_disk: bool

    @classmethod
    def here(cls, folder: Path) -> HostRecord:
        return cls(host_name(), _instance(), _is_on_own_disk(folder))

    def is_this_host(self, folder: Path, *, is_locked: bool) -> bool:
        """Whether this record, though it has another name, is of this host under an earlier name."""
        if is_locked:
            return bool(self.instance) and self.instance == _instance()
        return self.on_own_disk and _is_on_own_disk(folder)


def host_name() -> str:
    return os.uname().nodename.lower()


def folder_name() -> str:
    """The name of the default pool folder, for a host that was not the first to use this home."""
    return "pool-" + re.sub(r"[^a-z0-9.-]", "_", host_name())


def is_for_one_host(folder: Path) -> bool:
    """Whether the folder is under /var/lib, which by convention is one host's alone."""
    return folder.is_relative_to("/var/lib")


def _instance() -> str:
    with contextlib.suppress(OSError):
        return f"{Path('/proc/sys/kernel/random/boot_id').read_text().strip()} {_namespace()}"
    return ""


def _namespace() -> str:
    return os.readlink("/proc/self/ns/uts")


def _is_on_own_disk(folder: Path) -> bool:
    """Whether the folder is on this machine's own disk or, in a container, on a volume from it."""
    if is_for_one_host(folder):
        return True
    try:
        point, file_system = _mount_of(Path(os.path.realpath(folder)))
        return file_system in _LOCAL_FILE_SYSTEMS and (
            _namespace() == _MACHINES_OWN_NAMESPACE or point != "/"
        )
    except OSError:
        return False


def _mount_of(path: Path) -> tuple[str, str]:
    """The path's mount point, and the kind of file system there."""
    found = ("", "")
    for line in os.fsdecode(Path("/proc/self/mounts").read_bytes()).split("\n")[:-1]:
        _, escaped, file_system, _ = line.split(" ", 3)
        point = re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), escaped)
        if path.is_relative_to(point) and len(point) >= len(found[0]):
            found = (point, file_system)
    return found

"""Turns a copy of a bubblewrap sandbox's read-only mounts into one job's view."""

import contextlib
import ctypes
import errno
import itertools
import os
import struct
import sys
from collections.abc import Iterator
from stat import S_ISDIR, S_ISREG
from typing import NamedTuple

from condorlet.startd.starter.identity import libc
from condorlet.startd.starter.messages import Confinement
from condorlet.startd.starter.spares import Spares
from condorlet.startd.starter.view import HIDDEN, PRIVATE, READ, WRITE, View, is_below, rule_for

_READ_ONLY, _NO_SETUID, _NO_DEVICES, _NO_EXEC, _REMOUNT, _BIND, _RECURSIVE = 1, 2, 4, 8, 32, 4096, 16384
_MOUNT_SETATTR, _AT_RECURSIVE = 442, 0x8000
_ALL_READ_ONLY = struct.pack("4Q", _READ_ONLY, 0, 0, 0)
_ATTRIBUTES_SIZE = ctypes.c_size_t(len(_ALL_READ_ONLY))
_MOUNT = libc.mount
_MOUNT.argtypes = (*[ctypes.c_char_p] * 3, ctypes.c_ulong, ctypes.c_char_p)
_CODING = sys.getfilesystemencoding(), "surrogateescape"
_LINKS = {"ptmx": "pts/ptmx", "fd": "/proc/self/fd", "stdin": "fd/0", "stdout": "fd/1", "stderr": "fd/2"}


class _Place(NamedTuple):
    """A path of the view that needs a mount."""

    path: str
    level: int
    point: str
    """The entry of a private folder that leads to it; empty if it is in none."""


class Mounts:
    """One job's mounts. All that can be is worked out before the fork, in which every step costs more."""

    def __init__(self, confinement: Confinement) -> None:
        self.scratch = confinement.scratch
        self._opened: dict[str, int] = {}
        self._files = confinement.files
        self._places = list(_places(confinement.view))
        self._made: list[str] = []

    def make_private_folders(self, spares: Spares | None) -> None:
        """Make the job's /tmp and the like in its scratch folder.

        Mounting follows links, so none that the job's input or an earlier run has left may be on the way.
        """
        wanted = {each.path for each in self._places if each.level == PRIVATE}
        wanted |= {each.point for each in self._places if each.point}
        paths = sorted({each for path in wanted for each in (*_way_to(path), path)})
        if spares and spares.move_into(
            self.scratch, folders := [*itertools.filterfalse(os.path.isfile, paths)]
        ):
            self._made = folders
            return
        for outside in paths:
            inside, is_file = self.scratch + outside, os.path.isfile(outside)
            try:
                mode = os.lstat(inside).st_mode
            except FileNotFoundError:
                if not is_file:
                    os.mkdir(inside, 0o700)
                    self._made.append(outside)
                continue
            if not (S_ISREG if is_file else S_ISDIR)(mode):
                raise OSError(errno.ENOTDIR, f"{inside} is to become {outside}, and is not a folder")

    def remove_unused_folders(self, spares: Spares | None) -> None:
        """Once no process of the job is left, remove what it has not used of its private folders."""
        if spares and self._made and spares.keep(self.scratch, self._made):
            return
        for path in reversed(self._made):
            with contextlib.suppress(OSError):
                if not any(os.path.islink(self.scratch + each) for each in _way_to(path)):
                    os.rmdir(self.scratch + path)

    def open_source(self, path: str) -> None:
        """Open a path of the view now, with rights that `arrange` will no longer have."""
        with contextlib.suppress(OSError):
            self._opened[path] = os.open(path, os.O_PATH)

    def arrange(self) -> None:
        """Mount the view. The working folder must be this process's own in the host's /proc."""
        # For what the host has mounted since the sandbox was made. Linux has had this call since 5.12.
        libc.syscall(_MOUNT_SETATTR, -1, b"/", _AT_RECURSIVE, _ALL_READ_ONLY, _ATTRIBUTES_SIZE)
        _remount("/proc", 0)
        sources = self._open_sources()
        covers = ["/dev"]
        _make_dev(self._files)
        for path, level, point in self._places:
            if path in sources:
                if point and point != path and point not in covers:
                    covers.append(_cover(point))  # so that the way down is not made in the scratch folder
                is_folder = _bind(sources[path], path)
                is_device = path.startswith("/dev/")
                if (level == WRITE and (is_folder or not is_device)) or (level == PRIVATE and not is_device):
                    is_alone = level == PRIVATE or path == self.scratch or is_device or not is_folder
                    _make_writable(path, alone=is_alone)
            elif level == HIDDEN and os.access(path, os.F_OK):
                if not S_ISDIR((status := os.stat(path)).st_mode):
                    _mount(os.devnull, path, "", _BIND)
                elif (
                    status.st_uid == os.getuid()
                    or status.st_mode & 0o077
                    or any(is_below(each, path) for each in sources)
                ):
                    covers.append(_cover(path))
        for path in covers:
            _mount("", path, "", _REMOUNT | _BIND | _NO_SETUID | _NO_DEVICES | _READ_ONLY)
        for path in self._files:
            if os.access(path, os.F_OK):
                _mount(f"/dev/.{path.rpartition('/')[2]}", path, "", _BIND)

    def _open_sources(self) -> dict[str, int]:
        """For each path that is shown, a descriptor of its source, which later mounts cannot hide."""
        sources = {}
        for path, level, _ in self._places:
            if level == PRIVATE:
                sources[path] = os.open(self.scratch + path, os.O_PATH)
            elif path in self._opened and level == READ:
                sources[path] = self._opened[path]
            elif level != HIDDEN:
                try:  # noqa: SIM105  (it is faster)
                    sources[path] = os.open(path, os.O_PATH)
                except OSError:
                    pass  # the job could not have reached it anyway
        return sources


def _places(view: View) -> Iterator[_Place]:
    for path in sorted(view.keys() - {"/", "/dev", "/proc"}):
        level, above = view[path], _rule_above(view, path)
        if level == HIDDEN:
            if view[above] > HIDDEN:
                yield _Place(path, level, "")
        elif level == PRIVATE or level != view[above]:
            while view[above] == HIDDEN and above != "/":  # in a private folder, that is simply not there
                above = _rule_above(view, above)
            name = path[len(above) + 1 :].partition("/")[0]
            yield _Place(path, level, f"{above}/{name}" if view[above] == PRIVATE else "")


def _rule_above(view: View, path: str) -> str:
    return rule_for(view, path.rpartition("/")[0] or "/")


def _way_to(path: str) -> Iterator[str]:
    """The folders between "/" and a path."""
    at = 0
    while (at := path.find("/", at + 1)) > 0:
        yield path[:at]


def _make_dev(files: dict[str, str]) -> None:
    _cover("/dev")
    os.mkdir("/dev/shm")
    _mount("tmpfs", "/dev/shm", "tmpfs", _NO_SETUID | _NO_DEVICES, b"mode=1777")
    os.mkdir("/dev/pts")
    _mount("devpts", "/dev/pts", "devpts", _NO_SETUID | _NO_EXEC, b"newinstance,ptmxmode=0666,mode=620")
    for name, target in _LINKS.items():
        os.symlink(target, f"/dev/{name}")
    for path, text in files.items():
        file = os.open(f"/dev/.{path.rpartition('/')[2]}", os.O_WRONLY | os.O_CREAT, 0o644)
        os.write(file, text.encode(*_CODING))
        os.close(file)


def _cover(folder: str) -> str:
    _mount("tmpfs", folder, "tmpfs", _NO_SETUID | _NO_DEVICES, b"mode=755")
    return folder


def _bind(source: int, target: str) -> bool:
    """Returns whether it is a folder."""
    is_folder = S_ISDIR(os.fstat(source).st_mode)
    if not os.access(target, os.F_OK, follow_symlinks=False):
        if not os.access(target.rpartition("/")[0], os.F_OK):
            for folder in _way_to(target):
                if not os.access(folder, os.F_OK):
                    os.mkdir(folder)
        (os.mkdir if is_folder else os.mknod)(target)
    _mount(f"fd/{source}", target, "", _BIND | _RECURSIVE)
    return is_folder


def _make_writable(path: str, *, alone: bool) -> None:
    """Unless `alone`, the mounts below it too. What the host has read-only stays so."""
    points = [path]
    if not alone:
        with open("mountinfo", "rb") as table:
            listed = (os.fsdecode(line.split()[4].replace(b"\\040", b" ")) for line in table)
            points += [point for point in listed if is_below(point, path)]
    for point in points:
        with contextlib.suppress(OSError):
            _remount(point, 0)


def _remount(path: str, flags: int) -> None:
    kept = os.statvfs(path).f_flag & (_NO_SETUID | _NO_DEVICES | _NO_EXEC)
    _mount("", path, "", _REMOUNT | _BIND | kept | flags)


def _mount(source: str, target: str, kind: str, flags: int, options: bytes = b"") -> None:
    if _MOUNT(source.encode(*_CODING), target.encode(*_CODING), kind.encode(), flags, options):
        raise OSError(number := ctypes.get_errno(), f"cannot mount {target}: {os.strerror(number)}")

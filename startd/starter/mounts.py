"""Turns a copy of a bubblewrap sandbox's read-only mounts into one job's view."""

import contextlib
import ctypes
import errno
import os
import stat
import struct

from condorlet.startd.starter.identity import libc
from condorlet.startd.starter.messages import Confinement
from condorlet.startd.starter.view import HIDDEN, PRIVATE, WRITE, View, is_below, rule_for

_READ_ONLY, _NO_SETUID, _NO_DEVICES, _NO_EXEC, _REMOUNT, _BIND, _RECURSIVE = 1, 2, 4, 8, 32, 4096, 16384
_MOUNT_SETATTR, _AT_RECURSIVE = 442, 0x8000
_LINKS = {"ptmx": "pts/ptmx", "fd": "/proc/self/fd", "stdin": "fd/0", "stdout": "fd/1", "stderr": "fd/2"}


def make_private_folders(confinement: Confinement, made: list[str]) -> None:
    """Make the job's /tmp and the like in its scratch folder, and add the new folders to `made`.

    Mounting follows links, so none that the job's input or an earlier run has left may be on the way.
    """
    view = confinement.view
    wanted = {path for path, level in view.items() if level == PRIVATE}
    wanted |= {point for path in view if view[path] != HIDDEN and (point := _point_in_private(view, path))}
    for path in sorted(wanted):
        inside, outside = confinement.scratch, ""
        for name in path.split("/")[1:]:
            inside, outside = f"{inside}/{name}", f"{outside}/{name}"
            try:
                mode = os.lstat(inside).st_mode
            except FileNotFoundError:
                if not os.path.isfile(outside):
                    os.mkdir(inside, 0o700)
                    made.append(inside)
                continue
            if not (stat.S_ISREG(mode) if os.path.isfile(outside) else stat.S_ISDIR(mode)):
                raise OSError(errno.ENOTDIR, f"{inside} is to become {outside}, and is not a folder")


def remove_if_empty(made: list[str]) -> None:
    """Once no process of the job is left, remove what it has not used of its private folders."""
    for path in reversed(made):
        with contextlib.suppress(OSError):
            if os.path.realpath(path) == path:
                os.rmdir(path)


def arrange(confinement: Confinement) -> None:
    """Mount the view. The working folder must be this process's own in the host's /proc."""
    view = confinement.view
    # For what the host has mounted since the sandbox was made. Linux has had this call since 5.12.
    attributes = struct.pack("4Q", _READ_ONLY, 0, 0, 0)
    libc.syscall(_MOUNT_SETATTR, -1, b"/", _AT_RECURSIVE, attributes, ctypes.c_size_t(len(attributes)))
    _remount("/proc", 0)
    sources = _open_sources(confinement)
    covers = ["/dev"]
    _make_dev(confinement.files)
    for path in sorted(view.keys() - {"/", "/dev", "/proc"}):
        level, above = view[path], view[rule_for(view, os.path.dirname(path))]
        if path in sources:
            if (point := _point_in_private(view, path)) not in ("", path, *covers):
                covers.append(_cover(point))  # so that the way down is not made in the scratch folder
            _bind(sources[path], path)
            if level in (WRITE, PRIVATE) and not path.startswith("/dev/"):
                _make_writable(path, alone=level == PRIVATE or path == confinement.scratch)
            elif level == WRITE and os.path.isdir(path):
                _make_writable(path, alone=True)
        elif level == HIDDEN and above > HIDDEN and os.path.exists(path):
            if not stat.S_ISDIR((status := os.stat(path)).st_mode):
                _mount(os.devnull, path, "", _BIND)
            elif status.st_uid == os.getuid() or status.st_mode & 0o077:
                covers.append(_cover(path))
    for path in covers:
        _remount(path, _READ_ONLY)
    for path in filter(os.path.exists, confinement.files):
        _mount(f"/dev/.{os.path.basename(path)}", path, "", _BIND)


def _open_sources(confinement: Confinement) -> dict[str, str]:
    """For each path that needs a mount, a name for its source that later mounts cannot hide."""
    view, sources = confinement.view, {}
    for path, level in view.items():
        if level == PRIVATE:
            sources[path] = f"fd/{os.open(confinement.scratch + path, os.O_PATH)}"
        elif level not in (HIDDEN, view[rule_for(view, os.path.dirname(path))]):
            with contextlib.suppress(OSError):  # the job could not have reached it anyway
                sources[path] = f"fd/{os.open(path, os.O_PATH)}"
    return sources


def _make_dev(files: dict[str, str]) -> None:
    _cover("/dev")
    os.mkdir("/dev/shm")
    _mount("tmpfs", "/dev/shm", "tmpfs", _NO_SETUID | _NO_DEVICES, "mode=1777")
    os.mkdir("/dev/pts")
    _mount("devpts", "/dev/pts", "devpts", _NO_SETUID | _NO_EXEC, "newinstance,ptmxmode=0666,mode=620")
    for name, target in _LINKS.items():
        os.symlink(target, f"/dev/{name}")
    for path, text in files.items():
        with open(f"/dev/.{os.path.basename(path)}", "wb") as file:
            file.write(os.fsencode(text))


def _cover(folder: str) -> str:
    _mount("tmpfs", folder, "tmpfs", _NO_SETUID | _NO_DEVICES, "mode=755")
    return folder


def _bind(source: str, target: str) -> None:
    if not os.path.lexists(target):
        os.makedirs(os.path.dirname(target), exist_ok=True)
        (os.mkdir if os.path.isdir(source) else os.mknod)(target)
    _mount(source, target, "", _BIND | _RECURSIVE)


def _make_writable(path: str, *, alone: bool) -> None:
    """Unless `alone`, the mounts below it too. What the host has read-only stays so."""
    points = [path]
    if not alone and os.path.isdir(path):
        with open("mountinfo", "rb") as table:
            listed = (os.fsdecode(line.split()[4].replace(b"\\040", b" ")) for line in table)
            points += [point for point in listed if is_below(point, path)]
    for point in points:
        with contextlib.suppress(OSError):
            _remount(point, 0)


def _remount(path: str, flags: int) -> None:
    kept = os.statvfs(path).f_flag & (_NO_SETUID | _NO_DEVICES | _NO_EXEC)
    _mount("", path, "", _REMOUNT | _BIND | kept | flags)


def _mount(source: str, target: str, kind: str, flags: int, options: str = "") -> None:
    if libc.mount(*map(os.fsencode, (source, target, kind)), ctypes.c_ulong(flags), options.encode()):
        raise OSError(number := ctypes.get_errno(), f"cannot mount {target}: {os.strerror(number)}")


def _point_in_private(view: View, path: str) -> str:
    """The entry of a private folder that leads to a path which is mounted in it; empty if it is in none."""
    above = rule_for(view, path.rpartition("/")[0] or "/")
    while view[above] == HIDDEN and above != "/":  # what is hidden in a private folder is simply not there
        above = rule_for(view, above.rpartition("/")[0] or "/")
    return f"{above}/{path[len(above) + 1 :].partition('/')[0]}" if view[above] == PRIVATE else ""

"""Finds what jobs are to see of this machine: all of it, read-only, but for what is private."""

import contextlib
import os
import pwd
import stat
import sys
from collections import Counter, deque
from collections.abc import Container, Iterator, Mapping
from pathlib import Path

from condorlet.startd.starter.view import HIDDEN, READ, View, access, is_below

_HIDDEN = ("/home", "/root", "/run", "/media", "/tmp", "/var/tmp", "/dev", "/proc")
_NEEDED = (
    *("/etc/resolv.conf", "/run/systemd/resolve", "/run/systemd/userdb", "/run/nscd"),
    *("/run/nvidia", "/run/opengl-driver", "/run/current-system"),
)
"""What name services and drivers keep among hidden things."""
_NOT_SEARCHED = ("/usr", "/sys", "/nix", "/snap", "/cvmfs", "/afs")
_DEEPEST = 4
_MOST_ENTRIES = 1000
"""In one folder. A larger one is taken for data, and only so many are looked at."""
_MOST_FOLDERS = 5000
_MOST_OWN_ENTRIES = 50_000
"""In a folder of the account's own, with all below it. A larger one is hidden whole."""
_MOST_HIDDEN = 64
"""Each takes a mount in every job. Beyond so many, the folders that hold them are hidden."""


def host_view(pool: str, environ: Mapping[str, str]) -> tuple[View, list[str]]:
    """The part of a view that all of a node's jobs share, and the open folders that it hides whole.

    `pool` is the real path of the pool's folder.
    """
    homes = [environ.get("HOME", "")]
    with contextlib.suppress(KeyError):
        homes.append(pwd.getpwuid(os.geteuid()).pw_dir)
    hidden = [*_HIDDEN, *filter(os.path.isabs, homes), pool]
    if os.geteuid():
        hidden += filter(os.path.isabs, (environ.get(name, "") for name in ("TMPDIR", "XDG_RUNTIME_DIR")))
        if os.access(parent := os.path.dirname(pool), os.W_OK):
            hidden.append(parent)  # another pool's folder may come to lie beside ours
    view = dict.fromkeys(filter(os.path.exists, map(os.path.realpath, hidden)), HIDDEN) | {"/": READ}
    whole: list[str] = []
    if os.geteuid():  # Root's jobs have other accounts, so permissions keep them out.
        private, whole = private_files("/", {*view, *map(os.path.realpath, _python_folders(environ))})
        view |= dict.fromkeys((*private, *whole), HIDDEN)
    for path in (*_NEEDED, *_python_folders(environ)):
        if os.path.exists(path) and not any(home and is_below(home, path) for home in homes):
            show(view, path, READ)
    return view, whole


def show(view: View, path: str, level: int) -> None:
    """Allow at least this much with a path. If a hidden link leads to it, it is shown in that place too."""
    real, given = os.path.realpath(path), os.path.normpath(path)
    if given != real and access(view, given) == HIDDEN:
        view[given] = level
    if access(view, real) < level:
        view[real] = level


def behind_closed_folders(view: View) -> list[str]:
    """What a `host_view` shows below a folder that is closed to others, as a Python in /root is."""
    return [
        path
        for path, level in view.items()
        # ~/.local has more than software, and may rely on the home's mode to keep it private.
        if level == READ and Path(path).name != ".local"
        if not all(folder.stat().st_mode & stat.S_IXOTH for folder in Path(path).parents)
    ]


def _python_folders(environ: Mapping[str, str]) -> list[str]:
    active = filter(os.path.isabs, (environ.get(name, "") for name in ("CONDA_PREFIX", "VIRTUAL_ENV")))
    # A virtual environment may name its Python through a link, as uv's do.
    named = os.readlink(sys.executable) if os.path.islink(sys.executable) else ""
    linked = [str(Path(named).parent.parent)] if os.path.isabs(named) and "/bin/" in named else []
    bases = [each for each in linked if os.path.realpath(each) == os.path.realpath(sys.base_prefix)]
    return [sys.prefix, sys.base_prefix, *bases, *active]


def private_files(top: str, settled: Container[str]) -> tuple[set[str], list[str]]:
    """What this account has closed to others, and what all may write; then the folders to hide whole.

    Other accounts' folders are searched only near the top. This account's own are shown only if all that is
    in them has been seen.
    """
    found: set[str] = set()
    whole = []
    pending, left = deque([(top, 1)]), _MOST_FOLDERS
    while pending and (left := left - 1):
        folder, depth = pending.popleft()
        for path, status in _entries(folder, _MOST_ENTRIES):
            if path in settled or path in _NOT_SEARCHED:
                continue
            if _is_private(status):
                found.add(path)
            elif stat.S_ISDIR(status.st_mode) and status.st_uid == os.geteuid():
                below = _private_below(path, settled)
                found.update(below or ())
                whole += [path] * (below is None)
            elif stat.S_ISDIR(status.st_mode) and depth < _DEEPEST:
                pending.append((path, depth + 1))
    while len(found) > _MOST_HIDDEN:
        counts = Counter(map(os.path.dirname, found))
        if not (own := [each for each in counts if each != top and os.access(each, os.W_OK)]):
            break
        whole.append(fullest := max(own, key=lambda each: (counts[each], each.count("/"))))
        found = {path for path in found if not is_below(path, fullest)} | {fullest}
    return found, [path for path in whole if not any(is_below(os.path.dirname(path), each) for each in whole)]


def _private_below(top: str, settled: Container[str]) -> list[str] | None:
    """None if there is too much to look at."""
    found, pending, left = [], [top], _MOST_OWN_ENTRIES
    while pending:
        for path, status in _entries(pending.pop(), left + 1):
            if (left := left - 1) < 0:
                return None
            if path in settled:
                continue
            if _is_private(status):
                found.append(path)
            elif stat.S_ISDIR(status.st_mode):
                pending.append(path)
    return found


def _is_private(status: os.stat_result) -> bool:
    is_folder = stat.S_ISDIR(status.st_mode)
    is_closed = not status.st_mode & (stat.S_IXOTH if is_folder else stat.S_IROTH)
    return (is_closed and status.st_uid == os.geteuid()) or (is_folder and _is_temporary(status))


def _is_temporary(status: os.stat_result) -> bool:
    return bool(status.st_mode & stat.S_ISVTX and status.st_mode & stat.S_IWOTH)


def _entries(folder: str, most: int) -> Iterator[tuple[str, os.stat_result]]:
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        for entry, _ in zip(entries, range(most), strict=False):
            with contextlib.suppress(OSError):
                yield entry.path, entry.stat(follow_symlinks=False)

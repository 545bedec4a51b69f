"""A confined job's view of the file system: a table of real paths, each with the job's access below it.

The longest path that leads to a file decides. The table always has "/".
"""

import errno
import os

HIDDEN, READ, WRITE = range(3)
PRIVATE = -1
"""The host's folder is hidden, and the job gets one from its scratch folder in that place, where it can."""

View = dict[str, int]


def rule_for(view: View, path: str) -> str:
    """The path in the table that decides on an absolute path."""
    while path not in view:
        path = path.rpartition("/")[0] or "/"
    return path


def access(view: View, path: str) -> int:
    """What the job may do with the host's file at a real path."""
    return max(view[rule_for(view, path)], HIDDEN)


def is_below(path: str, folder: str) -> bool:
    """Whether `path` is that folder, or lies in it."""
    return f"{path}/".startswith(folder.rstrip("/") + "/")


def require(view: View, path: str, wanted: int) -> None:
    if access(view, path) < wanted:
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))


def open_within(view: View, path: str, flags: int) -> int:
    """Open a file for a job, if its view allows that. No link can lead elsewhere meanwhile."""
    folder, name = os.path.split(os.path.realpath(path))
    parent = os.open(folder, os.O_PATH | os.O_DIRECTORY)
    try:
        real = os.path.join(os.readlink(f"/proc/self/fd/{parent}"), name)
        require(view, real, WRITE if flags & os.O_ACCMODE else READ)
        descriptor = os.open(name, flags | os.O_NOFOLLOW, 0o666, dir_fd=parent)
    finally:
        os.close(parent)
    if os.path.isdir(descriptor):  # from an open folder, ".." leads to all of the host's
        os.close(descriptor)
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
    return descriptor

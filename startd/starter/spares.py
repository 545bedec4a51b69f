"""Hands a job's untouched /tmp and /var/tmp to the next job. Renaming costs far less than removing.

They wait beside the scratch folders, where no job sees them. All jobs must have one uid.
"""

import contextlib
import itertools
import os
import stat

_AS_MADE = stat.S_IFDIR | 0o700


class Spares:
    """Sets of empty folders. A set is given by its paths in a scratch folder, each after its parent."""

    def __init__(self) -> None:
        self._kept: list[tuple[list[str], str]] = []
        """Each set, and what to put before a path for its place now."""
        self._numbers = itertools.count()

    def keep(self, scratch: str, paths: list[str]) -> bool:
        """Take the folders away if their job, which has no process left, has left no trace in them."""
        prefix = f"{os.path.dirname(scratch)}/.spare{next(self._numbers)}-"
        try:
            if not all(_is_as_made(scratch, path, paths) for path in paths):
                return False
            for top in _tops(paths):
                os.rename(f"{scratch}/{top}", prefix + top)
        except OSError:
            _remove(paths, prefix)
            return False
        self._kept.append((paths, prefix))
        return True

    def move_into(self, scratch: str, paths: list[str]) -> bool:
        """False if there is no such set, or if something in the scratch folder has one of its names."""
        found = next((each for each in self._kept if each[0] == paths), None)
        if not found or any(os.access(f"{scratch}/{top}", 0, follow_symlinks=False) for top in _tops(paths)):
            return False
        self._kept.remove(found)
        try:
            for top in _tops(paths):
                os.rename(found[1] + top, f"{scratch}/{top}")
        except OSError:
            _remove(*found)
            return False
        return True

    def trim(self, most: int) -> None:
        while len(self._kept) > most:
            _remove(*self._kept.pop(0))


def _tops(paths: list[str]) -> list[str]:
    return [path[1:] for path in paths if path.count("/") == 1]


def _is_as_made(scratch: str, path: str, paths: list[str]) -> bool:
    status = os.lstat(folder := scratch + path)
    return (
        path.rpartition("/")[0] in ("", *paths)  # so that no link is on the way
        and (status.st_mode, status.st_gid) == (_AS_MADE, os.getegid())
        and all(f"{path}/{name}" in paths for name in os.listdir(folder))
        # A default ACL would decide the modes of the next job's files. SELinux labels every folder.
        and all(name.startswith("security.") for name in os.listxattr(folder))
    )


def _remove(paths: list[str], prefix: str) -> None:
    for path in reversed(paths):
        with contextlib.suppress(OSError):
            os.rmdir(prefix + path[1:])

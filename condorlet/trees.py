"""Measures and removes folder trees of any depth, such as a job may leave behind.

The standard library's walks recurse, or keep a descriptor or a whole path for each level, so they fail at
about a thousand levels. This one holds one folder open, and climbs back through `..`. Links are not followed.
"""

import contextlib
import os
from collections.abc import Iterator
from typing import NamedTuple

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


class _Level(NamedTuple):
    """A folder on the way from the top to where the walk is."""

    name: str
    status: os.stat_result
    unvisited: list[str]
    """Its subfolders."""


def files_below(top: str | os.PathLike[str]) -> Iterator[tuple[str, os.stat_result]]:
    """The last name and the status of everything but folders. What cannot be read is passed over."""
    for parent, name, is_folder in _walk(os.fspath(top), unlock=False):
        if not is_folder:
            try:
                status = os.lstat(name, dir_fd=parent)
            except OSError:
                continue
            yield name, status


def remove_tree(top: str | os.PathLike[str]) -> bool:
    """Remove it all, even what was made read-only, or the file or link in its place. False if any is left."""
    with contextlib.suppress(OSError):
        os.unlink(top)
    for parent, name, is_folder in _walk(os.fspath(top), unlock=True):
        with contextlib.suppress(OSError):
            (os.rmdir if is_folder else os.unlink)(name, dir_fd=parent)
    with contextlib.suppress(OSError):
        os.rmdir(top)
    return not os.path.lexists(top)


def _walk(top: str, unlock: bool) -> Iterator[tuple[int, str, bool]]:
    """Each entry's open parent, its name, and whether it is a folder. A folder comes after its contents."""
    if (here := _enter(top, None, unlock)) is None:
        return
    try:
        levels = [_Level(top, os.fstat(here), [])]
        yield from _list(here, levels[-1].unvisited)
        while len(levels) > 1 or levels[0].unvisited:
            if levels[-1].unvisited:
                name = levels[-1].unvisited.pop()
                if (below := _enter(name, here, unlock)) is None:
                    yield here, name, True
                    continue
                os.close(here)
                here = below
                levels.append(_Level(name, os.fstat(here), []))
                yield from _list(here, levels[-1].unvisited)
            else:
                name = levels.pop().name
                if (above := _climb(here, levels)) is None:
                    return
                os.close(here)
                here = above
                yield here, name, True
    finally:
        os.close(here)


def _list(folder: int, subfolders: list[str]) -> Iterator[tuple[int, str, bool]]:
    others: list[str] = []
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            (subfolders if entry.is_dir(follow_symlinks=False) else others).append(entry.name)
    return ((folder, name, False) for name in others)


def _enter(name: str, parent: int | None, unlock: bool) -> int | None:
    """With `unlock`, the folder's owner is first given the rights that emptying it takes."""
    try:
        try:
            folder = os.open(name, _FOLDER, dir_fd=parent)
        except PermissionError:
            if not unlock:
                raise
            os.chmod(name, 0o700, dir_fd=parent)
            folder = os.open(name, _FOLDER, dir_fd=parent)
    except OSError:
        return None
    with contextlib.suppress(OSError):
        if unlock and os.fstat(folder).st_mode & 0o700 != 0o700:
            os.fchmod(folder, 0o700)
    return folder


def _climb(here: int, levels: list[_Level]) -> int | None:
    """The last of `levels`. If `here` was moved meanwhile, `..` may lie outside the tree, and is not used."""
    if (above := _enter("..", here, unlock=False)) is not None:
        if os.path.samestat(os.fstat(above), levels[-1].status):
            return above
        os.close(above)
    found = None
    for level in levels:
        parent, found = found, _enter(level.name, found, unlock=False)
        if parent is not None:
            os.close(parent)
        if found is None:
            break
    return found

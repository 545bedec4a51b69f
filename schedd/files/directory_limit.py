"""LIMIT_DIRECTORY_ACCESS: the folders outside which the schedd moves no file for a job. Its calls block."""

import errno
import os
from collections.abc import Sequence
from functools import cached_property

from condorlet.model.transfer.faults import os_error
from condorlet.model.transfer.plan import NULL


class DirectoryLimit:
    """With no `folders` there is no limit. A folder's first `*` stands for any text."""

    def __init__(self, folders: Sequence[str] = ()) -> None:
        self._folders = folders

    def allowing(self, folder: str) -> "DirectoryLimit":
        return DirectoryLimit([*self._folders, folder]) if self._folders else self

    def check(self, path: str) -> None:
        """Raise OSError unless the path, or else the nearest folder above it that exists, is allowed."""
        if not self._folders or (path := os.path.realpath(path)) == NULL:
            return
        while not os.path.lexists(path):
            path = os.path.dirname(path)
        if os.path.isdir(path):
            path = os.path.join(path, "")
        if not any(path.startswith(head) and tail in path[len(head) :] for head, tail in self._patterns):
            raise os_error(errno.EACCES)

    def check_open(self, descriptor: int) -> None:
        self.check(f"/proc/self/fd/{descriptor}")

    @cached_property
    def _patterns(self) -> list[tuple[str, str]]:
        real = (os.path.realpath(each) if os.path.exists(each) else each for each in self._folders)
        prefixes = (each[:-1] if each.endswith("*") else os.path.join(each, "") for each in real)
        return [prefix.partition("*")[::2] for prefix in prefixes]

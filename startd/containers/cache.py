"""A node's pulled images: each is fetched once, and the least recently used go when there are too many."""

import asyncio
import collections
import contextlib
import hashlib
import os
import stat
import tempfile
import weakref
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path

from condorlet.lang.text import as_bytes
from condorlet.startd.launch import scratch
from condorlet.startd.starter.identity import Account

_UNFINISHED = "tmp."


class ImageCache:
    """Each entry is a folder, which appears whole or not at all and never changes afterwards.

    An entry's name is its key, a dot and a random word, so that a fresh pull can stand beside one in use.
    `forget` is called with each entry that is about to go.
    """

    def __init__(
        self, folder: Path, size: int, forget: Callable[[Path], Awaitable[None]] | None = None
    ) -> None:
        self._folder = folder
        self._size = size
        self._forget = forget
        self._users: collections.Counter[Path] = collections.Counter()
        self._locks: weakref.WeakValueDictionary[str, asyncio.Lock] = weakref.WeakValueDictionary()
        folder.mkdir(exist_ok=True)
        folder.chmod(0o711)
        found = sorted(folder.iterdir(), key=lambda entry: entry.lstat().st_mtime)
        self._entries = {_key_of(each): each for each in found if not each.name.startswith(_UNFINISHED)}
        """By key, the least recently used first."""
        self._outdated = set(found) - set(self._entries.values())

    async def take(
        self, name: str, fetch: Callable[[Path], Awaitable[Path]], *, afresh: bool = False
    ) -> Path:
        """The entry for `name`, which stays until `give_back`.

        If there is none, `fetch` is given an empty folder, and returns the part of it that is to be kept.
        """
        key = _key_for(name)
        async with self._locks.setdefault(key, asyncio.Lock()):
            if afresh or key not in self._entries or not self._entries[key].exists():
                work = self.make_folder()
                try:
                    entry = (await fetch(work)).rename(self._folder / f"{key}.{os.urandom(8).hex()}")
                finally:
                    self._outdated.add(work)
                if key in self._entries:
                    self._outdated.add(self._entries[key])
                self._entries[key] = entry
            self._entries[key] = entry = self._entries.pop(key)
            os.utime(entry)
            self._users[entry] += 1
            return entry

    def has(self, name: str) -> bool:
        return _key_for(name) in self._entries

    def make_folder(self) -> Path:
        """An empty folder beside the entries, which stays until `discard`."""
        return Path(tempfile.mkdtemp(prefix=_UNFINISHED, dir=self._folder))

    def discard(self, folder: Path) -> None:
        self._outdated.add(folder)

    def give_back(self, entry: Path) -> None:
        self._users -= collections.Counter([entry])

    async def trim(self) -> None:
        """Remove what is outdated, and the entries beyond the size. Those in use stay."""
        unused = [key for key, entry in self._entries.items() if entry not in self._users]
        evicted = [self._entries.pop(key) for key in unused[: max(len(self._entries) - self._size, 0)]]
        doomed = [*evicted, *(self._outdated - self._users.keys())]
        self._outdated.difference_update(doomed)
        for entry in doomed:
            if self._forget and entry in evicted:
                await self._forget(entry)
            await scratch.remove(entry)


def _key_for(name: str) -> str:
    return hashlib.sha256(as_bytes(name)).hexdigest()


def _key_of(entry: Path) -> str:
    return entry.name.partition(".")[0]


def lend(folder: Path, account: Account | None) -> None:
    """Let a job's account write in a folder of ours."""
    if account:
        os.chown(folder, account.uid, account.gid)


def take_over(work: Path, tree: Path) -> None:
    """Make a tree in a lent folder root's, and readable by all: other accounts will run it."""
    # Root may lack the capability to ignore permissions, so each folder is taken before it is entered.
    pending = [str(tree)]
    os.chown(work, 0, 0)
    while pending:
        os.lchown(path := pending.pop(), 0, 0)
        if not stat.S_ISLNK(mode := os.lstat(path).st_mode):
            os.chmod(path, 0o755 if stat.S_ISDIR(mode) or mode & stat.S_IXUSR else 0o644)
        if stat.S_ISDIR(mode):
            pending += [os.path.join(path, name) for name in os.listdir(path)]


@contextlib.contextmanager
def shown(table: dict[str, bool], folder: Path) -> Iterator[None]:
    """Let confined commands write a folder for a while."""
    table[str(folder)] = True
    try:
        yield
    finally:
        del table[str(folder)]

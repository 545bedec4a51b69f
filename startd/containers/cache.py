"""A node's pulled images: each is fetched once, and the least recently used go when it is full."""

import asyncio
import collections
import contextlib
import hashlib
import math
import os
import stat
import tempfile
import weakref
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path
from typing import NamedTuple, Protocol

from condorlet.errors import CondorletError
from condorlet.lang.text import as_bytes
from condorlet.startd.launch import scratch
from condorlet.startd.starter.identity import Account
from condorlet.trees import files_below

_UNFINISHED = "tmp."


class Limits(NamedTuple):
    """The bounds of a cache, and of one pull."""

    images: int
    kib: float = math.inf
    seconds: float = math.inf

    @property
    def too_large(self) -> str:
        return f"it is larger than the {self.kib / 1024:g} MiB of CONDORLET_IMAGE_CACHE_MB"

    @property
    def too_slow(self) -> str:
        return f"it took more than the {self.seconds:g} s of CONDORLET_IMAGE_PULL_TIMEOUT"


class BeyondLimits(CondorletError):
    """An image is too large, or its pull too slow."""


class Store(Protocol):
    """Where an engine keeps the images, if the entries only stand for them."""

    async def kib_of(self, entry: Path) -> int: ...

    async def forget(self, entry: Path) -> None:
        """Remove the image of an entry that is about to go."""


class ImageCache:
    """Each entry is a folder, which appears whole or not at all and never changes afterwards.

    An entry's name is its key, a dot and a random word, so that a fresh pull can stand beside one in use.
    """

    def __init__(self, folder: Path, limits: Limits, store: Store | None = None) -> None:
        self.limits = limits
        self._folder = folder
        self._store = store
        self._sizes: dict[Path, int] = {}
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
        Raises BeyondLimits. The time runs while another job's pull of the image is awaited too.
        """
        key = _key_for(name)
        try:
            async with asyncio.timeout(self.limits.seconds), self._locks.setdefault(key, asyncio.Lock()):
                if afresh or key not in self._entries or not self._entries[key].exists():
                    entry = await self._fetch(key, fetch)
                    if key in self._entries:
                        self._outdated.add(self._entries[key])
                    self._entries[key] = entry
                self._entries[key] = entry = self._entries.pop(key)
                os.utime(entry)
                self._users[entry] += 1
                return entry
        except TimeoutError:
            raise BeyondLimits(self.limits.too_slow) from None

    async def _fetch(self, key: str, fetch: Callable[[Path], Awaitable[Path]]) -> Path:
        work = self.make_folder()
        try:
            if (kib := await self._measure(kept := await fetch(work))) > self.limits.kib:
                if self._store:
                    await self._store.forget(kept)
                raise BeyondLimits(self.limits.too_large)
            self._sizes[entry := kept.rename(self._folder / f"{key}.{os.urandom(8).hex()}")] = kib
            return entry
        finally:
            self._outdated.add(work)

    async def _measure(self, entry: Path) -> int:
        return await (self._store.kib_of(entry) if self._store else asyncio.to_thread(kib_below, entry))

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
        """Remove what is outdated, and the entries beyond the limits. Those in use stay."""
        for entry in {*self._entries.values()} - self._sizes.keys():  # those of an earlier startd
            self._sizes[entry] = await self._measure(entry)
        kept = {*self._entries.values(), *self._users}
        self._sizes = {entry: kib for entry, kib in self._sizes.items() if entry in kept}
        evicted = []
        for key in [key for key, entry in self._entries.items() if entry not in self._users]:
            if len(self._entries) > self.limits.images or sum(self._sizes.values()) > self.limits.kib:
                evicted.append(self._entries.pop(key))
                self._sizes.pop(evicted[-1], None)
        doomed = [*evicted, *(self._outdated - self._users.keys())]
        self._outdated.difference_update(doomed)
        for entry in doomed:
            if self._store and entry in evicted:
                await self._store.forget(entry)
            await scratch.remove(entry)


def kib_below(folder: Path) -> int:
    return sum(status.st_blocks for _, status in files_below(folder)) // 2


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

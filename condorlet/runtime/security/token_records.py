"""tokens.json: every token that a pool has given out, though not its text. The head's daemons share it."""

import contextlib
import fcntl
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from condorlet.runtime.files import reading_versioned, write_versioned
from condorlet.runtime.rpc.callers import Level
from condorlet.runtime.security.tokens import level_names, levels_named

FORMAT = 1


class IssuedToken(NamedTuple):
    id: str
    name: str
    levels: Level
    issued: int
    expires: int | None
    revoked: bool = False
    key: str = ""
    """For a node: the fingerprint of the key that its name is bound to."""
    uid: int = 0
    """For a member of a login group: their uid. The token is good only while they are a member."""


class TokenRecords:
    def __init__(self, file: Path) -> None:
        self._file = file
        self._version: tuple[int, ...] | None = None
        self._records: dict[str, IssuedToken] = {}

    def records(self) -> Mapping[str, IssuedToken]:
        """The records by id, as they stand now. It costs one `stat` while nothing has changed."""
        try:
            status = os.stat(self._file)
        except FileNotFoundError:
            return {}
        if (version := (status.st_ino, status.st_mtime_ns, status.st_size)) != self._version:
            self._records, self._version = self._read(), version
        return self._records

    @contextlib.contextmanager
    def changing(self) -> Iterator[dict[str, IssuedToken]]:
        """Lock the records for a change. What the block leaves in the dict is on disk when it ends."""
        lock = os.open(self._file.parent, os.O_RDONLY)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield (records := dict(self.records()))
            rows = [record._asdict() | {"levels": level_names(record.levels)} for record in records.values()]
            for row in rows:
                if not row["uid"]:
                    del row["uid"]
            write_versioned(self._file, FORMAT, {"tokens": rows})
        finally:
            os.close(lock)

    def _read(self) -> dict[str, IssuedToken]:
        with reading_versioned(
            self._file,
            FORMAT,
            if_newer="Upgrade condorlet.",
            if_damaged="Restore it, or delete it and give out new tokens.",
        ) as found:
            rows = (IssuedToken(**row | {"levels": levels_named(row["levels"])}) for row in found["tokens"])
            return {record.id: record for record in rows}

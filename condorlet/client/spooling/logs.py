"""Spooled jobs' user logs: read from the schedd, and copied into the files that their submit files name.

The copy of a submit event says that its job is spooled, which tells `condor_wait` to ask for the rest.
Nothing else is kept on this machine: an event is appended unless the file already has it.
"""

import fcntl
import os
import re
import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from condorlet.classad import ClassAd
from condorlet.client.client import Client
from condorlet.errors import CondorletError
from condorlet.model.transfer.disk import open_plain
from condorlet.model.transfer.faults import FILE_ERRORS
from condorlet.model.transfer.spooled import log_name, user_logs
from condorlet.proto import services
from condorlet.proto.internal.spool_pb2 import LogPlace, LogRequest
from condorlet.runtime.rpc.errors import Unavailable

_PAUSE = 0.1
"""Seconds between polls of the schedd."""
_WARN_AFTER = 10.0
_END = b"\n...\n"
_SUBMITTED = re.compile(rb"^((?:000|035) \([^\n<]*<[^\n>]*)>", re.MULTILINE)


class SpooledLog(NamedTuple):
    """One cluster's part of one user log."""

    cluster: int
    name: str


def logs_of(job: ClassAd) -> dict[str, SpooledLog]:
    """A job's user logs, by the path that each has on this machine."""
    return {path: SpooledLog(job.integer("ClusterId"), log_name(path)) for path in user_logs(job)}


class SpooledLogReader:
    """Reads spooled logs from the schedd, and gives out each event once."""

    def __init__(self, client: Client) -> None:
        self._spool = client.connect(services.BlockingSpool, "schedd")
        self._places: dict[SpooledLog, LogPlace] = {}
        self.gone: set[SpooledLog] = set()
        """The logs that the schedd does not have."""

    def new_text(self, logs: Iterable[SpooledLog]) -> Iterator[tuple[SpooledLog, bytes]]:
        """The logs' new events, each whole. Those given out before an Unavailable are not given again."""
        wanted = dict.fromkeys(logs)
        request = LogRequest(
            logs=[self._places.get(log) or LogPlace(cluster=log.cluster, log=log.name) for log in wanted]
        )
        for page in self._spool.read_logs(request):
            if (log := SpooledLog(page.place.cluster, page.place.log)) not in wanted:
                continue
            if page.rewound:
                raise CondorletError(
                    f"The pool's queue has been restored or replaced, so cluster {log.cluster} may be "
                    "another by now. See condor_q, and run this command again."
                )
            if page.gone:
                self.gone.add(log)
            else:
                self._places[log] = LogPlace.FromString(page.place.SerializeToString())
                yield log, page.text


class LogPoller(SpooledLogReader):
    """Polls the schedd for new events. While the schedd is away there are none, and it warns once."""

    def __init__(self, client: Client) -> None:
        super().__init__(client)
        self._due = 0.0
        self._answered = time.monotonic()
        self._has_warned = False

    def poll(self, logs: Iterable[SpooledLog]) -> Iterator[tuple[SpooledLog, bytes]]:
        if time.monotonic() < self._due:
            return
        try:
            yield from self.new_text(logs)
            self._answered = time.monotonic()
        except Unavailable as error:
            if time.monotonic() - self._answered > _WARN_AFTER and not self._has_warned:
                print(f"WARNING: Still waiting for the schedd: {error}", file=sys.stderr)
                self._has_warned = True
        self._due = time.monotonic() + _PAUSE


class LogCopy:
    """A user log on this machine. Several commands may add to it at once."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._offset = 0
        self._unmatched: Counter[int] = Counter()
        """The hashes of the file's events that the schedd has not yet been seen to send."""

    def add(self, log: SpooledLog, text: bytes) -> None:
        def mark(found: re.Match[bytes]) -> bytes:
            return b"%s%sspooled=%s>" % (found[1], b"&" if b"?" in found[1] else b"?", log.name.encode())

        try:
            self._append(_SUBMITTED.sub(mark, text).split(_END)[:-1])
        except FILE_ERRORS as error:
            cause = getattr(error, "strerror", None) or error
            raise CondorletError(f"Cannot write the user log {self._path}: {cause}.") from None

    def _append(self, events: list[bytes]) -> None:
        with open(open_plain(self._path, os.O_RDWR | os.O_APPEND | os.O_CREAT), "rb+") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            file.seek(self._offset)
            *present, torn = file.read().split(_END)
            self._unmatched.update(map(hash, present))
            missing = []
            for event in events:
                if self._unmatched[hash(event)]:
                    self._unmatched[hash(event)] -= 1
                else:
                    missing.append(event + _END)
            text = b"".join(missing)
            # A command that was killed may have left the start of this very text.
            file.write(text.removeprefix(torn))
            file.flush()
            self._offset = file.tell()


def copy_logs(client: Client, paths: dict[SpooledLog, str]) -> list[str]:
    """Bring these files up to date. Returns what went wrong with any of them."""
    reader, copies = SpooledLogReader(client), {path: LogCopy(path) for path in paths.values()}
    failures: dict[str, str] = {}

    def copy() -> None:
        for log, text in reader.new_text(paths):
            try:
                if paths[log] not in failures:
                    copies[paths[log]].add(log, text)
            except CondorletError as error:
                failures[paths[log]] = str(error)

    if paths:
        client.retry(copy)
    return list(failures.values())

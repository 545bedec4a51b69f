"""condorlet logs: show the daemons' logs, merged by time."""

import contextlib
import heapq
import os
import re
import sys
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from condorlet.commands import pool_flags
from condorlet.commands.flags import Flag, Usage
from condorlet.errors import CondorletError

USAGE = Usage(
    "condorlet logs",
    "[--dir <folder>] [-f] [<daemon>...]",
    [pool_flags.DIR, Flag("f|ollow", "", "Go on showing new lines, until the pool stops")],
)

_STAMP = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d+")
_FOLLOW_INTERVAL = 0.2


class _Log:
    """Reads a log's whole lines as they come, through its rotations."""

    def __init__(self, path: Path, label: str) -> None:
        self._path = path
        self._label = label
        self._file: BinaryIO | None = None
        self._unfinished = b""
        self._stamp = ""
        with contextlib.suppress(FileNotFoundError):
            self._file = path.with_name(f"{path.name}.1").open("rb")

    def news(self) -> Iterator[tuple[str, str]]:
        """Each line with its time. The lines of a traceback have that of their first."""
        for raw in self._lines():
            line = raw.decode(errors="surrogateescape")
            if stamp := _STAMP.match(line):
                self._stamp = stamp[0]
            yield self._stamp, self._label + line

    def close(self) -> None:
        if self._file is not None:
            self._file.close()

    def _lines(self) -> Iterator[bytes]:
        with contextlib.suppress(FileNotFoundError):
            if self._file is None or not os.path.samestat(os.fstat(self._file.fileno()), self._path.stat()):
                newer = self._path.open("rb")
                yield from self._drain()
                self.close()
                self._file = newer
        yield from self._drain()

    def _drain(self) -> Iterator[bytes]:
        for piece in self._file or ():
            self._unfinished += piece
            if piece.endswith(b"\n"):
                yield self._unfinished
                self._unfinished = b""


def main(argv: list[str]) -> int:
    arguments = USAGE.parse(argv)
    folder = pool_flags.chosen_folder(arguments)
    if not folder.manifest.exists():
        raise folder.not_running()
    known = sorted(path.stem for path in folder.logs.glob("*.log"))
    names = list(dict.fromkeys(arguments.words)) or known
    for name in names:
        if name not in known:
            raise CondorletError(
                f'The pool has no log named "{name}".\n  It has: {", ".join(known) or "none"}.'
            )
    width = max(map(len, names), default=0)
    with contextlib.ExitStack() as stack:
        logs = [_Log(folder.log_of(name), f"{name:<{width}} | " if len(names) > 1 else "") for name in names]
        for log in logs:
            stack.callback(log.close)
        while "follow" in arguments and folder.is_running():
            _show(logs)
            time.sleep(_FOLLOW_INTERVAL)
        _show(logs)
    return 0


def _show(logs: Iterable[_Log]) -> None:
    for _, line in heapq.merge(*(log.news() for log in logs), key=lambda entry: entry[0]):
        sys.stdout.write(line)
    sys.stdout.flush()

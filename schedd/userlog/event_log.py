"""EVENT_LOG: the site's one log of every job's events, and its rotation."""

import contextlib
import logging
import os
import re
import time
from typing import BinaryIO

from condorlet.lang.config import Config

log = logging.getLogger(__name__)

KEY = ""
"""What stands for the event log where a user log's path otherwise would."""

_END = b"\n...\n"
_HEADER = re.compile(rb"(008 .* Global JobLog: )(ctime=.* sequence=(\d+) size=\d+ .* offset=(\d+) .*)")
_HEADER_WIDTH = 241
_LONGEST_EVENT = 1 << 20


def stamp(when: int) -> str:
    """Unlike a user log's dates, the event log's have no year."""
    return time.strftime("%m/%d %H:%M:%S", time.localtime(when))


class EventLog:
    """A file that cannot be written costs only its events: no job waits for it."""

    def __init__(self, config: Config) -> None:
        self.path = config.get("EVENT_LOG") or ""
        """Empty if the site keeps no event log."""
        self.attributes = config.get("EVENT_LOG_JOB_AD_INFORMATION_ATTRS") or ""
        size = config.integer("EVENT_LOG_MAX_SIZE")
        self._max_size = size if size >= 0 else max(config.integer("MAX_EVENT_LOG", 1_000_000), 0)
        self._rotations = max(config.integer("EVENT_LOG_MAX_ROTATIONS"), 0) if self._max_size else 0
        self._failure = ""

    def append(self, text: bytes, now: float, *, may_repeat: bool) -> None:
        """Write whole events. With `may_repeat`, the first of them may have been written before a crash."""
        try:
            if self.path:
                self._write(self._unwritten(text) if may_repeat else text, now)
            self._failure = ""
        except (OSError, ValueError) as error:
            if str(error) != self._failure:
                log.warning("cannot write EVENT_LOG, so it will lack events: %s", error)
            self._failure = str(error)

    def _write(self, text: bytes, now: float) -> None:
        while text:
            with _open(self.path, "ab") as file:
                size = os.fstat(file.fileno()).st_size
                is_regular = os.path.isfile(self.path)
                rotates = is_regular and self._rotations > 0
                if rotates and size > self._max_size:
                    self._rotate(size)
                    continue
                header = self._header(now) if is_regular and not size else b""
                last = text.find(_END, max(self._max_size - size - len(header), 0)) if rotates else -1
                end = last + len(_END) if last >= 0 else len(text)
                file.write(header + text[:end])
                text = text[end:]

    def _rotated(self, number: int) -> str:
        return f"{self.path}.{'old' if self._rotations == 1 else number}"

    def _rotate(self, size: int) -> None:
        """Note the file's final size in its header, and move it aside."""
        with _open(self.path, "r+b") as file:
            if found := _HEADER.match(file.readline(1024)):
                fields = re.sub(rb" size=\d+", b" size=%d" % size, found[2].rstrip())
                file.seek(found.start(2))
                file.write(fields.ljust(len(found[2]))[: len(found[2])])
        free = next((n for n in range(1, self._rotations) if not os.path.exists(self._rotated(n))), None)
        for number in range(free or self._rotations, 1, -1):
            os.replace(self._rotated(number - 1), self._rotated(number))
        os.replace(self.path, self._rotated(1))

    def _header(self, now: float) -> bytes:
        """The first event of a file. It tells a reader where the file stands among the rotated ones."""
        sequence, offset = 1, 0
        with contextlib.suppress(FileNotFoundError), _open(self._rotated(1), "rb") as before:
            if found := _HEADER.match(before.readline(1024)):
                sequence, offset = int(found[3]) + 1, int(found[4]) + before.seek(0, os.SEEK_END)
        fields = (
            f"ctime={int(now)} id={os.getpid()}.{sequence}.{now:.6f} sequence={sequence} size=0 events=0 "
            f"offset={offset} event_off=0 max_rotation={self._rotations} creator_name=<>"
        )
        return f"008 (-01.-01.-01) {stamp(int(now))} Global JobLog: {fields:{_HEADER_WIDTH}}".encode() + _END

    def _unwritten(self, text: bytes) -> bytes:
        """The text after the log's last event, if that is among it. The schedd is the only writer."""
        for path in filter(os.path.isfile, (self.path, self._rotated(1))):
            with _open(path, "rb") as file:
                file.seek(max(file.seek(0, os.SEEK_END) - _LONGEST_EVENT, 0))
                *events, torn = file.read().split(_END)
            if events:
                _, found, rest = (_END + text).partition(_END + events[-1] + _END)
                return (rest if found else text).removeprefix(torn)
        return text


def _open(path: str, mode: str) -> BinaryIO:
    # Not blocking, so that a FIFO named as the log cannot hang the schedd.
    flags = os.O_NONBLOCK | os.O_NOCTTY
    return open(path, mode, opener=lambda name, usual: os.open(name, usual | flags, 0o664))  # type: ignore[return-value]

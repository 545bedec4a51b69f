"""The log files in the pool folder."""

import contextlib
import logging
from logging.handlers import RotatingFileHandler

from condorlet.folder import PoolFolder

_MAX_BYTES = 10 << 20
_FORMAT = logging.Formatter("%(asctime)s.%(msecs)03d %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S")


class LogFile(RotatingFileHandler):
    """DIR/log/<name>.log. A full file becomes <name>.log.1, in place of the one before.

    A disk that is full or read-only costs log lines, and never stops a daemon.
    """

    def __init__(self, folder: PoolFolder, name: str) -> None:
        path = folder.log_of(name)
        super().__init__(path, "a", _MAX_BYTES, 1, encoding="utf-8", delay=True, errors="backslashreplace")
        self.setFormatter(_FORMAT)

    def close(self) -> None:
        with contextlib.suppress(OSError):
            super().close()

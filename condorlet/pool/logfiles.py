"""The log files in the pool folder."""

import logging
import logging.handlers

from condorlet.folder import PoolFolder

_MAX_BYTES = 10 << 20


def log_handler(folder: PoolFolder, name: str) -> logging.Handler:
    """Writes to DIR/log/<name>.log. A full file becomes <name>.log.1, in place of the one before."""
    handler = logging.handlers.RotatingFileHandler(
        folder.log_of(name), maxBytes=_MAX_BYTES, backupCount=1, encoding="utf-8", errors="backslashreplace"
    )
    handler.setFormatter(
        logging.Formatter("%(asctime)s.%(msecs)03d %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S")
    )
    return handler

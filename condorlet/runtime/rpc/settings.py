"""The settings that gRPC takes only from the environment, given to it without staying there.

gRPC reads them once, as a process makes its first channel or server. If they stayed, `getenv` and every
child process would take them for the user's.
"""

import contextlib
import os
import threading
from collections.abc import Iterator

_SETTINGS = {
    # Its fork handlers can hang a process that spawns another.
    "GRPC_ENABLE_FORK_SUPPORT": "0",
    # Its log lines would land on a command's stderr.
    "GRPC_VERBOSITY": "NONE",
    # Its own resolver knows only DNS and /etc/hosts, and would miss a head that other programs can find.
    "GRPC_DNS_RESOLVER": "native",
}

_lock = threading.Lock()
_unread = dict(_SETTINGS)


@contextlib.contextmanager
def grpc_settings() -> Iterator[None]:
    """Make each channel and server inside this block. A value that the user has set stands."""
    with _lock:
        ours = [name for name in _unread if name not in os.environ]
        for name in ours:
            os.putenv(name, _unread[name])  # unlike os.environ, unseen by a submit on another thread
        try:
            yield
            _unread.clear()
        finally:
            for name in ours:
                os.unsetenv(name)

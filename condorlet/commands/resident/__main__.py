"""A resident's program. The launcher gives it the folder, its name, and its locked file as descriptor 3."""

import atexit
import os
import signal
import sys
import tempfile
import time
from pathlib import Path

from condorlet.client.folder import PoolFolder, residents
from condorlet.commands.main import read_bytes_as_utf8
from condorlet.commands.resident import launcher, preloading, server, worker

_LOCK = 3


def main(sockets: str, name: str) -> int:
    read_bytes_as_utf8()
    folder = PoolFolder(Path(sockets).parents[1])
    launched_at = os.fstat(_LOCK).st_mtime_ns
    # Another name means that PYTHONPATH or an upgrade has given us another condorlet than the launcher's.
    if name != launcher.socket_name(launcher.given_environ()) or not residents.are_wanted(folder):
        return 0
    if residents.remove_dead(folder) > residents.MOST:
        return 0
    for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP, signal.SIGPIPE, signal.SIGXFSZ}:
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    os.umask(0o077)
    fork = worker.Worker()
    atexit.register(fork.report)  # before the imports, so that it runs after their handlers
    with tempfile.TemporaryFile(dir=folder.residents) as printed:
        os.dup2(printed.fileno(), 2)
        sources = preloading.preload()
        os.dup2(1, 2)
        if printed.tell():  # as under PYTHONVERBOSE: a command would have printed that too
            return 0
    if launched_at < sources.last_change() <= time.time_ns():  # what was loaded may be the earlier text
        return 0
    link = server.Server(folder, name, _LOCK).serve()
    return fork.run(link, sources) if link else 0


sys.exit(main(*sys.argv[1:]))

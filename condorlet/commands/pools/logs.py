"""condorlet logs: show the daemons' logs, merged by time."""

import contextlib
import sys
import time
from collections.abc import Iterable

from condorlet.commands.options import pool_flags
from condorlet.commands.options.flags import Flag, Usage
from condorlet.errors import CondorletError
from condorlet.pool.daemons.logfiles import LogReader, merged

USAGE = Usage(
    "condorlet logs",
    "[--dir <folder>] [-f] [<daemon>...]",
    [pool_flags.DIR, Flag("f|ollow", "", "Go on showing new lines, until the pool stops")],
)

_FOLLOW_INTERVAL = 0.2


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
        logs = [
            LogReader(folder.log_of(name), f"{name:<{width}} | " if len(names) > 1 else "") for name in names
        ]
        for log in logs:
            stack.callback(log.close)
        while "follow" in arguments and folder.is_running():
            _show(logs)
            time.sleep(_FOLLOW_INTERVAL)
        _show(logs)
    return 0


def _show(logs: Iterable[LogReader]) -> None:
    sys.stdout.writelines(merged(logs))
    sys.stdout.flush()

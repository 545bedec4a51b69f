"""condorlet ps: list a pool's daemons."""

import json

from condorlet.commands.options import pool_flags
from condorlet.commands.options.flags import Flag, Usage
from condorlet.errors import CondorletError

USAGE = Usage(
    "condorlet ps",
    "[--dir <folder>] [--json]",
    [pool_flags.DIR, Flag("j|son", "", "Print JSON, for programs")],
)

_COLUMNS = ("name", "state", "pid", "address", "restarts", "actor_id")


def main(argv: list[str]) -> int:
    arguments = USAGE.parse_flags(argv)
    folder = pool_flags.chosen_folder(arguments)
    folder.endpoints()
    try:
        table = json.loads(folder.daemons_file.read_bytes())
    except FileNotFoundError:
        raise CondorletError(
            f"The pool is stopping, or has no room to write {folder.daemons_file}."
        ) from None
    if "json" in arguments:
        print(json.dumps(table, indent=2))
        return 0
    rows = [[column.upper() for column in _COLUMNS]]
    rows += [["-" if d[column] is None else str(d[column]) for column in _COLUMNS] for d in table["daemons"]]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())
    return 0

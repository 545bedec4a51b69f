"""condorlet restore: put a backup into a pool's folder, and say what the administrator should look at."""

import shlex
from collections.abc import Iterator
from pathlib import Path

from condorlet.commands.options import pool_flags
from condorlet.commands.options.flags import Usage
from condorlet.commands.output.tables import Layout, fitted, moment, print_lines
from condorlet.pool.backup.restoring import Restored, restore
from condorlet.runtime.security.tokens import level_names

USAGE = Usage("condorlet restore", "<file> [--dir <folder>]", [pool_flags.DIR])

_LAYOUTS = [Layout(heading, "<") for heading in ("ID", "IDENTITY", "ALLOWS", "MADE")]


def main(argv: list[str]) -> int:
    arguments = USAGE.parse(argv)
    if len(arguments.words) != 1:
        raise USAGE.error("name the backup's file")
    folder = pool_flags.chosen_folder(arguments)
    with pool_flags.unwinding_on_signals():
        restored = restore(Path(arguments.words[0]), folder)
    jobs = f"{restored.jobs:,} job{'s' * (restored.jobs != 1)}"
    then = moment(int(restored.label.made))
    print(f"The pool in {folder.path} is as it was at {then}, with {jobs} queued.")
    print("  Jobs that have finished since will run again, and those submitted since are not in the queue.")
    print(f"  The next cluster is {restored.next_cluster}, so that no number is given out twice.")
    if restored.set_aside:
        print(f"  The pool that was here is kept in {restored.set_aside}. Delete it when you are sure.")
    print_lines(_about_tokens(restored))
    print(f"Start it with: condorlet up --dir {shlex.quote(str(folder.path))}")
    return 0


def _about_tokens(restored: Restored) -> Iterator[str]:
    if restored.tokens_are_current:
        yield "Tokens are as this folder last had them: those made since work, and those revoked stay so."
    elif restored.tokens:
        yield "Look at these tokens. Any that you revoked after the backup works again:"
        rows = [
            [each.id, each.name, ",".join(level_names(each.levels)), moment(each.issued)]
            for each in restored.tokens
        ]
        yield from (f"  {line.rstrip()}" for line in fitted(_LAYOUTS, rows))
        yield "  Once the head is up, end one with: condorlet revoke ID"
        yield "  A token made since does not work. Its person needs a new one, and its worker joins again."

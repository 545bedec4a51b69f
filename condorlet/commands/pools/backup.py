"""condorlet backup: write a head's or a local pool's queue, spool, tokens and settings to one file."""

from pathlib import Path

from condorlet.commands.options import pool_flags
from condorlet.commands.options.flags import Usage
from condorlet.pool.backup.saving import back_up

USAGE = Usage("condorlet backup", "<file> [--dir <folder>]", [pool_flags.DIR])


def main(argv: list[str]) -> int:
    arguments = USAGE.parse(argv)
    if len(arguments.words) != 1 or arguments.words[0] in ("", "-"):
        raise USAGE.error("name the file to write")
    folder, file = pool_flags.chosen_folder(arguments), Path(arguments.words[0])
    with pool_flags.unwinding_on_signals():
        back_up(folder, file)
    print(f"The pool in {folder.path} is backed up in {file}.")
    if folder.secrets.exists():
        print("  Keep the file private: it has the pool's keys and everyone's spooled files.")
    return 0

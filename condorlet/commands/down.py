"""condorlet down: stop a pool. Its queue stays in the folder."""

from condorlet.commands import pool_flags
from condorlet.commands.flags import Usage
from condorlet.pool.shutdown import stop_pool

USAGE = Usage("condorlet down", "[--dir <folder>]", [pool_flags.DIR])


def main(argv: list[str]) -> int:
    arguments = USAGE.parse(argv)
    pool_flags.refuse_words(arguments)
    folder = pool_flags.chosen_folder(arguments)
    if stop_pool(folder):
        print(f"The pool in {folder.path} has stopped.")
    else:
        print(f"No pool is running in {folder.path}.")
    return 0

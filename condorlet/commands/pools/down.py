"""condorlet down: stop a pool, a head or a worker. The queue, or the worker's name, stays in the folder."""

from condorlet.client.folder.manifest import WORKER, read_manifest
from condorlet.commands.options import pool_flags
from condorlet.commands.options.flags import Usage
from condorlet.pool.supervisor.shutdown import stop_pool

USAGE = Usage("condorlet down", "[--dir <folder>]", [pool_flags.DIR])


def main(argv: list[str]) -> int:
    arguments = USAGE.parse_flags(argv)
    folder = pool_flags.chosen_folder(arguments)
    noun = "worker" if folder.manifest.exists() and read_manifest(folder).role == WORKER else "pool"
    was_running, failure = stop_pool(folder), folder.last_failure()
    if failure:
        print(f"The {noun} in {folder.path} {'has' if was_running else 'had'} stopped by itself. {failure}")
    elif was_running:
        print(f"The {noun} in {folder.path} has stopped.")
    else:
        print(f"No {noun} is running in {folder.path}.")
    return 0

"""condorlet down: stop a pool, a head or a worker. The queue, or the worker's name, stays in the folder."""

import itertools
import sys

from condorlet.client.folder import PoolFolder
from condorlet.client.folder.manifest import WORKER, read_manifest
from condorlet.commands.options import pool_flags
from condorlet.commands.options.flags import Flag, Usage
from condorlet.pool.supervisor.shutdown import let_jobs_finish, stop_pool

USAGE = Usage(
    "condorlet down",
    "[--peaceful] [--dir <folder>]",
    [Flag("p|eaceful", "", "Start no new job, and stop once the running ones have finished"), pool_flags.DIR],
)


def main(argv: list[str]) -> int:
    arguments = USAGE.parse_flags(argv)
    folder = pool_flags.chosen_folder(arguments)
    noun = "worker" if folder.manifest.exists() and read_manifest(folder).role == WORKER else "pool"
    # A service manager may have started it again by then, and that one is left alone.
    was_running = ("peaceful" in arguments and _wait_for_jobs(folder, noun)) or stop_pool(folder)
    failure = folder.last_failure()
    if failure:
        print(f"The {noun} in {folder.path} {'has' if was_running else 'had'} stopped by itself. {failure}")
    elif was_running:
        print(f"The {noun} in {folder.path} has stopped.")
    else:
        print(f"No {noun} is running in {folder.path}.")
    return 0


def _wait_for_jobs(folder: PoolFolder, noun: str) -> bool:
    """Whether anything was running in the folder."""
    was_running = False
    try:
        for awaited, _ in itertools.groupby(let_jobs_finish(folder)):
            was_running = True
            if awaited:
                print(f"Waiting for {awaited}.", flush=True)
    except KeyboardInterrupt:
        print(
            f"\nThe {noun} still stops once its jobs have finished. Plain `condorlet down` evicts them.",
            file=sys.stderr,
        )
        raise
    return was_running

"""Ends the jobs of a pool that crashed. It is a separate program, so that no command imports a daemon."""

import asyncio
import contextlib
import sys
import tempfile
from pathlib import Path

from condorlet.client.folder import PoolFolder
from condorlet.lang.config import from_text
from condorlet.startd.launch.execute_folder import ExecuteFolder
from condorlet.startd.launch.processes import ProcessLauncher


async def clear(node: Path) -> None:
    """End what a dead node left running and remove its scratch folders, as a launcher does at its start."""
    launcher = ProcessLauncher(node)
    try:
        await launcher.start()
    finally:
        await launcher.stop()
    # Where root's node in a shared pool keeps its scratch folders.
    await asyncio.to_thread(ExecuteFolder(node, from_text("")).close)


def remove_execute_folder(path: Path) -> None:
    """Remove the execute folder of a root node whose own folder, with the link to this one, has gone."""
    with contextlib.suppress(OSError), tempfile.TemporaryDirectory() as node:
        Path(node, "scratch").symlink_to(path)
        ExecuteFolder(Path(node), from_text("")).close()


if __name__ == "__main__":
    for execute in PoolFolder(Path(sys.argv[1])).daemons.glob("*/execute"):
        asyncio.run(clear(execute.parent))

"""condorlet up: start a pool, or resume the one in a folder."""

import contextlib
import os
import shlex
import sys
import time
from pathlib import Path

from condorlet.commands import pool_flags
from condorlet.commands.flags import Flag, Usage
from condorlet.commands.main import HTCONDOR_COMMANDS
from condorlet.errors import CondorletError
from condorlet.folder import NoPool, PoolFolder
from condorlet.pool.host import Host, prepare
from condorlet.pool.layout import AlreadyRunning, read_manifest

USAGE = Usage(
    "condorlet up",
    "[--dir <folder>] [--nodes <count>] [--config <file>]",
    [
        pool_flags.DIR,
        Flag("n|odes", "<count>", "How many nodes: 1 in a new pool, else as many as last time"),
        pool_flags.CONFIG,
    ],
)


def main(argv: list[str]) -> int:
    arguments = USAGE.parse(argv)
    pool_flags.refuse_words(arguments)
    folder = pool_flags.chosen_folder(arguments)
    nodes, config = pool_flags.chosen_nodes(arguments), pool_flags.chosen_config(arguments)
    with pool_flags.unwinding_on_signals():
        while not _is_up(folder):
            # Another command may be starting or stopping this pool; then see how that ends.
            with contextlib.suppress(AlreadyRunning):
                _start(folder, nodes, config)
                _say("is up", folder)
                return 0
            time.sleep(0.05)
    _check_same(folder, nodes, config)
    _say("is already running", folder)
    return 0


def _is_up(folder: PoolFolder) -> bool:
    try:
        folder.endpoints()
    except NoPool:
        return False
    return True


def _start(folder: PoolFolder, nodes: int | None, config: Path | None) -> None:
    with (
        prepare(
            folder,
            nodes=nodes,
            config=config,
            environ=os.environ,
            commands=HTCONDOR_COMMANDS,
            warn=lambda text: print(text, file=sys.stderr),
        ) as pool,
        Host(pool.manifest.nodes) as host,
    ):
        host.start(pool)
        host.detach()


def _check_same(folder: PoolFolder, nodes: int | None, config: Path | None) -> None:
    manifest = read_manifest(folder)
    own_files = (manifest.config, str(folder.config))
    if nodes not in (None, manifest.nodes):
        difference = f"with --nodes {manifest.nodes}"
    elif config is not None and os.path.abspath(config) not in own_files:
        difference = f"with --config {manifest.config}" if manifest.config else "with no --config"
    else:
        return
    raise CondorletError(
        f"The pool in {folder.path} is already running, {difference}.\n"
        f"  To change that, first stop it: condorlet down --dir {shlex.quote(str(folder.path))}"
    )


def _say(state: str, folder: PoolFolder) -> None:
    nodes = read_manifest(folder).nodes
    print(f"The pool in {folder.path} {state}, with {nodes} node{'s' * (nodes > 1)}.")
    print(f'To use it: eval "$(condorlet env --dir {shlex.quote(str(folder.path))})"')

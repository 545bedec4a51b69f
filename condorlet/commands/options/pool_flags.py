"""What the commands that manage pools share: their flags, and how they take being interrupted."""

import contextlib
import os
import signal
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn

from condorlet.client.folder import PoolFolder
from condorlet.client.folder.manifest import MAX_NODES
from condorlet.commands.options.flags import Arguments, Flag

DIR = Flag("d|ir", "<folder>", "The pool's folder; by default that of CONDOR_CONFIG, or else your own")
CONFIG = Flag("c|onfig", "<file>", "An HTCondor configuration file")


def chosen_dir(arguments: Arguments) -> str | None:
    if (name := arguments.value("dir")) == "":
        raise arguments.usage.error("--dir is empty")
    return name


def chosen_folder(arguments: Arguments) -> PoolFolder:
    return PoolFolder.locate(os.environ, chosen_dir(arguments))


def chosen_config(arguments: Arguments) -> Path | None:
    name = arguments.value("config")
    return None if name is None else Path(name)


def chosen_nodes(arguments: Arguments, least: int = 1) -> int | None:
    nodes = arguments.integer("nodes", minimum=least)
    if nodes is not None and nodes > MAX_NODES:
        raise arguments.usage.error(
            f"each node is a process, and {nodes} are more than the {MAX_NODES} allowed"
        )
    return nodes


@contextlib.contextmanager
def unwinding_on_signals() -> Iterator[None]:
    """Ctrl-C, SIGTERM or a hang-up raises SystemExit, once: a second cannot cut the clean-up short."""
    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # as it is under nohup
        numbers.append(signal.SIGHUP)

    def unwind(received: int, _frame: object) -> NoReturn:
        for number in numbers:
            signal.signal(number, signal.SIG_IGN)
        raise SystemExit(128 + received)

    earlier = {number: signal.signal(number, unwind) for number in numbers}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)

"""Runs an engine's commands for a job before the job itself: a pull, an unpacking or a test."""

import asyncio
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import cast

from condorlet.errors import CondorletError
from condorlet.startd.containers.engines import last_words
from condorlet.startd.launch import scratch
from condorlet.startd.launch.failures import NotStarted
from condorlet.startd.launch.launcher import Launch, LaunchListener
from condorlet.startd.launch.starter_client import StarterClient
from condorlet.startd.starter.messages import Command, Kill, Measurement

_LOG = "engine.log"
_TAIL = 4096


class Helper:
    """Runs commands as the starter's children, with the job's rights and confinement."""

    def __init__(self, starter: StarterClient, launch: Launch) -> None:
        self._starter = starter
        self._launch = launch
        self._number = 0
        self._most_kib = math.inf
        self._stopped_because = ""

    async def run(
        self,
        argv: Sequence[str],
        environment: dict[str, str],
        folder: Path,
        *,
        log_in: Path | None = None,
        network: bool = False,
        most_kib: float = math.inf,
    ) -> str:
        """Run a command in a folder that it may write. Gives why it failed; empty if it did not.

        What a confined command says can be read only if `log_in` is in the scratch folder.
        """
        log = (log_in or folder) / _LOG
        command = Command(list(argv), dict(environment), str(folder), os.devnull, str(log), str(log))
        self._most_kib, self._stopped_because = most_kib, ""
        confined = self._launch.confine(command, network=network)
        self._number, ended = self._starter.spawn(confined, cast(LaunchListener, self))
        try:
            ending = await asyncio.shield(ended)
        except NotStarted as failure:
            return f"cannot run {argv[0]}: {os.strerror(failure.number)}"
        except asyncio.CancelledError:
            await self._starter.kill_and_wait(self._number, ended)
            raise
        if ending.HasField("signal"):
            return self._stopped_because or f"{argv[0]} was killed by signal {ending.signal}"
        return "" if ending.code == 0 else await tail(self._launch, log) or f"exit code {ending.code}"

    def started(self) -> None:
        """The job has not started yet."""

    def used(self, measured: Measurement) -> None:
        if measured.resident_kib > self._most_kib:
            self.stop(f"the engine used more than {self._most_kib / 1024:.0f} MiB of memory")

    def stop(self, cause: str) -> None:
        self._stopped_because = cause
        self._starter.send(Kill(self._number))


async def tail(launch: Launch, path: Path) -> str:
    """The last lines of a file that the job could have replaced; empty if it cannot be read."""
    try:
        data, _ = await launch.rights.in_thread(scratch.read_part, path, -1, _TAIL, launch.rights)
    except CondorletError:
        return ""
    return last_words(data.decode(errors="replace"))

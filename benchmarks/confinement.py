"""What confinement adds to a job. Real nodes, one for each means, take turns at the same short job."""

import asyncio
import os
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest.mock import Mock

from condorlet.classad import ClassAd
from condorlet.errors import InputError
from condorlet.lang.config import from_text
from condorlet.runtime.clock import Clock
from condorlet.startd.launch.launcher import Launch
from condorlet.startd.launch.processes import ProcessLauncher
from condorlet.startd.launch.shared_pool import shared_pool_launcher
from condorlet.startd.site import plugins
from condorlet.startd.slots import layout, settings
from condorlet.startd.slots.slot import Slot

_JOB = {"Cmd": "/bin/true", "Iwd": "/", "Owner": "ann", "JobUniverse": 5, "FileSystemDomain": "elsewhere"}


class _Listener:
    def __getattr__(self, name: str) -> Any:
        return lambda *_, **__: None


def confinement(scale: float) -> Iterator[tuple[str, float]]:
    with tempfile.TemporaryDirectory() as folder:
        times = asyncio.run(_take_turns(Path(folder), max(int(400 * scale), 5)))
    plain, *_ = medians = [1000 * statistics.median(each) for each in times.values()]
    yield "A job from its scratch folder to its clearing up, unconfined (ms)", plain
    for means, median in list(zip(times, medians, strict=True))[1:]:
        yield f"Added by {means} (ms)", median - plain
        yield f"With {means}, as a multiple", median / plain


async def _take_turns(folder: Path, rounds: int) -> dict[str, list[float]]:
    nodes: dict[str, tuple[ProcessLauncher, Slot]] = {}
    try:
        for means in ("none", "bubblewrap", "landlock"):
            try:
                nodes[means] = await _start(folder / means, means)
            except InputError as error:
                print(error)
        assert len(nodes) > 1, "this machine has no means of confinement"
        times: dict[str, list[float]] = {means: [] for means in nodes}
        for attempt in range(1, rounds + 1):
            for means, node in nodes.items():
                times[means].append(await _run(*node, attempt))
        return times
    finally:
        for launcher, _ in nodes.values():
            await launcher.stop()


async def _start(folder: Path, means: str) -> tuple[ProcessLauncher, Slot]:
    folder.mkdir()
    config = from_text(f"CONDORLET_CONFINEMENT = {means}")
    launcher = shared_pool_launcher(folder, config, os.environ)
    machine = launcher.machine()
    (plan,) = layout.plan(config, machine).slots
    slot = Slot("slot1@node", plan, 0)
    slot.configure(ClassAd(), settings.read(config, plan, [], machine.home, plugins.rules_from(config, None)))
    await launcher.start()
    return launcher, slot


async def _run(launcher: ProcessLauncher, slot: Slot, attempt: int) -> float:
    job, unused = ClassAd(_JOB), Mock()
    launch = Launch(launcher.plan(attempt, job), attempt, job, slot, unused, unused, Clock(), _Listener())
    began = time.perf_counter()
    ending = await launch.run()
    await launch.close()
    assert ending is not None and ending.HasField("code") and ending.code == 0
    return time.perf_counter() - began

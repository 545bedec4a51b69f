"""The pool that a history is replayed on: the site's config, and its nodes."""

from __future__ import annotations

import contextlib
import itertools
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from condorlet.analysis.check.player import NO_LOGS
from condorlet.analysis.check.sources import InertSources
from condorlet.analysis.replay.jobs import RecordedJob
from condorlet.classad import ClassAd
from condorlet.lang.config import Config
from condorlet.lang.config.reading import ConfigInputs
from condorlet.lang.macros import read_text
from condorlet.pool.simulation import SimulatedEngine
from condorlet.startd.scripted.launcher import CPUS, DISK_KIB, MEMORY_MIB

MOST_NODES = 5000
_USUAL_NODES, _MOST_GUESSED_NODES = 10, 100
_NO_RECORDS = "CONDORLET_MAX_HISTORY_JOBS = 1\nJOB_EPOCH_HISTORY =\nEVENT_LOG =\nSCHEDD.EVENT_LOG ="


class SiteConfig(NamedTuple):
    """A config file, or a config's text. With no text, the pool has HTCondor's defaults."""

    name: str = ""
    text: str = ""
    file: Path | None = None

    @classmethod
    def from_file(cls, file: Path | str) -> SiteConfig:
        return cls(str(file), read_text(Path(file)), Path(file))

    def read(self) -> Config:
        environ = {
            name: value for name, value in os.environ.items() if not name.upper().startswith("_CONDOR_")
        }
        return Config(ConfigInputs(self.text, self.name, self.file, environ, InertSources()), "TOOL", "", {})


class Site(NamedTuple):
    config: SiteConfig
    nodes: int
    defaults: dict[str, str]
    """Knobs that count where the config does not set them."""
    machines: Sequence[str] = ()
    """The config of each node, where the real machines are known. They take the place of `nodes`."""

    def start(self, *, limits_disk: bool = False) -> SimulatedEngine:
        config = self.config.read()
        defaults = self.defaults | {
            "STARTD_ENFORCE_DISK_LIMITS": str(limits_disk),
            "MAX_JOBS_PER_OWNER": str(2**31 - 1),  # a table with no times is submitted all at once
        }
        lines = [f"{knob} = {value}" for knob, value in defaults.items() if config.place(knob) is None]
        config = config.followed_by("\n".join([*lines, _NO_RECORDS]))
        if config.words("JOB_TRANSFORM_NAMES"):
            config = config.followed_by(NO_LOGS)
        engine = SimulatedEngine(config, 0 if self.machines else self.nodes, faultless=True)
        try:
            for machine in self.machines:
                engine.add_node(machine)
        except BaseException:
            engine.close()
            raise
        return engine

    def slots(self) -> list[ClassAd]:
        with contextlib.closing(self.start()) as engine:
            return slots_of(engine)


def slots_of(engine: SimulatedEngine) -> list[ClassAd]:
    """The slots of a pool that runs no job yet."""
    return list(engine.client.ads("Machine"))


def node_size(jobs: Sequence[RecordedJob]) -> dict[str, int]:
    """The knobs for the simulated pool's usual node, doubled until it holds the largest of the jobs."""
    ads = {id(job.ad): job.ad for job in jobs}.values()

    def doubled(size: int, request: str, *needs: int) -> int:
        largest = max(size, *needs, *(ad.integer(request) for ad in ads))
        return size << math.ceil(math.log2(largest / size))

    size = {
        "NUM_CPUS": doubled(CPUS, "RequestCpus"),
        "MEMORY": doubled(MEMORY_MIB, "RequestMemory", max(job.memory for job in jobs)),
        "DISK": doubled(DISK_KIB, "RequestDisk", max(job.disk for job in jobs)),
    }
    gpus = max(ad.integer("RequestGPUs") for ad in ads)
    return size | {"MACHINE_RESOURCE_GPUs": gpus} if gpus > 0 else size


def node_count(jobs: Sequence[RecordedJob], size: dict[str, int]) -> int:
    """Enough nodes for the history's busiest moment, if it tells when its jobs ran."""
    if not any(job.started or job.arrival for job in jobs):
        return _USUAL_NODES
    changes = []
    for job in jobs:
        began, memory = job.started or job.arrival, max(job.ad.integer("RequestMemory"), job.memory)
        share = max(job.ad.integer("RequestCpus", 1) / size["NUM_CPUS"], memory / size["MEMORY"])
        changes += [(began, share), (began + job.seconds, -share)]
    peak = max(itertools.accumulate(share for _, share in sorted(changes)))
    return min(max(math.ceil(round(peak, 6)), 1), _MOST_GUESSED_NODES)

"""The step for ASSIGN_CPU_AFFINITY, which binds a job to as many of the node's cores as its slot has."""

import math
import os
from collections import Counter

from condorlet.classad import is_true
from condorlet.proto.claims_pb2 import Exit
from condorlet.startd.launch.launcher import Launch, Rest


class Cores:
    """A node's cores. Jobs share one only if the node advertises more CPUs than it has."""

    def __init__(self) -> None:
        self._jobs_on: Counter[int] = Counter()

    async def assign(self, launch: Launch, rest: Rest) -> Exit | None:
        rule, slot = launch.slot.settings.confinement.affinity, launch.slot.ad
        if rule is None or not is_true(rule.evaluate(launch.job, slot, launch.clock.now())):
            return await rest()
        freest = sorted(os.sched_getaffinity(0), key=lambda core: (self._jobs_on[core], core))
        cores = freest[: max(math.ceil(slot.number("Cpus")), 1)]
        launch.command = launch.command._replace(cpus=cores)
        self._jobs_on.update(cores)
        try:
            return await rest()
        finally:
            self._jobs_on.subtract(cores)

"""The launcher that plays scripted outcomes in place of jobs' processes and files."""

import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path

from condorlet.classad import UNDEFINED, ClassAd, Expr, Value, parse, unparse
from condorlet.model import outcomes
from condorlet.proto.claims_pb2 import Exit
from condorlet.runtime.daemon.context import Context
from condorlet.startd.launch import steps
from condorlet.startd.launch.launcher import Launch, Launcher, LaunchPlan, Rest, Runtime, Step
from condorlet.startd.machine import detect
from condorlet.startd.scripted.runtime import ScriptedRuntime

CPUS, MEMORY_MIB, DISK_KIB = 8, 32 << 10, 1 << 30
"""The size of a node that has no machine under it, where its config gives none."""

CONTAINER_ABILITIES = (
    *("HasContainer", "HasDocker", "HasSingularity", "HasDockerURL", "HasSIF", "HasSandboxImage"),
    "DockerNetworks",
)
"""What a job asks of a container engine. A scripted job starts none, so for it every node has them all."""


class ScriptedLauncher:
    """Plays each job's script, and passes a job that has none to the `real` launcher, if there is one.

    `crash` ends this startd at once. `runtime_for` may give a job a runtime that needs no files.
    """

    def __init__(
        self,
        context: Context,
        real: Launcher | None,
        crash: Callable[[], object],
        runtime_for: Callable[[ClassAd], Runtime | None] = lambda _: None,
    ) -> None:
        self.context = context
        self.playing: dict[int, ScriptedRuntime] = {}
        """The scripted attempts that are on the node, by number."""
        self._real = real
        self._crash = crash
        self._runtime_for = runtime_for
        context.clock.after_jump = self._publish_usage

    def machine(self) -> detect.Machine:
        machine = self._real.machine() if self._real else _simulated_machine()

        async def probe() -> detect.Attributes:
            assert machine.probe is not None
            return _with_stand_ins(await machine.probe())

        attributes = _with_stand_ins(machine.attributes)
        return dataclasses.replace(machine, attributes=attributes, probe=probe if machine.probe else None)

    async def start(self) -> None:
        if self._real:
            await self._real.start()

    async def stop(self) -> None:
        for runtime in self.playing.values():
            runtime.kill()
        if self._real:
            await self._real.stop()

    def trouble(self) -> str:
        return self._real.trouble() if self._real else ""

    def set_deadline(self, deadline: float) -> None:
        if self._real:
            self._real.set_deadline(deadline)

    def plan(self, attempt: int, job: ClassAd) -> LaunchPlan:
        is_scripted = outcomes.is_scripted(job)
        if self._real and not is_scripted:
            return self._real.plan(attempt, job)
        scratch = self.context.folder / "execute" / f"dir_{attempt}"
        if other := self._runtime_for(job):
            return LaunchPlan(scratch, [steps.build_command, steps.restart_at_checkpoints], other)
        runtime = ScriptedRuntime(self.context, job, self._crash)
        planned: list[Step] = [functools.partial(self._load, runtime), *steps.standard(runtime.make_sandbox)]
        # Whoever scripts a job to overfill its disk is testing the limit.
        return LaunchPlan(scratch, planned, runtime, limits_disk=is_scripted)

    async def _load(self, runtime: ScriptedRuntime, launch: Launch, rest: Rest) -> Exit | None:
        """The step that takes the place of the scratch folder's: it reads the job's script."""
        runtime.load_script(launch)
        self.playing[launch.attempt] = runtime
        try:
            return await rest()
        finally:
            del self.playing[launch.attempt]

    def _publish_usage(self, for_people: bool) -> None:
        for runtime in list(self.playing.values()):
            runtime.publish_usage(for_people=for_people)


def _with_stand_ins(attributes: detect.Attributes) -> detect.Attributes:
    detected = {name: attributes.get(name, UNDEFINED) for name in CONTAINER_ABILITIES}
    lacking = {name: _stand_in(name, value) for name, value in detected.items() if value is not True}
    return {**attributes, **lacking}


def _stand_in(ability: str, detected: Value | Expr) -> Expr:
    """An expression that gives a scripted job what it asks for, and any other what was detected."""
    wanted = "TARGET.DockerNetworkType" if ability == "DockerNetworks" else "true"
    return parse(f"TARGET.{outcomes.ATTRIBUTE} is undefined ? {unparse(detected)} : {wanted}")


@functools.cache
def _simulated_machine() -> detect.Machine:
    """A machine with this one's architecture and system, since those are what submit asks for."""
    attributes = detect.this_machine(Path("/")).attributes
    return detect.Machine(CPUS, MEMORY_MIB, DISK_KIB, MEMORY_MIB << 10, attributes=attributes)

"""The launcher that runs a job in its image if it names one, and otherwise leaves it as it is."""

import dataclasses
import functools
import logging
from collections.abc import Mapping
from pathlib import Path

from condorlet.classad import ClassAd
from condorlet.lang.codes import Reason
from condorlet.lang.config import Config
from condorlet.lang.config.unsupported import CONTAINER_KNOB
from condorlet.model.job_terms import runs_beside_schedd
from condorlet.proto.claims_pb2 import Exit
from condorlet.runtime.daemon.background import BackgroundTask
from condorlet.startd.containers.apptainer import Apptainer
from condorlet.startd.containers.cache import ImageCache, Limits
from condorlet.startd.containers.docker import Docker, DockerJob, DockerRuntime
from condorlet.startd.containers.engines import Engines
from condorlet.startd.launch import scratch, steps, wrapper
from condorlet.startd.launch.launcher import CannotRun, Launch, LaunchPlan, Lost, Rest
from condorlet.startd.launch.processes import ProcessLauncher
from condorlet.startd.machine.detect import Machine

log = logging.getLogger(__name__)

_IMAGES = frozenset({"containerimage", "dockerimage", "singularityimage"})
_DOCKER_URL = "docker://"


class ContainerLauncher:
    """Adds the machine's container engines to a launcher. `environ` is the node's own."""

    def __init__(
        self, launcher: ProcessLauncher, folder: Path, config: Config, environ: Mapping[str, str]
    ) -> None:
        self._launcher = launcher
        self._folder = folder.resolve()
        self._config = config
        self._machine = launcher.machine()
        self._engines = Engines(
            config, environ, str(self._machine.attributes.get("CondorletConfinement", ""))
        )
        self._docker = Docker(self._engines, self._folder / "containers")
        self._on_host = config.boolean(CONTAINER_KNOB, False)
        self._caches: dict[str, ImageCache] = {}
        self._trimmer = BackgroundTask("removing cached images", self._trim)
        self.trouble = launcher.trouble
        self.set_deadline = launcher.set_deadline

    def machine(self) -> Machine:
        attributes = {**self._machine.attributes, **self._engines.attributes()}
        return dataclasses.replace(self._machine, attributes=attributes, probe=self._probe)

    async def _probe(self) -> Mapping[str, str | int | bool]:
        await self._engines.probe()
        for name, engine in (
            ("Apptainer", self._engines.apptainer),
            ("podman or Docker", self._engines.docker),
        ):
            log.info("%s: %s", name, engine.version or f"not used; {engine.why_not}")
        return self._engines.attributes()

    async def start(self) -> None:
        await self._launcher.start()
        await self._docker.remove_leftovers()

    async def stop(self) -> None:
        await self._engines.stop()
        await self._trimmer.stop()
        await self._launcher.stop()

    def plan(self, attempt: int, job: ClassAd) -> LaunchPlan:
        plan = self._launcher.plan(attempt, job)
        if not job.may_have(_IMAGES) or self._on_host or runs_beside_schedd(job):
            return plan
        runtime = DockerRuntime(self._launcher.starter)
        # The site's wrapper runs on the host, around the engine.
        planned = [step for step in plan.steps if step is not wrapper.wrap]
        at = planned.index(steps.restart_at_checkpoints)
        planned[at:at] = [functools.partial(self._contain, runtime), wrapper.wrap]
        return plan._replace(steps=planned, runtime=runtime)

    async def _contain(self, runtime: DockerRuntime, launch: Launch, rest: Rest) -> Exit | None:
        """The step that gets the job's image ready, and changes its command to one that enters it."""
        if not (image := _image_of(launch)):
            return await rest()
        was_probed = self._engines.is_probed
        await self._engines.probe()
        launch.cleanups.append(self._trim_soon)
        apptainer, docker, starter = self._engines.apptainer, self._engines.docker, self._launcher.starter
        wants_docker = launch.job.boolean("WantDocker")
        engine = self._engines.for_docker_universe if wants_docker else apptainer
        try:
            if (
                apptainer.program
                and engine is apptainer
                and (not wants_docker or image.startswith(_DOCKER_URL))
            ):
                images, runtime.in_container = self._cache("images", launch), True
                return await Apptainer(launch, self._engines, starter, images, self._config).run(image, rest)
            if docker.program and image.startswith(_DOCKER_URL):
                runtime.job = DockerJob(launch, self._docker, starter, self._cache("pulled", launch))
                return await runtime.job.run(image.removeprefix(_DOCKER_URL), rest)
        except OSError as error:
            raise scratch.unusable(launch, error) from None
        finally:
            runtime.job = None
        why_not = engine.why_not or "only a registry has Docker's images"
        reason = f"Cannot run image {image} on {launch.slot.name}: {why_not}"
        if not was_probed:  # It was matched with an engine that has only now been seen to fail.
            raise Lost(reason, Reason.JobNotStarted)
        raise CannotRun(reason, Reason.InvalidDockerImage if wants_docker else Reason.SingularityTestFailed)

    def _cache(self, name: str, launch: Launch) -> ImageCache:
        if name not in self._caches:
            # A job's own account cannot enter the node's folder.
            folder = (launch.scratch.parent if launch.rights.account else self._folder) / name
            limits = Limits(
                self._config.integer("DOCKER_IMAGE_CACHE_SIZE"),
                self._config.number("CONDORLET_IMAGE_CACHE_MB") * 1024,
                self._config.number("CONDORLET_IMAGE_PULL_TIMEOUT"),
            )
            self._caches[name] = ImageCache(folder, limits, self._docker if name == "pulled" else None)
        return self._caches[name]

    async def _trim_soon(self) -> None:
        self._trimmer.wake()

    async def _trim(self) -> None:
        for cache in list(self._caches.values()):
            await cache.trim()


def _image_of(launch: Launch) -> str:
    """The image that a job names, with the scheme of a registry if it is in one; empty if it names none."""
    job, slot = launch.job, launch.slot.ad
    if name := job.string("SingularityImage", target=slot) or job.string("ContainerImage", target=slot):
        return name
    name = job.string("DockerImage", target=slot)
    return name and _DOCKER_URL + name.removeprefix(_DOCKER_URL)

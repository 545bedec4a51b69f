"""Runs a job through podman or Docker, which read the same commands. Only an unconfined node uses them.

The images are in the account's own store, so that a job can name one that was built there. podman's
processes descend from the starter, which measures and kills them as it does any job's. Docker's belong to
its daemon, so Docker is asked to limit, pause and remove them.
"""

import asyncio
import contextlib
import functools
import os
import re
import shutil
from collections.abc import Callable
from pathlib import Path
from signal import SIGCONT, SIGKILL, SIGSTOP

from condorlet.classad import ClassAd
from condorlet.errors import CondorletError
from condorlet.lang.codes import Reason
from condorlet.lang.text import as_bytes
from condorlet.proto.claims_pb2 import Exit
from condorlet.startd.containers import cache, mounts
from condorlet.startd.containers.engines import Engines, ask, last_words
from condorlet.startd.containers.helper import Helper, tail
from condorlet.startd.launch.launcher import CannotRun, Launch, Rest
from condorlet.startd.launch.processes import HostRuntime
from condorlet.startd.launch.sessions import NotYet, Wish
from condorlet.startd.launch.starter_client import StarterClient
from condorlet.startd.starter.messages import Command, Measurement

_ON_LOOPBACK = re.compile(r"(localhost|127\.\d+\.\d+\.\d+)(:\d+)?/")
_IN_A_FILE = re.compile(r"[^\s#=*]+=[^\r\n]{0,60000}")
_HYBRID_CGROUPS = "/sys/fs/cgroup/unified"
_NAME = "name"


class Docker:
    """A node's podman or Docker. A file in `folder` stands for each container that may exist."""

    def __init__(self, engines: Engines, folder: Path) -> None:
        self._engines = engines
        self.folder = folder

    @property
    def is_podman(self) -> bool:
        return self._engines.docker.is_podman

    @property
    def environment(self) -> dict[str, str]:
        return self._engines.environment(self._engines.docker, as_account=True)

    def argv(self, *words: str) -> list[str]:
        options = ["--log-level=error"]
        if self.is_podman and os.path.isdir(_HYBRID_CGROUPS) and shutil.which("runc"):
            options.append("--runtime=runc")  # crun, which podman prefers, refuses such a machine
        return [self._engines.docker.program, *options, *words]

    async def ask(self, *words: str) -> tuple[int, str]:
        return await ask(self.argv(*words), self.environment)

    async def remove(self, name: str) -> None:
        await self.ask("rm", "--force", "--volumes", *["--time=0"] * self.is_podman, name)
        (self.folder / name).unlink(missing_ok=True)

    async def remove_leftovers(self) -> None:
        """Remove the containers of an earlier startd."""
        if names := os.listdir(self.folder) if self.folder.exists() else []:
            await self._engines.probe()
        for name in names if self._engines.docker.program else ():
            await self.remove(name)

    async def kib_of(self, entry: Path) -> int:
        """The size of an image that this node has pulled, with the layers that others share."""
        with contextlib.suppress(OSError, ValueError):
            name = os.fsdecode((entry / _NAME).read_bytes())
            return int((await self.ask("image", "inspect", "--format={{.Size}}", name))[1]) // 1024
        return 0

    async def forget(self, entry: Path) -> None:
        """Remove an image that this node has pulled. The engine refuses while a container uses it."""
        with contextlib.suppress(OSError):
            await self.ask("rmi", os.fsdecode((entry / _NAME).read_bytes()))


class DockerJob:
    """One attempt's use of podman or Docker."""

    def __init__(
        self, launch: Launch, docker: Docker, starter: StarterClient, images: cache.ImageCache
    ) -> None:
        self._launch = launch
        self._docker = docker
        self._images = images
        self._helper = Helper(starter, launch)
        self._name = (
            f"HTCJob{launch.job.integer('ClusterId')}_{launch.job.integer('ProcId')}_{os.urandom(8).hex()}"
        )
        self._signalling: asyncio.Task[None] | None = None
        self._create: list[str] = []
        self._variables = b""
        self._environment = docker.environment

    async def run(self, image: str, rest: Rest) -> Exit | None:
        """Run the rest of the launch with a command that starts this job's container."""
        launch = self._launch
        if not await launch.transfer(self._pull(image)) or launch.is_leaving:
            return None
        self._create = self._docker.argv("create", *self._options(image))
        attached = ["--attach", *["--interactive"] * (launch.command.stdin != os.devnull)]
        argv = self._docker.argv("start", *attached, self._name)
        launch.command = launch.command._replace(argv=argv, environment=self._environment)
        return await rest()

    async def create(self) -> None:
        (record := self._docker.folder / self._name).parent.mkdir(0o700, exist_ok=True)
        record.write_bytes(self._variables)
        status, said = await ask(self._create, self._environment)
        if status:
            raise CannotRun(f"Unable to Launch Container: {last_words(said)}", Reason.InvalidDockerImage)

    async def review(self, ending: Exit) -> None:
        """Tell the engine's failure from the job's, and report a kill by Docker's own memory limit."""
        launch = self._launch
        if not ending.code or launch.is_leaving:
            return
        _, said = await self._docker.ask(
            "inspect", "--format={{.State.Status}} {{.State.OOMKilled}}", self._name
        )
        if said.startswith(("created", "configured", "initialized")):
            cause = await tail(launch, Path(launch.command.stderr)) or f"the engine exited with {ending.code}"
            launch.last_exit = None
            raise CannotRun(f"Unable to Launch Container: {cause}", Reason.InvalidDockerImage)
        if said.split()[1:] == ["true"]:
            launch.listener.used(Measurement((self._limit() + 1) * 1024))

    async def session_argv(self, wish: Wish) -> list[str]:
        """The command that runs a session in the container."""
        launch = self._launch
        if not self._docker.is_podman:
            raise CondorletError(
                "A job in a Docker container cannot be entered: Docker would let the session's processes "
                "outlive the connection.\n  A node with podman or Apptainer has no such limit."
            )
        status, pid = await self._docker.ask("inspect", "--format={{.State.Pid}}", self._name)
        if status or not pid.strip().isdigit() or not int(pid):
            raise NotYet("The job's container is not running.")
        argv = wish.argv(launch.slot.name, "none" if launch.job.boolean("InteractiveJob") else pid.strip())
        options = ["--interactive", "--detach-keys=", *["--tty"] * bool(wish.window)]
        return self._docker.argv("exec", *options, self._name, *argv)

    async def remove(self) -> None:
        if self._signalling:
            await self._signalling
        await self._docker.remove(self._name)

    def signal(self, number: int, *, to_all: bool, otherwise: Callable[[], object]) -> bool:
        """Have the engine signal the container, since its client may pass nothing on.

        False if that is for the starter. `otherwise` is called if the container has not started.
        """
        if to_all and self._docker.is_podman:
            return False
        verbs = {int(SIGSTOP): ["pause"], int(SIGCONT): ["unpause"]} if to_all else {}

        async def send(earlier: asyncio.Task[None] | None) -> None:
            if earlier:
                await earlier
            status, _ = await self._docker.ask(*verbs.get(number, ["kill", f"--signal={number}"]), self._name)
            if status and not to_all:
                otherwise()

        self._signalling = asyncio.create_task(send(self._signalling))
        return True

    async def _pull(self, image: str) -> None:
        launch, docker = self._launch, self._docker
        if image.startswith("-"):
            raise CannotRun(f"Cannot pull image {image}: no image has such a name", Reason.InvalidDockerImage)
        # podman's first command leaves a process that holds the account's namespace. It must be no job's.
        is_missing = bool((await docker.ask("image", "inspect", "--format={{.Id}}", image))[0])
        always = launch.job.string("DockerPullPolicy").lower() == "always"
        if not (is_missing or always or self._images.has(image)):
            return  # It is the account's own, and not ours to remove.

        async def fetch(work: Path) -> Path:
            (kept := work / "image").mkdir()
            if always or (await docker.ask("image", "inspect", "--format={{.Id}}", image))[0]:
                # Docker takes a registry on loopback without TLS, and podman must be told to.
                plain = ["--tls-verify=false"] * bool(docker.is_podman and _ON_LOOPBACK.match(image))
                argv = docker.argv("pull", "--quiet", *plain, image)
                if cause := await self._helper.run(argv, docker.environment, work, network=True):
                    raise CannotRun(f"Cannot pull image {image}: {cause}", Reason.InvalidDockerImage)
            if is_missing or self._images.has(image):
                (kept / _NAME).write_bytes(as_bytes(image))
            return kept

        try:
            entry = await self._images.take(image, fetch, afresh=is_missing or always)
        except cache.BeyondLimits as error:
            raise CannotRun(f"Cannot pull image {image}: {error}", Reason.InvalidDockerImage) from None
        launch.cleanups.append(functools.partial(self._give_back, entry))
        await asyncio.shield(self._images.trim())

    async def _give_back(self, entry: Path) -> None:
        self._images.give_back(entry)

    def _options(self, image: str) -> list[str]:
        launch, job, command = self._launch, self._launch.job, self._launch.command
        seen = mounts.for_job(job, command, str(launch.scratch), has_sandbox=bool(launch.sandbox))
        options = [f"--name={self._name}", "--label=org.htcondorproject=True", "--pull=never"]
        options += [
            f"--user={os.getuid()}:{os.getgid()}",
            "--cap-drop=all",
            "--security-opt=no-new-privileges",
        ]
        options += [f"--workdir={seen.inside(command.cwd)}", *seen.options(), "--log-driver=none"]
        options += ["--interactive"] * (command.stdin != os.devnull)
        options += [*self._of_the_engine(), *self._network(), *self._passing(seen.variables(command))]
        program, *arguments = command.argv
        if not (given := job.string("Cmd")):
            return [*options, image, *arguments]
        # A program that is not transferred is looked for in the image's PATH.
        program = seen.inside(program) if job.boolean("TransferExecutable", True) else given
        if job.boolean("DockerOverrideEntrypoint"):
            return [*options, f"--entrypoint={program}", image, *arguments]
        return [*options, image, program, *arguments]

    def _of_the_engine(self) -> list[str]:
        gpus = gpu_names(self._launch.slot.ad)
        if self._docker.is_podman:
            # In a PID namespace the job would be the first process, which ignores the soft signal.
            options = ["--pid=host", "--http-proxy=false", "--security-opt=label=disable"]
            options += ["--userns=keep-id"] * bool(os.geteuid())
            return options + [f"--device=nvidia.com/gpu={gpu}" for gpu in gpus]
        options = ["--init", *[f'--gpus="device={",".join(gpus)}"'] * bool(gpus)]
        return options + [
            f"--{name}={limit}m" for name in ("memory", "memory-swap") if (limit := self._limit())
        ]

    def _limit(self) -> int:
        """The job's limit on memory in MiB; 0 if it has none."""
        slot = self._launch.slot
        limit = (
            slot.settings.memory_limit.evaluate(slot.ad, self._launch.job)
            if slot.settings.memory_limit
            else 0
        )
        return max(int(limit), 0) if isinstance(limit, int | float) else 0

    def _network(self) -> list[str]:
        job = self._launch.job
        asked = job.string("DockerNetworkType") if job.boolean("WantJobNetworking", True) else "none"
        asked = asked or ("host" if self._docker.is_podman else "nat")
        return [] if asked == "nat" else [f"--network={asked}"]

    def _passing(self, variables: dict[str, str]) -> list[str]:
        """The options that pass the variables. Their values stay off the command line, which all can read."""
        lines, options = [], [f"--env-file={self._docker.folder / self._name}"]
        for name, value in variables.items():
            if _IN_A_FILE.fullmatch(line := f"{name}={value}"):
                lines.append(f"{line}\n")
            elif name in self._environment:
                options.append(f"--env={line}")
            else:
                options.append(f"--env={name}")
                self._environment[name] = value
        self._variables = as_bytes("".join(lines))
        return options


class DockerRuntime(HostRuntime):
    """Makes a container for each run of the job's command. Without a `job`, it runs the command as it is."""

    job: DockerJob | None = None

    async def run(self, launch: Launch) -> Exit:
        if self.job is None:
            return await super().run(launch)
        try:
            await self.job.create()
            if launch.is_leaving:
                return Exit(signal=SIGKILL)
            ending = await super().run(launch)
            await self.job.review(ending)
            return ending
        finally:
            await self.job.remove()

    async def _session_command(self, launch: Launch, wish: Wish) -> Command:
        if self.job is None:
            return await super()._session_command(launch, wish)
        return self._command._replace(argv=await self.job.session_argv(wish))

    def signal(self, number: int, *, to_all: bool = False) -> None:
        if not (
            self._number and self.job and self.job.signal(int(number), to_all=to_all, otherwise=self.kill)
        ):
            super().signal(number, to_all=to_all)


def gpu_names(slot: ClassAd) -> list[str]:
    """The slot's GPUs by their whole UUIDs, where it knows them."""
    names = []
    for short in slot.string("AssignedGPUs").replace(",", " ").split():
        device = slot.get(re.sub(r"\W", "_", f"GPUs_{short}"))
        uuid = device.string("DeviceUuid") if isinstance(device, ClassAd) else ""
        names.append(f"GPU-{uuid}" if uuid else short.removeprefix("CUDA"))
    return names

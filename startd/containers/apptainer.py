"""Runs a job through Apptainer or Singularity: readies its image, and puts the engine before its command."""

import asyncio
import functools
import os
import re
import tempfile
from pathlib import Path

from condorlet.errors import CondorletError
from condorlet.lang.codes import Reason
from condorlet.lang.config import Config
from condorlet.lang.submit.rules.containers import PULLED
from condorlet.proto.claims_pb2 import Exit
from condorlet.startd.containers import cache, mounts
from condorlet.startd.containers.engines import Engines, installed_parts
from condorlet.startd.containers.helper import Helper
from condorlet.startd.launch import scratch
from condorlet.startd.launch.launcher import CannotRun, Launch, Rest
from condorlet.startd.launch.starter_client import StarterClient
from condorlet.trees import remove_tree

_CREDENTIALS = [
    f"{p}_DOCKER_{name}" for p in ("APPTAINER", "SINGULARITY") for name in ("USERNAME", "PASSWORD")
]
_VARIABLE = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_NOT_PASSED = re.compile(r"(APPTAINER|SINGULARITY)_.*|HOME|PWD|E?UID|GID|IFS|OPTIND")
"""The engine's own settings, and what it sets itself. It passes no variable at all if one has a bad name."""
_FOR_THE_WRAPPER = ("_CONDOR_", "X509_USER_PROXY")
_TEST_TIMEOUT = 120.0
_TEST_AT_LEAST_KIB = 256 << 10
_UNPACK_AT_LEAST_KIB = 2 << 20
_SIF_MAGIC_AT = 32
_OPENCL = "/etc/OpenCL/vendors"
_MEASURE_EVERY = 2.0
_LOOK_FOR = """
[ "$1" = exec ] || while read -r line; do
    case $line in "OCI_ENTRYPOINT=''") break;; OCI_ENTRYPOINT=*) exit 0;; esac
done < /.singularity.d/runscript
found=$(command -v "$0") && case $found in */*) [ -x "$found" ];; esac && exit 0
echo "the image has no program $0"; exit 1
"""
"""Looks for the program $0, unless the verb $1 makes it a mere argument of an entry point."""


class Apptainer:
    """One attempt's use of Apptainer."""

    def __init__(
        self,
        launch: Launch,
        engines: Engines,
        starter: StarterClient,
        images: cache.ImageCache,
        config: Config,
    ) -> None:
        self._launch = launch
        self._engines = engines
        self._images = images
        self._config = config
        self._helper = Helper(starter, launch)
        self._program = engines.apptainer.program
        self._prefix = "APPTAINER" if "apptainer" in engines.apptainer.version.lower() else "SINGULARITY"
        self._as_docker = engines.is_confined and launch.job.boolean("WantDocker")
        """Whether it stands in for Docker, and so gives the job the docker universe's meaning."""
        self._image = ""
        """The file or folder to run."""
        self._work: Path
        """The engine's own folder, in the scratch folder."""

    async def run(self, name: str, rest: Rest) -> Exit | None:
        """Run the rest of the launch in the image of this name."""
        launch = self._launch
        launch.shown |= dict.fromkeys(installed_parts(self._program), False)
        self._work = work = Path(launch.rights.call(tempfile.mkdtemp, "", ".container.", launch.scratch))
        try:
            if not await launch.transfer(self._prepare(name, work)) or launch.is_leaving:
                return None
            return await rest()
        finally:
            await launch.rights.in_thread(remove_tree, work)

    async def _prepare(self, name: str, work: Path) -> None:
        launch, command = self._launch, self._launch.command
        if name.startswith(PULLED):
            await self._pull(name)
        else:
            folder = str(launch.scratch) if launch.sandbox else launch.job.string("Iwd")
            full = launch.job.string("ContainerImageFullPath")
            if not launch.sandbox and os.path.basename(full.removesuffix("/")) == name:
                name = full  # It was to be transferred, and is in reach as it is.
            await self._open(os.path.normpath(os.path.join(folder, name)))
        seen = mounts.for_job(
            launch.job,
            command,
            str(launch.scratch),
            has_sandbox=bool(launch.sandbox),
            target="" if self._as_docker else self._config.get("SINGULARITY_TARGET_DIR") or "",
        )
        options, environment = self._options(seen, work), self._environment(seen, work)
        program, *arguments = command.argv
        verb, words = ("exec", [seen.inside(program)]) if launch.job.string("Cmd") else ("run", [])
        if self._as_docker:
            options += self._network()
            # The program is an argument of the image's entry point. One that is not sent is in its PATH.
            verb = verb if launch.job.boolean("DockerOverrideEntrypoint") else "run"
            if words and not launch.job.boolean("TransferExecutable", True):
                words = [launch.job.string("Cmd")]
                await self._look_for(words[0], verb, options, environment)
        elif self._config.boolean("SINGULARITY_RUN_TEST_BEFORE_JOB"):
            # An engine that fails exits as a job might, so try it first. That runs the image's own test.
            has_test = launch.rights.call(_has_test, self._image)
            if has_test and (cause := await self._try(["test", *options, self._image], environment)):
                raise _unusable(cause)
        argv = [self._program, "--silent", verb, *options, self._image, *words, *arguments]
        launch.command = command._replace(argv=argv, environment=environment)

    def _network(self) -> list[str]:
        if (asked := self._launch.job.string("DockerNetworkType")) not in ("", "host", "nat", "none"):
            raise _not_launched(f"this node runs it in Apptainer, which has no network {asked}")
        return ["--net", "--network=none"] * (asked == "none")

    async def _look_for(
        self, program: str, verb: str, options: list[str], environment: dict[str, str]
    ) -> None:
        """Docker holds a job whose program the image lacks, where Apptainer would only exit with 127."""
        if self._launch.rights.call(os.path.lexists, f"{self._image}/bin/sh"):
            words = ["exec", *options, self._image, "/bin/sh", "-c", _LOOK_FOR, program, verb]
            if cause := await self._try(words, environment):
                raise _not_launched(cause)

    async def _pull(self, name: str) -> None:
        """Take the image from the cache. What one job's credentials have fetched is not for jobs without."""
        launch = self._launch
        credentials = {
            each: value for each in _CREDENTIALS if (value := launch.command.environment.get(each))
        }

        async def fetch(work: Path) -> Path:
            if cause := await self._unpack(name, work, credentials):
                raise CannotRun(f"Cannot pull image {name}: {cause}", Reason.InvalidDockerImage)
            if launch.rights.account:
                await asyncio.to_thread(cache.take_over, work, work / "image")
            return work / "image"

        afresh = launch.job.string("DockerPullPolicy").lower() == "always"
        # A person whose own account does the pull could change what it fetches.
        key = (name, credentials, *[launch.job.string("Owner")] * bool(launch.home))
        try:
            entry = await self._images.take(repr(key), fetch, afresh=afresh)
        except cache.BeyondLimits as error:
            raise CannotRun(f"Cannot pull image {name}: {error}", Reason.InvalidDockerImage) from None
        launch.cleanups.append(functools.partial(self._give_back, entry))
        self._image, launch.shown[str(entry)] = str(entry), False
        await asyncio.shield(self._images.trim())

    async def _give_back(self, entry: Path) -> None:
        self._images.give_back(entry)

    async def _open(self, path: str) -> None:
        """Use a job's own image. A file is unpacked where FUSE cannot mount it, and is never cached."""
        launch, self._image = self._launch, path
        if await launch.rights.in_thread(os.path.isdir, path):
            return
        try:
            head, _ = await launch.rights.in_thread(scratch.read_part, Path(path), 0, 64, launch.rights)
        except CondorletError as error:
            raise _unusable(str(error)) from None
        # `build` takes any other file for a recipe, and runs its scripts.
        if not (head.startswith(b"SIF_MAGIC\0", _SIF_MAGIC_AT) or head.startswith(b"hsqs")):
            raise _unusable(f"{path} is neither a SIF image nor a folder")
        if not self._engines.is_confined and os.geteuid() and os.access("/dev/fuse", os.R_OK | os.W_OK):
            return
        work = self._images.make_folder()
        launch.cleanups.append(functools.partial(self._discard, work))
        try:
            cause = await asyncio.wait_for(self._unpack(path, work, {}), self._images.limits.seconds)
        except TimeoutError:
            cause = self._images.limits.too_slow
        if cause:
            raise _unusable(cause)
        self._image, launch.shown[str(work)] = str(work / "image"), False

    async def _discard(self, work: Path) -> None:
        if self._launch.rights.account:
            await self._launch.rights.in_thread(remove_tree, work)
        self._images.discard(work)

    async def _unpack(self, source: str, work: Path, credentials: dict[str, str]) -> str:
        """Make the folder `work`/image. Nothing of the job's is the engine's home, or in its environment."""
        cache.lend(work, self._launch.rights.account)
        folders = ("HOME", "TMPDIR", f"{self._prefix}_TMPDIR", f"{self._prefix}_CACHEDIR")
        environment = self._engines.environment(self._engines.apptainer)
        environment |= dict.fromkeys((*folders, f"{self._prefix}_CONFIGDIR"), str(work)) | credentials
        argv = [self._program, "--silent", "build", "--sandbox", "--fix-perms", str(work / "image"), source]
        pulls, most = source.startswith(PULLED), self._memory_kib(_UNPACK_AT_LEAST_KIB)
        with cache.shown(self._launch.shown, work):
            watching = asyncio.create_task(self._watch_size(work))
            try:
                cause = await self._helper.run(
                    argv, environment, work, log_in=self._work, network=pulls, most_kib=most
                )
            finally:
                watching.cancel()
        if not cause and not await self._launch.rights.in_thread(_is_real_folder, work / "image"):
            return "the engine made no folder of it"
        return cause

    async def _watch_size(self, work: Path) -> None:
        """End an unpacking that would fill the disk. The folder has the layers as well as the files."""
        limits = self._images.limits
        while await self._launch.rights.in_thread(cache.kib_below, work) <= 2 * limits.kib:
            await asyncio.sleep(_MEASURE_EVERY)
        self._helper.stop(limits.too_large)

    async def _try(self, words: list[str], environment: dict[str, str]) -> str:
        """Run a short command of the engine's. Gives why it failed; empty if it did not."""
        argv, most = [self._program, "--silent", *words], self._memory_kib(_TEST_AT_LEAST_KIB)
        try:
            async with asyncio.timeout(_TEST_TIMEOUT):
                return await self._helper.run(argv, environment, self._work, most_kib=most)
        except TimeoutError:
            return f"it did not end in {_TEST_TIMEOUT:g} s"

    def _memory_kib(self, at_least: int) -> int:
        return max(self._launch.slot.ad.integer("Memory") * 1024, at_least)

    def _options(self, seen: mounts.Mounts, work: Path) -> list[str]:
        launch = self._launch
        if self._engines.is_confined:
            # It gets the job's own /dev and /tmp, which count against the job's limits.
            options = ["--userns", "--pid", "--ipc", "--cleanenv", "--no-mount=cwd"]
        else:
            options = ["--containall", f"--workdir={work}", *["--userns"] * (not os.geteuid())]
        # Apptainer would mount the home before /tmp, which then covers a scratch folder that lies there.
        options += ["--no-eval", "--no-mount=home", f"--home={seen.scratch}:{seen.writable[seen.scratch]}"]
        options += [f"--pwd={seen.inside(launch.command.cwd)}", *seen.options()]
        if launch.slot.ad.string("AssignedGPUs"):
            options += ["--nv", *[f"--bind={_OPENCL}"] * os.path.isdir(_OPENCL)]
        if expr := self._config.expr_if_sound("SINGULARITY_BIND_EXPR"):
            binds = expr.evaluate(launch.slot.ad, launch.job)
            binds = binds if isinstance(binds, str) else ""
        else:
            binds = self._config.get("SINGULARITY_BIND_EXPR") or ""
        wanted = binds.replace(",", " ").split()
        return options + [f"--bind={bind}" for bind in wanted if os.path.exists(bind.partition(":")[0])]

    def _environment(self, seen: mounts.Mounts, work: Path) -> dict[str, str]:
        """The engine's variables. The job's are among them under a prefix, and so cannot steer it."""
        command, prefix = self._launch.command, f"{self._prefix}ENV_"
        found = {
            name: value for name, value in command.environment.items() if name.startswith(_FOR_THE_WRAPPER)
        }
        found["PATH"] = self._engines.environment(self._engines.apptainer)["PATH"]
        found |= {f"{self._prefix}_{name}": str(work) for name in ("TMPDIR", "CACHEDIR", "CONFIGDIR")}
        variables = seen.variables(command)
        # A name that has the prefix already beats the plain one, as in HTCondor.
        for name in sorted(variables, key=lambda name: name.startswith(("APPTAINERENV_", "SINGULARITYENV_"))):
            plain = name.removeprefix("APPTAINERENV_").removeprefix("SINGULARITYENV_")
            if _VARIABLE.fullmatch(plain) and not _NOT_PASSED.fullmatch(plain):
                found[prefix + plain] = variables[name]
        return found


def _has_test(image: str) -> bool:
    """False for a plain root file system, which Apptainer has not built."""
    return not os.path.isdir(image) or os.path.isdir(f"{image}/.singularity.d")


def _is_real_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _not_launched(cause: str) -> CannotRun:
    return CannotRun(f"Unable to Launch Container: {cause}", Reason.InvalidDockerImage)


def _unusable(cause: str) -> CannotRun:
    return CannotRun(f"Singularity test failed: {cause}", Reason.SingularityTestFailed)

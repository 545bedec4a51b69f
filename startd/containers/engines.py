"""Finds the container engines of a machine, and says what its slots advertise of them."""

import asyncio
import contextlib
import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from condorlet.lang.config import Config

_PASSED_ON = frozenset({"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "SSL_CERT_FILE", "SSL_CERT_DIR"})
_OF_THE_ACCOUNT = ("HOME", "USER", "XDG_", "CONTAINERS_", "DBUS_", "DOCKER_CONFIG", "REGISTRY_AUTH_FILE")
_SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_TIMEOUT = 60.0
_WHY_NOT_APPTAINER = {
    "landlock": "Apptainer cannot run in a job that Landlock confines: install bubblewrap on the node",
    "accounts": "Apptainer cannot run under a job's nameless account: install bubblewrap on the node",
}


class Engine(NamedTuple):
    """One engine of a node."""

    program: str = ""
    """Its absolute path; empty if it cannot be used."""
    why_not: str = ""
    version: str = ""

    @property
    def is_podman(self) -> bool:
        """Whether it is podman, which may be installed under Docker's name."""
        return self.version.lower().startswith("podman")


class Engines:
    """A node's engines. They count from when their programs are found, until `probe` has seen them fail."""

    def __init__(self, config: Config, environ: Mapping[str, str], confinement: str) -> None:
        self.is_confined = confinement not in ("", "none")
        path = environ.get("PATH", os.defpath)
        self.apptainer = _find(config, "SINGULARITY", ("apptainer", "singularity"), path, "Apptainer")
        self.docker = _find(config, "DOCKER", ("podman", "docker"), path, "podman or Docker")
        if confinement in _WHY_NOT_APPTAINER:
            self.apptainer = Engine(why_not=_WHY_NOT_APPTAINER[confinement])
        self._stands_in = self.is_confined and (config.place("DOCKER") is None or bool(config.get("DOCKER")))
        if self._stands_in:  # podman's and Docker's containers would be outside the confinement
            self.docker = Engine(why_not="a node that confines its jobs uses neither")
        self._environ = environ
        self._probing: asyncio.Task[None] | None = None

    @property
    def for_docker_universe(self) -> Engine:
        if not self._stands_in:
            return self.docker
        why_not = f"a node that confines its jobs runs Docker's images in Apptainer: {self.apptainer.why_not}"
        return self.apptainer if self.apptainer.program else Engine(why_not=why_not)

    def environment(self, engine: Engine, *, as_account: bool = False) -> dict[str, str]:
        """The variables for an engine. `as_account` adds those that lead to the account's own settings."""
        passed = {
            name: value
            for name, value in self._environ.items()
            if name.upper() in _PASSED_ON or (as_account and name.startswith(_OF_THE_ACCOUNT))
        }
        return passed | {"PATH": f"{os.path.dirname(engine.program)}:{_SYSTEM_PATH}"}

    def attributes(self) -> dict[str, str | bool]:
        found: dict[str, str | bool] = {}
        for name, engine in (("Singularity", self.apptainer), ("Docker", self.for_docker_universe)):
            found[f"Has{name}"] = bool(engine.program)
            if not engine.program:
                found[f"{name}OfflineReason"] = engine.why_not
            elif engine.version:
                found[f"{name}Version"] = engine.version
        found["HasSIF"] = found["HasSandboxImage"] = found["HasSingularity"]
        found["HasContainer"] = found["HasDockerURL"] = found["HasSingularity"] or found["HasDocker"]
        return found

    @property
    def is_probed(self) -> bool:
        return bool(self._probing and self._probing.done())

    async def probe(self) -> None:
        """Return once the engines have been tried. That is done once, and starts no container."""
        self._probing = self._probing or asyncio.create_task(self._probe())
        await asyncio.shield(self._probing)

    async def stop(self) -> None:
        if self._probing:
            self._probing.cancel()
            await asyncio.wait([self._probing])

    async def _probe(self) -> None:
        self.apptainer = await self._with_version(self.apptainer)
        self.docker = await self._with_version(self.docker)
        if self.apptainer.program and not (self.is_confined or _is_setuid(self.apptainer.program)):
            self.apptainer = await self._needs_namespaces(self.apptainer)
        if self.docker.is_podman and os.geteuid():
            self.docker = await self._needs_namespaces(self.docker)
        elif self.docker.program and not self.docker.is_podman:
            # Only this asks Docker's daemon, which may be down or closed to our account.
            status, said = await ask(
                [self.docker.program, "version"], self.environment(self.docker, as_account=True)
            )
            if status:
                self.docker = Engine(why_not=f"{self.docker.program} does not work: {last_words(said)}")

    async def _with_version(self, engine: Engine) -> Engine:
        if not engine.program:
            return engine
        status, said = await ask([engine.program, "--version"], self.environment(engine, as_account=True))
        if status:
            return Engine(why_not=f"{engine.program} does not work: {last_words(said)}")
        return engine._replace(version=last_words(said, 1))

    async def _needs_namespaces(self, engine: Engine) -> Engine:
        if os.geteuid() and (unshare := shutil.which("unshare", path=_SYSTEM_PATH)):
            status, _ = await ask([unshare, "--user", "true"], {"PATH": _SYSTEM_PATH})
            if status:
                return Engine(why_not=f"{engine.program} needs user namespaces: allow them on the node")
        return engine


def _find(config: Config, knob: str, names: Sequence[str], path: str, title: str) -> Engine:
    if config.place(knob) is None:
        found = next(filter(None, (shutil.which(name, path=path) for name in names)), None)
        why_not = f"install {title} on the node, or name its program in {knob}"
    else:
        found = shutil.which(given := config.get(knob) or "", path=path)
        why_not = f"{knob} names {given}, which is no program" if given else f"the config has {knob} empty"
    return Engine(os.path.abspath(found)) if found else Engine(why_not=why_not)


def installed_parts(program: str) -> list[str]:
    """What Apptainer needs of the folder that it is installed in, which may be a whole home."""
    prefix = Path(os.path.realpath(program)).parents[1]
    parts = [f"{part}/{name}" for part in ("etc", "libexec", "var") for name in ("apptainer", "singularity")]
    if (prefix / "conda-meta").is_dir():
        parts += ["bin", "sbin", "lib", "libexec", "ssl"]
    if (prefix / (machine := os.uname().machine) / "libexec/apptainer").is_dir():
        parts.append(machine)  # as its script for installing without root lays it out
    return [program, *(str(prefix / part) for part in parts if (prefix / part).exists())]


def _is_setuid(program: str) -> bool:
    return any(Path(os.path.realpath(program)).parents[1].glob("libexec/*/bin/starter-suid"))


async def ask(argv: Sequence[str], environment: Mapping[str, str]) -> tuple[int, str]:
    """Run a short command that belongs to no job. Gives its status, and what it printed or complained of."""
    pipe, null = asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL
    try:
        process = await asyncio.create_subprocess_exec(
            *argv, env=environment, cwd="/", stdin=null, stdout=pipe, stderr=pipe
        )
    except (OSError, ValueError) as error:
        return 1, str(error)
    try:
        output, errors = await asyncio.wait_for(process.communicate(), _TIMEOUT)
    except TimeoutError:
        return 1, f"it gave no answer in {_TIMEOUT:g} s"
    finally:
        if process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                process.kill()
            await process.wait()
    return process.returncode or 0, (errors if process.returncode else output).decode(errors="replace")


def last_words(text: str, lines: int = 3) -> str:
    """The end of what an engine has printed, on one line."""
    return " ".join(" ".join(text.strip().splitlines()[-lines:]).split())[-600:]

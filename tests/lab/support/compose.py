"""Runs the services of deploy/compose.yaml in a lab, as a container engine would.

Compose itself reads the file. A key that this module cannot act on fails the test, unless it is listed as one
that makes no difference here.
"""

import json
import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from support.image import CACHE, ROOT
from support.lab import Container, until

_APPLIED = {
    *("command", "entrypoint", "environment", "user", "working_dir", "volumes", "tmpfs", "read_only"),
    *(
        "cap_add",
        "cap_drop",
        "security_opt",
        "cpus",
        "mem_limit",
        "healthcheck",
        "depends_on",
        "stop_grace_period",
    ),
}
_NOT_APPLIED = {"build", "image", "pull_policy", "networks", "ports", "restart", "shm_size", "pids_limit"}
_PERIOD = 100_000


def read(**variables):
    """The Compose file, checked and with those variables filled in."""
    own = CACHE / "compose/bin/docker-compose"
    program = [own] if own.exists() else ["docker", "compose"]
    if not shutil.which(program[0]) or subprocess.run([*program, "version"], capture_output=True).returncode:
        pytest.skip("Compose not found: run tests/lab/install.sh")
    command = [*program, f"--file={ROOT}/deploy/compose.yaml", "config", "--format=json"]
    done = subprocess.run(
        command, env={"PATH": os.environ["PATH"], **variables}, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)


def seconds(duration):
    return sum(
        int(n) * {"h": 3600, "m": 60, "s": 1}[unit] for n, unit in re.findall(r"(\d+)([hms])", duration)
    )


def limits(cpus, memory):
    """What a container with those limits finds in /sys/fs/cgroup."""
    quota = int(cpus * _PERIOD) if cpus else "max"
    unused = {"memory.current": "0\n", "memory.stat": "inactive_file 0\nactive_file 0\n"}
    return {"cpu.max": f"{quota} {_PERIOD}\n", "memory.max": f"{memory or 'max'}\n", **unused}


def in_image(image, path):
    return next((found for layer in image.layers if (found := Path(layer, path.lstrip("/"))).exists()), None)


def environment(image, name, uid):
    accounts = [line.split(":") for line in in_image(image, "/etc/passwd").read_text().splitlines()]
    home = next(account[5] for account in accounts if int(account[2]) == uid)
    return dict(each.split("=", 1) for each in image.config["Env"]) | {"HOME": home, "HOSTNAME": name}


class Project:
    def __init__(self, lab, image):
        self.lab = lab
        self._image = image
        self._services = {}
        """By the name of the host that runs each."""

    def up(self, service, name=None, mounts=(), **variables):
        """Start a container of the service, once those that it depends on are healthy."""
        name, spec = name or service, read(**variables)["services"][service]
        assert set(spec) <= _APPLIED | _NOT_APPLIED and spec["cap_drop"] == ["ALL"]
        for other in spec.get("depends_on", ()):
            self.await_health(self.lab.hosts[other])
        self._services[name] = spec
        return self.lab.host(name, self._container(name, spec, mounts))

    def is_healthy(self, host):
        own = self._services[host.name].get("healthcheck", {}).get("test")
        kind, *command = own or self._image.config["Healthcheck"]["Test"]
        assert kind == "CMD" and host.is_up, host.log.read_text()
        return host.run(*command, check=False).returncode == 0

    def await_health(self, host):
        until(lambda: self.is_healthy(host), f"{host.name} to be healthy", every=1)

    def stop(self, host):
        """Its exit status, and the seconds it took. Fails where the engine would have killed it."""
        began = time.monotonic()
        host.signal(signal.SIGTERM)
        status = host.wait(seconds(self._services[host.name].get("stop_grace_period", "10s")))
        return status, time.monotonic() - began

    def volume(self, name):
        return self.lab.folder / "volumes" / name

    def _container(self, name, spec, mounts):
        config = self._image.config
        uid, gid = map(int, spec.get("user", config["User"]).split(":"))
        return Container(
            image=":".join(self._image.layers),
            command=[*(spec["entrypoint"] or config["Entrypoint"]), *spec["command"]],
            environment=environment(self._image, name, uid) | spec.get("environment", {}),
            uid=uid,
            gid=gid,
            folder=spec.get("working_dir", config["WorkingDir"]),
            mounts=[*map(self._mount, spec["volumes"]), *mounts],
            tmpfs=spec.get("tmpfs", ()),
            read_only=spec.get("read_only", False),
            capabilities=spec.get("cap_add", ()),
            no_new_privileges="no-new-privileges:true" in spec.get("security_opt", ()),
            cgroup=limits(spec.get("cpus"), spec.get("mem_limit")),
        )

    def _mount(self, volume):
        source = volume["source"]
        if volume["type"] == "volume" and not (source := self.volume(source)).exists():
            # A new volume starts as a copy of what the image has there.
            source.parent.mkdir(exist_ok=True)
            subprocess.run(["cp", "-a", in_image(self._image, volume["target"]), source], check=True)
        return str(source), volume["target"], volume.get("read_only", False)

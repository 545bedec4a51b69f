"""Builds deploy/Dockerfile without a container engine or a registry, on a base made with debootstrap.

This machine's Debian mirror and pip settings are lent to the build, and stay out of the image.
"""

import fcntl
import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import pytest

ROOT = Path(__file__).parents[3]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "condorlet-lab"

_SUITE = "bookworm"
_RECIPE = ("--variant=minbase", "--include=python3-venv", _SUITE)
_TRACES = ("etc/apt/sources.list", "etc/hostname", "etc/resolv.conf", "var/log/bootstrap.log")
_BASE = f"localhost/condorlet-base:{hashlib.sha256(repr((_RECIPE, _TRACES)).encode()).hexdigest()[:12]}"
_NAME = "localhost/condorlet:lab"
_PIP_SETTINGS = ("index-url", "trusted-host", "proxy", "cert")


class Image(NamedTuple):
    layers: list[str]
    """Their folders, the top one first."""
    config: dict
    """Env, User, Entrypoint, Healthcheck and so on."""
    history: list[dict]


def build():
    if missing := [tool for tool in ("podman", "debootstrap") if not shutil.which(tool)]:
        pytest.skip(f"{', '.join(missing)} not found: run tests/lab/install.sh")
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / "lock", "w") as lock, tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not _podman("images", "--quiet", f"--filter=reference={_BASE}"):
            _make_base(Path(scratch, "base"))
        _podman(
            "build",
            *("--isolation=chroot", "--ulimit=nofile=4096:4096", "--ulimit=nproc=4096:4096"),
            *("--format=docker", "--layers", "--pull-never", f"--build-arg=BASE={_BASE}"),
            *_lent(Path(scratch)),
            *(f"--file={ROOT}/deploy/Dockerfile", f"--tag={_NAME}", ROOT),
        )
        # Not at once: another run may be using them, and the next build finds its steps among them.
        _podman("image", "prune", "--force", "--filter=until=24h")
        (found,) = json.loads(_podman("image", "inspect", _NAME))
    folders = found["GraphDriver"]["Data"]
    config = found["Config"] | {"Healthcheck": found["Healthcheck"]}
    return Image([folders["UpperDir"], *folders["LowerDir"].split(":")], config, found["History"])


def mirror():
    listed = _output("apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI) $(COMPONENT)")
    found = [uri for uri, *part in map(str.split, listed.splitlines()) if part == ["main"]]
    if debian := [uri for uri in found if uri.rstrip("/").endswith("/debian")]:
        return debian[0]
    pytest.skip("this machine's apt has no Debian mirror")


def _make_base(folder):
    _output("unshare", "--mount", "debootstrap", *_RECIPE, folder, mirror())
    for trace in _TRACES:
        (folder / trace).write_text("")
    for fetched in ("var/lib/apt/lists", "var/cache/apt"):
        shutil.rmtree(folder / fetched)
        (folder / fetched).mkdir()
    _output("tar", "--create", f"--file={folder}.tar", f"--directory={folder}", ".")
    _podman("import", "--quiet", f"{folder}.tar", _BASE)


def _lent(scratch):
    (scratch / "sources.list").write_text(f"deb {mirror()} {_SUITE} main\n")
    (scratch / "proxy").write_text(_output("apt-config", "dump", "Acquire::http::Proxy"))
    settings = _pip_settings()
    flags = [
        f"--volume={scratch}/sources.list:/etc/apt/sources.list:ro",
        f"--volume={scratch}/proxy:/etc/apt/apt.conf.d/99proxy:ro",
        f"--secret=id=pip,src={scratch}/pip.conf",
    ]
    if certificates := settings.get("cert"):
        settings["cert"] = "/run/certificates"
        flags.append(f"--volume={certificates}:{settings['cert']}:ro")
    (scratch / "pip.conf").write_text("[global]\n" + "".join(f"{k} = {v}\n" for k, v in settings.items()))
    return flags


def _pip_settings():
    """Those that say how to reach the index. The environment's beat the files'."""
    lines = _output(sys.executable, "-m", "pip", "config", "list").splitlines()
    found = {name: value.strip("'") for name, _, value in (line.partition("=") for line in lines)}
    names = (
        (name, f"{section}.{name}") for section in ("global", "install", ":env:") for name in _PIP_SETTINGS
    )
    return {name: found[key] for name, key in names if key in found}


def _podman(*words):
    """With a store of our own, and in a mount namespace, so that it leaves no mount behind."""
    places = (f"--root={CACHE}/images", f"--runroot={CACHE}/run", f"--tmpdir={CACHE}/tmp")
    plain = ("--storage-driver=overlay", "--cgroup-manager=cgroupfs", "--events-backend=none")
    return _output("unshare", "--mount", "podman", *places, *plain, *words)


def _output(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, (
        f"{command} exited {done.returncode}:\n{done.stdout[-4000:]}{done.stderr[-4000:]}"
    )
    return done.stdout.strip()

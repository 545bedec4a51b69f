"""Takes a folder for a pool and lays it out: the lock, the manifest and the commands in bin/."""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import shlex
import sys
import time
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from condorlet import __version__
from condorlet.client.folder import FORMAT, LOCAL_FORMAT, PoolFolder
from condorlet.errors import CondorletError
from condorlet.runtime.files import reading_versioned, replace_file

_LAUNCHER = """\
#!/bin/sh
[ -n "$CONDOR_CONFIG" ] || export CONDOR_CONFIG={config}
exec {python} -P -c 'from condorlet.commands.main import main; raise SystemExit(main())' {command} "$@"
"""

LOCAL, HEAD, WORKER = "local", "head", "worker"


class AlreadyRunning(CondorletError):
    """Another process holds the folder's lock."""


class Manifest(NamedTuple):
    """What pool.json remembers from one `up` to the next."""

    nodes: int = 1
    config: str | None = None
    """The user's configuration file."""
    generation: int = 0
    """Grows with each start."""
    role: str = LOCAL
    name: str = ""
    """A worker's node; a head's machine, as it was first called."""
    address: str = ""
    """The host that it advertises."""
    address_is_chosen: bool = False
    """Otherwise it was found, and is found anew if it no longer holds."""
    port: int = 0
    head: str = ""
    """A worker's, as host:port."""
    ray_address: str = ""
    """For a head on a Ray cluster that is not ours."""
    ray_labels: tuple[str, ...] = ()
    ray_resources: tuple[str, ...] = ()

    @property
    def node_names(self) -> list[str]:
        if self.role == WORKER:
            return [self.name]
        return [f"node{number}" for number in range(1, self.nodes + 1)]


_LOCAL_FIELDS = Manifest._fields.index("role")


def read_manifest(folder: PoolFolder) -> Manifest:
    with reading_versioned(
        folder.manifest,
        FORMAT,
        newer="this pool was made by a newer condorlet: its folder has format {found}, "
        f"and condorlet {__version__} knows format {FORMAT}.",
        if_newer="Upgrade condorlet, or choose another folder with --dir.",
        damaged="this is not the manifest of a condorlet pool.",
        if_damaged="Choose another folder with --dir.",
    ) as found:
        local = Manifest(int(found["nodes"]), found["config"], int(found["generation"]))
        if found["format"] <= LOCAL_FORMAT:
            return local
        if found["role"] not in (HEAD, WORKER):
            raise ValueError
        blanks = list(local._asdict().items())[_LOCAL_FIELDS:]
        return local._replace(**{name: type(blank)(found[name]) for name, blank in blanks})


def write_manifest(folder: PoolFolder, manifest: Manifest) -> None:
    fields = {"format": FORMAT, **manifest._asdict()}
    if manifest.role == LOCAL:
        fields = {"format": LOCAL_FORMAT, **{name: fields[name] for name in Manifest._fields[:_LOCAL_FIELDS]}}
    text = json.dumps(fields, indent=1) + "\n"
    replace_file(folder.manifest, text.encode(), durable=True)


@contextlib.contextmanager
def claimed(folder: PoolFolder) -> Iterator[int]:
    """Make the folder a pool's, if it is new or empty, and hold its lock. Yields the lock's descriptor."""
    try:
        _adopt(folder)
    except OSError as error:
        raise CondorletError(f"Cannot keep a pool in {folder.path}: {error.strerror}.") from None
    folder.refuse_if_running_elsewhere()
    with locked(folder) as lock:
        if not folder.manifest.exists():
            write_manifest(folder, Manifest())
        folder.record_host()
        for part in (folder.bin, folder.logs):
            part.mkdir(exist_ok=True)
        yield lock


@contextlib.contextmanager
def locked(folder: PoolFolder) -> Iterator[int]:
    """The lock lasts until the descriptor is closed in every process that was handed it."""
    folder.run.mkdir(exist_ok=True)
    lock = os.open(folder.lock, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        while not _try_lock(folder, lock):
            if folder.is_running():
                raise AlreadyRunning(f"A pool is already running in {folder.path}.")
            time.sleep(0.002)  # only someone's `is_running` was in the way
        yield lock
    finally:
        os.close(lock)


def write_launchers(folder: PoolFolder, commands: Mapping[str, str]) -> None:
    """`commands` maps each launcher's name to the subcommand that it runs."""
    for name, command in commands.items():
        text = _LAUNCHER.format(
            config=shlex.quote(str(folder.config)), python=shlex.quote(sys.executable), command=command
        )
        replace_file(folder.bin / name, os.fsencode(text), mode=0o700)


def _try_lock(folder: PoolFolder, lock: int) -> bool:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError as error:
        raise folder.cannot_lock(error) from None
    return True


def _adopt(folder: PoolFolder) -> None:
    if any(character in str(folder.path) for character in "\n\r:"):
        raise CondorletError(
            f"A pool's folder goes on PATH, so it cannot have a colon or a line break in its name: "
            f"{str(folder.path)!r}."
        )
    folder.path.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.trusted()
    # The first `up` makes the lock before the manifest, and may be doing so now, or have died between them.
    in_use = {name for name in os.listdir(folder.path) if not name.startswith(f".{folder.manifest.name}.")}
    if folder.run.is_dir() and set(os.listdir(folder.run)) <= {folder.lock.name}:
        in_use.discard(folder.run.name)
    if folder.manifest.exists():
        read_manifest(folder)
    elif in_use:
        raise CondorletError(
            f"{folder.path} is not empty, and holds no condorlet pool.\n"
            "  Choose a new or empty folder with --dir."
        )
    folder.path.chmod(0o700)

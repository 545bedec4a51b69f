"""The pool folder: where things are in it, and how a command finds the pool that runs there.

Every command loads this package, so it imports no gRPC and no protobuf, and nothing else of `client`
but `command_names` and `one_reading`.
"""

from __future__ import annotations

import contextlib
import errno
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from condorlet.client.folder import hosts
from condorlet.errors import CondorletError
from condorlet.runtime.files import is_locked, reading_versioned, write_versioned

FORMAT = 2
"""The version of the folder's layout. Each database in it has a version of its own."""
LOCAL_FORMAT = 1
"""The format of a local pool's folder. It has nothing that came later, so an older condorlet can open it."""
LOGIN_FILE = "login.json"
"""The file that tells a login's folder from a pool's. Both have a condor_config."""
_FIRST_DEFAULT = "pool"


class NoPool(CondorletError):
    """No pool runs in the folder."""


class Endpoints(NamedTuple):
    """How to reach a running pool. Each `condorlet up` makes the addresses and the secret anew."""

    addresses: dict[str, str]
    secret: str
    authority: str = ""
    """A shared pool's CA certificate, in PEM."""
    off: tuple[str, ...] = ()
    """The daemons that condor_off has stopped, or that DAEMON_LIST leaves out."""


class _Place:
    """A path in a `PoolFolder`. It is made on use: a command makes several folders, and needs few paths."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, folder: PoolFolder, _kind: object = None) -> Path:
        return folder.path / self._name


class PoolFolder:
    """The paths in a pool's folder, and what they say of whether the pool runs."""

    config = _Place("condor_config")
    config_copy = _Place("user_config.copy")
    manifest = _Place("pool.json")
    host_file = _Place("host.json")
    conditions_file = _Place("conditions.json")
    restores_file = _Place("restores.json")
    bin = _Place("bin")
    logs = _Place("log")
    daemons = _Place("daemons")
    spool = _Place("daemons/schedd/spool")
    secrets = _Place("secrets")
    run = _Place("run")
    lock = _Place("run/lock")
    endpoints_file = _Place("run/endpoints.json")
    daemons_file = _Place("run/daemons.json")
    supervisor_file = _Place("run/supervisor.json")
    stop_pipe = _Place("run/stop")  # only in a pool that the first release has started
    control_socket = _Place("run/orders")
    sockets = _Place("run/sockets")
    residents = _Place("run/residents")
    controls_lock = _Place("run/steering")
    failure_file = _Place("run/failure")
    stop_timeout_file = _Place("run/patience")

    def __init__(self, path: Path) -> None:
        self.path = Path(os.path.abspath(path))

    @classmethod
    def locate(cls, environ: Mapping[str, str], chosen: str | Path | None = None) -> PoolFolder:
        """The chosen folder, or else the one that CONDOR_CONFIG selects, or the user's default."""
        if chosen:
            return cls(Path(chosen)).trusted()
        if config := environ.get("CONDOR_CONFIG"):
            folder = cls.beside(config)
            if folder.manifest.exists() or folder.loss():
                return folder.trusted()
            if os.path.exists(folder.path / LOGIN_FILE):
                raise NoPool(
                    "CONDOR_CONFIG selects your login, and this command is for the daemons of one machine.\n"
                    "  For the head's, run it on the head. For this machine's, add "
                    f"--dir {_quoted(_default_path())}"
                )
            from condorlet.client.folder import local_dir

            if found := local_dir.pool_of(config, environ):
                return found
            raise NoPool(
                f"CONDOR_CONFIG is {config}, which is not the condor_config of a condorlet pool.\n"
                "  Start the pool that it describes with `condor_master`, or unset it and run `condorlet up`."
            )
        return cls(_default_path()).trusted()

    @classmethod
    def beside(cls, config: str) -> PoolFolder:
        """The folder of the file that this value of CONDOR_CONFIG names. For ONLY_ENV, an empty place."""
        return cls(Path(os.devnull) if config == "ONLY_ENV" else Path(os.path.realpath(config)).parent)

    def trusted(self) -> PoolFolder:
        """Return the folder, unless another user may have planted its queue, commands or addresses."""
        try:
            status = self.path.stat()
        except OSError:
            return self
        if status.st_uid != os.geteuid():
            raise CondorletError(f"{self.path} belongs to another user.\n  Choose another folder with --dir.")
        if status.st_mode & 0o022 and self.manifest.exists():
            raise CondorletError(
                f"Other users can write to {self.path}, so the pool in it may not be yours.\n"
                f"  If you trust it: chmod 700 {_quoted(self.path)}"
            )
        return self

    def refuse_unless_fit_for_path(self, whose: str) -> None:
        if any(character in str(self.path) for character in "\n\r:"):
            raise CondorletError(
                f"A {whose}'s folder goes on PATH, so it cannot have a colon or a line break in its name: "
                f"{str(self.path)!r}."
            )

    def state_of(self, daemon: str) -> Path:
        return self.daemons / daemon

    def confinement_of(self, node: str) -> str:
        """What a shared pool's node said, when it last started, of how it confines jobs."""
        try:
            return (self.state_of(node) / "confinement").read_text().strip()
        except OSError:
            return ""

    def log_of(self, daemon: str) -> Path:
        return self.logs / f"{daemon}.log"

    def belongs_to_a_worker(self) -> bool:
        """Whether this is the folder of a worker that has joined a shared pool."""
        return os.path.exists(self.secrets / "node.token")

    def clear_signs_of_life(self) -> None:
        """Remove what tells commands that a pool is up. The sockets stay, for the daemons' last calls."""
        for sign in (self.endpoints_file, self.daemons_file, self.stop_pipe, self.control_socket):
            sign.unlink(missing_ok=True)

    def is_running(self) -> bool:
        """Whether a pool runs here. Its supervisor holds the lock for as long as it lives."""
        try:
            return is_locked(self.lock)
        except OSError as error:
            raise self.cannot_lock(error) from None

    def cannot_lock(self, error: OSError) -> NoPool:
        advice = "\n  Its file system has no working locks. Choose a folder on a local disk with --dir."
        lacks_locks = error.errno in (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)
        return NoPool(f"Cannot open the pool in {self.path}: {error.strerror}.{advice * lacks_locks}")

    def record_host(self) -> None:
        write_versioned(self.host_file, hosts.FORMAT, hosts.HostRecord.here(self.path)._asdict())

    def other_host(self) -> hosts.HostRecord | None:
        """The host that last started a pool here, unless that is this one. With no record it is anyone's."""
        try:
            with reading_versioned(
                self.host_file,
                hosts.FORMAT,
                if_damaged="Delete the file. The next start writes it again.",
            ) as found:
                record = hosts.HostRecord(*(found[field] for field in hosts.HostRecord._fields))
        except OSError:
            return None
        if record.name == hosts.host_name() or record.is_this_host(self.path, is_locked=self.is_running()):
            return None
        return record

    def refuse_if_running_elsewhere(self) -> None:
        """Raise NoPool if another host has started this pool and not stopped it.

        A network file system may keep each host's locks to itself, so there the lock proves nothing.
        """
        if (host := self.other_host()) is None:
            return
        advice = (
            f"  Run this command on {host.name}, or use another folder here, with --dir or CONDOR_CONFIG."
        )
        if self.is_running():
            raise NoPool(f"The pool in {self.path} runs on the host {host.name}, not on this one.\n{advice}")
        if self.supervisor_file.exists():
            raise NoPool(
                f"The pool in {self.path} was started on the host {host.name}, and has not been stopped.\n"
                f"{advice}\n  If it no longer runs there: rm {_quoted(self.supervisor_file)}"
            )

    def endpoints(self) -> Endpoints:
        """The running pool's endpoints. Raises NoPool if it has ended: its ports may be anyone's by now."""
        self.refuse_if_running_elsewhere()
        if self.is_running():
            try:
                found = json.loads(self.endpoints_file.read_text())
            except FileNotFoundError:
                raise self.not_running() from None
            if not ("authority" in found or self.sockets.exists() or self.host_file.exists()):
                raise CondorletError(
                    f"The pool in {self.path} was started by an earlier condorlet.\n"
                    "  Stop it with `condorlet down`, and start it again. Its queue stays."
                )
            off = tuple(found.get("off", ()))
            return Endpoints(found["addresses"], found["secret"], found.get("authority", ""), off)
        raise self.not_running()

    def not_running(self) -> NoPool:
        noun, command = ("worker", "join") if self.belongs_to_a_worker() else ("pool", "up")
        if failure := self.last_failure():
            return NoPool(f"The {noun} in {self.path} has stopped. {failure}")
        if self._is_of_master():
            return NoPool(f"No pool is running in {self.path}.\n  Start it again with: condor_master")
        return NoPool(
            f"No {noun} is running in {self.path}.\n"
            f"  Start one with: condorlet {command} --dir {_quoted(self.path)}"
            + "\n  Or, to use a shared pool, give your token to `condorlet login`."
            * self._is_unused_default()
            + (f"\n  {remark}" if (remark := self.why_a_new_default()) else "")
        )

    def _is_of_master(self) -> bool:
        from condorlet.client.folder.manifest import read_manifest

        try:
            return self.manifest.exists() and read_manifest(self).is_of_master
        except (OSError, CondorletError):
            return False

    def why_a_new_default(self) -> str:
        """A remark for a host that has no pool yet, whose user may expect another host's; or empty."""
        first = PoolFolder(self.path.parent / _FIRST_DEFAULT)
        if self.manifest.exists() or self.path != _default_path() or not (host := first.other_host()):
            return ""
        return f"Each host has its own default pool, and {first.path} is that of {host.name}."

    def _is_unused_default(self) -> bool:
        """Whether this is the default folder of a user who has never started a pool or logged in."""
        marks = (self.manifest, self.path.parent / "login" / LOGIN_FILE)
        return self.path == _default_path() and not any(map(os.path.exists, marks))

    def last_failure(self) -> str:
        """Why the pool stopped unasked, if it did and could say so; or else empty."""
        try:
            return os.fsdecode(self.failure_file.read_bytes())
        except OSError:
            return self.loss()

    def loss(self) -> str:
        """Why the last pool here ended, if it lost its folder. The call waits for a pool that is ending."""
        from condorlet.client.folder import lost

        with contextlib.suppress(NoPool):  # it may be no pool's folder at all
            if not self.is_running():
                lost.await_end(self.path)
        return lost.read_note(self.path)


def _default_path() -> Path:
    """The default folder: `pool` for the first host to use this home, and `pool-HOST` for others."""
    import platformdirs

    state = platformdirs.user_state_path("condorlet")
    first, own = PoolFolder(state / _FIRST_DEFAULT), PoolFolder(state / hosts.folder_name())
    if hosts.is_for_one_host(state):
        return first.path
    return own.path if os.path.exists(own.manifest) or first.other_host() else first.path


def _quoted(path: Path) -> str:
    """The path as a word of a shell command."""
    import shlex  # only errors need it, and every command loads this module

    return shlex.quote(str(path))

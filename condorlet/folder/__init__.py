"""The pool folder: where things are in it, and how a command finds the pool that runs there."""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from condorlet.errors import CondorletError, InputError, Place

FORMAT = 2
"""The version of the folder's layout. Each database in it has a version of its own."""
LOCAL_FORMAT = 1
"""A local pool's folder has nothing that came later, so an older condorlet may open it."""
LOGIN_FILE = "login.json"
"""It marks a login's folder, which has a condor_config too."""


class NoPool(CondorletError):
    """No pool runs in the folder."""


class Endpoints(NamedTuple):
    """How to reach a running pool. Both are made anew by each `condorlet up`."""

    addresses: dict[str, str]
    secret: str
    authority: str = ""
    """A shared pool's CA certificate, in PEM."""


class PoolFolder:
    def __init__(self, path: Path) -> None:
        self.path = Path(os.path.abspath(path))
        self.config = self.path / "condor_config"
        self.config_copy = self.path / "user_config.copy"
        self.manifest = self.path / "pool.json"
        self.host_file = self.path / "host.json"
        self.conditions_file = self.path / "conditions.json"
        self.bin = self.path / "bin"
        self.logs = self.path / "log"
        self.daemons = self.path / "daemons"
        self.secrets = self.path / "secrets"
        self.run = self.path / "run"
        self.lock = self.run / "lock"
        self.endpoints_file = self.run / "endpoints.json"
        self.daemons_file = self.run / "daemons.json"
        self.supervisor_file = self.run / "supervisor.json"
        self.stop_pipe = self.run / "stop"
        self.orders_socket = self.run / "orders"
        self.sockets = self.run / "sockets"
        self.steering_lock = self.run / "steering"
        self.failure_file = self.run / "failure"
        self.patience_file = self.run / "patience"

    @classmethod
    def locate(cls, environ: Mapping[str, str], chosen: str | Path | None = None) -> PoolFolder:
        """The chosen folder, or else the one that CONDOR_CONFIG points into, or the user's default."""
        if chosen:
            return cls(Path(chosen)).trusted()
        if config := environ.get("CONDOR_CONFIG"):
            folder = cls(Path(os.path.realpath(config)).parent)
            if folder.manifest.exists():
                return folder.trusted()
            if os.path.exists(folder.path / LOGIN_FILE):
                raise NoPool(
                    "CONDOR_CONFIG selects your login, and this command is for the daemons of one machine.\n"
                    "  For the head's, run it on the head. For this machine's, add "
                    f"--dir {shlex.quote(str(_default_path()))}"
                )
            raise NoPool(
                f"CONDOR_CONFIG is {config}, which is not the condor_config of a condorlet pool.\n"
                "  Unset it, or start a pool with `condorlet up --dir DIR` and set it to DIR/condor_config."
            )
        return cls(_default_path()).trusted()

    def trusted(self) -> PoolFolder:
        """Itself, unless another user may have planted its queue, its commands or its addresses."""
        try:
            status = self.path.stat()
        except OSError:
            return self
        if status.st_uid != os.geteuid():
            raise CondorletError(f"{self.path} belongs to another user.\n  Choose another folder with --dir.")
        if status.st_mode & 0o022 and self.manifest.exists():
            raise CondorletError(
                f"Other users can write to {self.path}, so the pool in it may not be yours.\n"
                f"  If you trust it: chmod 700 {shlex.quote(str(self.path))}"
            )
        return self

    def state_of(self, daemon: str) -> Path:
        return self.daemons / daemon

    def log_of(self, daemon: str) -> Path:
        return self.logs / f"{daemon}.log"

    def clear_signs_of_life(self) -> None:
        """Remove what tells commands that a pool is up. The sockets stay, for the daemons' last calls."""
        for sign in (self.endpoints_file, self.daemons_file, self.stop_pipe, self.orders_socket):
            sign.unlink(missing_ok=True)

    def is_running(self) -> bool:
        """The pool's supervisor holds the lock for as long as it lives, however it ends."""
        try:
            with self.lock.open("rb") as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except (FileNotFoundError, NotADirectoryError):
            pass
        except OSError as error:
            raise NoPool(f"Cannot open the pool in {self.path}: {error.strerror}.") from None
        return False

    def endpoints(self) -> Endpoints:
        """Never those of a pool that has ended: its ports may be anyone's by now."""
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
            return Endpoints(found["addresses"], found["secret"], found.get("authority", ""))
        raise self.not_running()

    def not_running(self) -> NoPool:
        is_worker = os.path.exists(self.secrets / "node.token")
        noun, command = ("worker", "join") if is_worker else ("pool", "up")
        if failure := self.last_failure():
            return NoPool(f"The {noun} in {self.path} has stopped. {failure}")
        return NoPool(
            f"No {noun} is running in {self.path}.\n"
            f"  Start one with: condorlet {command} --dir {shlex.quote(str(self.path))}"
            + "\n  Or, to use a shared pool, give your token to `condorlet login`."
            * self._is_a_newcomers()
        )

    def _is_a_newcomers(self) -> bool:
        """Whether it is the default of someone who has neither started a pool there nor logged in."""
        marks = (self.manifest, self.path.parent / "login" / LOGIN_FILE)
        return self.path == _default_path() and not any(map(os.path.exists, marks))

    def last_failure(self) -> str:
        """Why it stopped unasked, if it did and could say so."""
        try:
            return self.failure_file.read_text(errors="replace")
        except OSError:
            return ""


def _default_path() -> Path:
    import platformdirs

    return platformdirs.user_state_path("condorlet") / "pool"


@contextlib.contextmanager
def reading_versioned(
    path: Path,
    known: int,
    *,
    if_newer: str,
    if_damaged: str,
    newer: str = "a newer condorlet wrote this, in format {found}; this one knows {known}.",
    damaged: str = "this file is damaged.",
) -> Iterator[Any]:
    """Yields what a JSON file holds, unless its "format" is above the `known` one.

    A field that the block finds missing or of the wrong kind counts as damage. `if_newer` and `if_damaged`
    say what to do about each. An OSError is left to the caller.
    """
    place = Place(str(path))
    try:
        found = json.loads(path.read_bytes())
        if found["format"] > known:
            raise InputError(place, newer.format(found=found["format"], known=known), if_newer)
        yield found
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(place, damaged, if_damaged) from None


def replace_file(path: Path, content: bytes, *, mode: int = 0o600, durable: bool = False) -> None:
    """Readers see the old content or the new, never a part."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with open(draft, "wb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        with contextlib.suppress(OSError):
            draft.unlink()
        raise CondorletError(f"Cannot write {path}: {error.strerror}.") from None

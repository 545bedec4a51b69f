"""Chooses how a node confines its jobs, by trying what the machine offers."""

import contextlib
import os
import pwd
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import condorlet
from condorlet.errors import InputError
from condorlet.lang.config import Config
from condorlet.startd.slots.confinement import ACCOUNTS, BUBBLEWRAP, LANDLOCK, NONE
from condorlet.startd.starter import landlock, seccomp
from condorlet.startd.starter.identity import Account

_KNOB = "CONDORLET_CONFINEMENT"
_AUTO = "auto"
_TRIAL = (
    "import sys; sys.path.append(sys.argv[1]); from condorlet.startd.starter import spawning; "
    "spawning.try_bubblewrap(sys.argv[2:4], *map(int, sys.argv[4:]))"
)
_TIMEOUT = 60.0


class Means(NamedTuple):
    """How a node confines its jobs."""

    name: str
    summary: str
    """What to tell whoever starts the node."""
    programs: tuple[str, ...] = ()


def choose(config: Config, environ: Mapping[str, str], account: Account | None) -> Means:
    """The best means that works and that the config allows, or InputError. Only root has an `account`."""
    wanted, place = (config.get(_KNOB) or _AUTO).lower(), config.place(_KNOB)
    if wanted not in (_AUTO, BUBBLEWRAP, LANDLOCK, NONE):
        cause = f'{_KNOB} is "{config.get(_KNOB)}", which is no means of confinement.'
        raise InputError(place, cause, "Write auto, bubblewrap, landlock or none.")
    lacks = []
    if wanted in (_AUTO, BUBBLEWRAP):
        if not isinstance(programs := _bubblewrap(environ, account), str):
            return Means(BUBBLEWRAP, "Jobs are confined by bubblewrap.", programs)
        lacks.append(programs)
    if wanted in (_AUTO, LANDLOCK):
        if not (why_not := _why_not_landlock(version := landlock.version(), account)):
            summary = f"Jobs are confined by Landlock{_because(lacks)}.{_closed(version, account)}"
            return Means(LANDLOCK, summary)
        lacks.append(why_not)
    if account and wanted in (_AUTO, NONE):
        return Means(ACCOUNTS, f"Jobs are kept apart only by their accounts{_because(lacks)}.")
    if wanted == NONE:
        return Means(NONE, "Jobs are not confined: they can read this node's keys and each other's files.")
    raise InputError(
        place,
        f"This node cannot confine its jobs{_because(lacks)}.",
        "Install bubblewrap (apt, dnf or conda-forge) and allow user namespaces, or use Linux 6.12 or later "
        f"with Landlock. If all of the pool's users trust each other, set {_KNOB} = none.",
    )


def _because(lacks: list[str]) -> str:
    return f", since {', and '.join(lacks)}" if lacks else ""


def _why_not_landlock(version: int, account: Account | None) -> str:
    """Empty if Landlock can keep the promises. It has more to do where jobs share the node's uid."""
    if not version:
        return "the kernel offers no Landlock"
    if version < landlock.GUARDS_TRUNCATION:
        return "the kernel's Landlock is too old"
    if not (seccomp.is_known_machine() or (account and account.is_own)):
        return f"Landlock is not supported on {os.uname().machine}"
    if not account and version < landlock.GUARDS_SIGNALS:
        return "the kernel's Landlock would let jobs signal each other"
    if not account and version < landlock.GUARDS_SOCKETS and _is_named_by_a_service():
        return "the kernel's Landlock would cut jobs off from the service that knows this account's name"
    return ""


def _is_named_by_a_service() -> bool:
    """Whether `getpwuid` finds this account only through a socket, such as sssd's."""
    with contextlib.suppress(KeyError, OSError):
        name = os.fsencode(pwd.getpwuid(os.geteuid()).pw_name)
        return b"\n%b:" % name not in b"\n" + Path("/etc/passwd").read_bytes()
    return False


def _closed(version: int, account: Account | None) -> str:
    if account:
        return ""
    return f" They cannot use {'Unix sockets, ' * (version < landlock.GUARDS_SOCKETS)}/tmp or /dev/shm."


def _bubblewrap(environ: Mapping[str, str], account: Account | None) -> tuple[str, ...] | str:
    """The programs that it takes, or why it does not work."""
    folders = (environ.get("PATH", ""), f"{sys.prefix}/bin", os.defpath)
    program = shutil.which("bwrap", path=os.pathsep.join(filter(None, folders)))
    if not program:
        return "bubblewrap is not installed"
    cat = shutil.which("cat", path=os.defpath) or shutil.which("cat", path=folders[0]) or "/bin/cat"
    programs = (os.path.realpath(program), cat)
    package = str(Path(condorlet.__file__).parent.parent)
    command = [sys.executable, "-I", "-S", "-c", _TRIAL, package, *programs, *map(str, (account or ())[:2])]
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_TIMEOUT)
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"bubblewrap could not be tried ({error})"
    said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    return f"bubblewrap does not work here ({said})" if done.returncode else programs

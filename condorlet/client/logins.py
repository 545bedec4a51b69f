"""A login's folder: what the condor_* commands need on a machine that has no pool of its own.

login.json     the format, the head's address, and the file that holds the token
condor_config  names the head; CONDOR_CONFIG selects the login by pointing here
bin/           the commands
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from condorlet import __version__
from condorlet.client.environment import default_login_folder, selected_config
from condorlet.client.folder import LOGIN_FILE, NoPool, PoolFolder
from condorlet.errors import CondorletError
from condorlet.runtime.files import reading_versioned, replace_file, write_versioned

FORMAT = 1

_END = "# condorlet login rewrites the lines above. Lines added below are kept.\n"


class Login(NamedTuple):
    """The contents of login.json."""

    head: str
    token_file: Path


class LoginFolder:
    """Reads and writes the files of one login."""

    def __init__(self, path: str | Path | None = None) -> None:
        self._layout = PoolFolder(Path(path or default_login_folder())).trusted()
        self.path, self.config, self.bin = self._layout.path, self._layout.config, self._layout.bin
        self._record = self.path / LOGIN_FILE

    @classmethod
    def selected(cls, environ: Mapping[str, str], chosen: str | None = None) -> LoginFolder:
        """The chosen folder, or else the one that CONDOR_CONFIG points into, or the user's default."""
        if not chosen and (config := environ.get("CONDOR_CONFIG")):
            beside = PoolFolder.beside(config).path
            if os.path.exists(beside / LOGIN_FILE) or was_used(Path(config)):
                return cls(beside)
        return cls(chosen)

    def read(self) -> Login | None:
        try:
            with reading_versioned(
                self._record,
                FORMAT,
                newer="a newer condorlet made this login, in format {found}; "
                f"condorlet {__version__} knows format {FORMAT}.",
                if_newer="Upgrade condorlet, or delete this folder and log in again.",
                if_damaged="Delete its folder, and log in again.",
            ) as found:
                return Login(str(found["head"]), Path(found["token_file"]))
        except (FileNotFoundError, NotADirectoryError):
            return None

    def check_free(self) -> None:
        """Raise unless the folder is or was a login's, or is empty or missing."""
        if self.path.exists() and self.read() is None and os.listdir(self.path) and not was_used(self.config):
            raise CondorletError(
                f"{self.path} is not empty, and holds no login.\n  Choose a new or empty folder with --dir."
            )
        self._layout.refuse_unless_fit_for_path("login")

    def write(self, login: Login) -> None:
        from condorlet.client.folder.launchers import write_launchers
        from condorlet.client.folder.path_knobs import default_knobs, lines
        from condorlet.lang.macros import escaped

        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.path.chmod(0o700)
        tokens = escaped(str(login.token_file.parent))
        settings = {"CONDOR_HOST": login.head, "SEC_TOKEN_DIRECTORY": tokens}
        self._write_config(lines(settings | default_knobs(self.bin)))
        self.bin.mkdir(exist_ok=True)
        write_launchers(self._layout)
        write_versioned(self._record, FORMAT, {"head": login.head, "token_file": str(login.token_file)})

    def clear(self) -> None:
        """Log out.

        The commands stay, so a shell that has them on PATH is told to log in and tries no other pool.
        """
        self._write_config("")
        self._record.unlink()

    def _write_config(self, settings: str) -> None:
        head = f"# Set CONDOR_CONFIG to this file to use this login.\n{settings}"
        replace_file(self.config, os.fsencode(head + (_kept_lines(self.config) or _END)))


def selected_login(chosen: str | None, *, required: bool) -> LoginFolder | None:
    """The login in the chosen folder, or the one that commands use now. None for a pool of one's own."""
    if required:
        folder = LoginFolder.selected(os.environ, chosen)
    else:
        config = None if chosen else selected_config()
        path = chosen or (config and PoolFolder.beside(config).path)
        if not (path and was_used(PoolFolder(Path(path)).config)):
            return None
        folder = LoginFolder(path)
    if folder.read() is None:
        raise NoPool("You are not logged in.\n  Give your token to `condorlet login`.")
    return folder


def was_used(config: Path) -> bool:
    """Whether the file is a login's condor_config, or was until a logout."""
    return bool(_kept_lines(config))


def _kept_lines(config: Path) -> str:
    with contextlib.suppress(OSError):
        return "".join(os.fsdecode(config.read_bytes()).partition(_END)[1:])
    return ""

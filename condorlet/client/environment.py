"""The pool, the configuration and the user that a command's environment selects.

The first of these decides which pool: -pool; `_CONDOR_COLLECTOR_HOST` or `_CONDOR_CONDOR_HOST`;
CONDOR_CONFIG; the user's default pool or login, whichever was started or made last.
"""

from __future__ import annotations

import contextlib
import os
import pwd
from pathlib import Path
from typing import TYPE_CHECKING

from condorlet.client.folder import LOGIN_FILE, NoPool, PoolFolder
from condorlet.client.own_environment import users_environ
from condorlet.errors import InputError

if TYPE_CHECKING:
    from condorlet.lang.config import Config


_HOST_VARIABLES = ("_condor_collector_host", "_condor_condor_host")


def means_own_pool(pool: str | None) -> bool:
    """Whether no address is named, so that the selected folder decides, if there is one."""
    return pool is None and not _variable_names_a_host()


def selected_folder() -> PoolFolder | None:
    """The selected pool's folder, running or not. None if the pool is reached with a token."""
    named = selected_config()
    if not named or os.path.exists(PoolFolder.beside(named).manifest):
        return PoolFolder.locate(os.environ)
    if not is_users_file(named):
        return None
    from condorlet.client.folder import local_dir

    return local_dir.pool_of(named, users_environ())


def is_users_file(named: str) -> bool:
    """Whether this value of CONDOR_CONFIG is neither a pool's condor_config nor a login's."""
    beside = PoolFolder.beside(named)
    return not (os.path.exists(beside.manifest) or os.path.exists(beside.path / LOGIN_FILE))


def own_folder() -> PoolFolder | None:
    """The selected pool's folder, as `selected_folder` gives it. Raises NoPool if the pool is down."""
    if (folder := selected_folder()) is None:
        return None
    try:
        return require_schedd(folder)
    except NoPool as error:
        if os.path.exists(default_login_folder() / LOGIN_FILE):
            raise NoPool(f'{error}\n  Or use your login: eval "$(condorlet env --login)"') from None
        raise


def require_schedd(folder: PoolFolder) -> PoolFolder:
    """Return the folder if a schedd runs there, and otherwise raise NoPool.

    Ask before making a Client, so that a missing pool is reported without waiting for gRPC's import.
    """
    if "schedd" not in folder.endpoints().addresses:
        raise NoPool(
            f"{folder.path} is a worker's folder, and a node's token is not for commands.\n"
            "  Give a token of your own to `condorlet login`."
        )
    return folder


def selected_config() -> str | None:
    """CONDOR_CONFIG; or else the default login's, if it is newer than the default pool's last start."""
    if named := os.environ.get("CONDOR_CONFIG"):
        return named
    login = default_login_folder()
    if logged_in := _written_at(login / LOGIN_FILE):
        folder = PoolFolder.locate(os.environ)
        # A worker has no queue for commands to go to, however lately it started.
        if logged_in >= _written_at(folder.manifest) or folder.belongs_to_a_worker():
            return str(PoolFolder(login).trusted().config)
    return None


def default_login_folder() -> Path:
    import platformdirs

    return platformdirs.user_state_path("condorlet") / "login"


def _written_at(file: Path) -> int:
    try:
        return file.stat().st_mtime_ns
    except OSError:
        return 0


def _variable_names_a_host() -> bool:
    return any(name.lower() in _HOST_VARIABLES and os.environ[name].strip() for name in os.environ)


def pool_config() -> Config:
    """The configuration in the file that CONDOR_CONFIG names, or else the default pool's or login's."""
    from condorlet.lang.config import load

    named, environ = selected_config(), users_environ()
    file = Path(named) if named else PoolFolder.locate(os.environ).config
    if named == "ONLY_ENV" or (is_users_file(named) if named else not file.exists()):
        from condorlet.client.folder import local_dir, path_knobs

        return path_knobs.with_true_paths(local_dir.load_named(named or "ONLY_ENV", environ))
    try:
        return load(file, environ)
    except InputError:
        from condorlet.client.folder.config_copy import load_from_copy

        if config := load_from_copy(file, environ):
            return config
        raise


def pool_time() -> float:
    """The selected pool's time, which may have been advanced. If no pool is running, the real time."""
    from condorlet.runtime.clock import wall_time

    with contextlib.suppress(NoPool):
        if (folder := own_folder()) and folder.conditions_file.exists():
            from condorlet.client.folder.conditions import read_conditions

            return wall_time() + read_conditions(folder).offset
    return wall_time()


def user_name() -> str:
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return os.environ.get("USER") or f"uid{os.getuid()}"

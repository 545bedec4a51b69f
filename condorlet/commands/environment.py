"""The pool, the configuration and the user that a command's environment selects."""

from __future__ import annotations

import contextlib
import os
import pwd
from pathlib import Path
from typing import TYPE_CHECKING

from condorlet.errors import InputError
from condorlet.folder import NoPool, PoolFolder

if TYPE_CHECKING:
    from condorlet.client import Client
    from condorlet.config import Config


def pool_client() -> Client:
    """Raises NoPool, which says how to start one, if none is running."""
    folder = PoolFolder.locate(os.environ)
    # Asked first, so that a missing pool is reported without the wait for gRPC's import.
    folder.endpoints()
    from condorlet.client import Client

    return Client(folder)


def pool_config() -> Config:
    """The file that CONDOR_CONFIG names, a pool's or not; else the default pool's; else the defaults."""
    from condorlet.config import load

    named = os.environ.get("CONDOR_CONFIG")
    if named == "ONLY_ENV":
        return load(None, os.environ)
    file = Path(named) if named else PoolFolder.locate(os.environ).config
    try:
        return load(file if named or file.exists() else None, os.environ)
    except InputError:
        from condorlet.pool.configuration import load_from_copy

        if config := load_from_copy(file, os.environ):
            return config
        raise


def pool_time() -> float:
    """The selected pool's time, which may have been advanced. If no pool is running, the real time."""
    from condorlet.clock import wall_time

    with contextlib.suppress(NoPool):
        if (folder := PoolFolder.locate(os.environ)).conditions_file.exists() and folder.is_running():
            from condorlet.pool.conditions import read_conditions

            return wall_time() + read_conditions(folder).offset
    return wall_time()


def user_name() -> str:
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return os.environ.get("USER") or f"uid{os.getuid()}"

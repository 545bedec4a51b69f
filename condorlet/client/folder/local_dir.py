"""The pool that `condor_master` keeps for a configuration file of the user's own, under its LOCAL_DIR."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path

from condorlet.client import one_reading
from condorlet.client.folder import PoolFolder
from condorlet.client.folder.manifest import Manifest
from condorlet.lang.config import Config, load
from condorlet.runtime.roles import CENTRAL_DAEMONS, is_node

_FOLDER = "condorlet"
"""A pool's folder is private, and LOCAL_DIR may have the user's own `condor_config` and `run`."""
_TAKEN_NAMES = (*CENTRAL_DAEMONS, "supervisor")
_NODE_NAME = re.compile(r"[a-z0-9][a-z0-9_.-]{0,99}")


def load_named(named: str, environ: Mapping[str, str]) -> Config:
    """The configuration that this value of CONDOR_CONFIG stands for."""
    file = None if named == "ONLY_ENV" else Path(named)
    return one_reading.remembered((named, frozenset(environ.items())), lambda: load(file, environ))


def pool_of(named: str, environ: Mapping[str, str]) -> PoolFolder | None:
    """The folder of the pool that `condor_master` has started from this value of CONDOR_CONFIG, if it has."""
    if named != "ONLY_ENV" and not os.path.isfile(named):
        return None
    config = load_named(named, environ)
    folder = folder_under(config)
    return folder.trusted() if folder and folder.manifest.exists() and listed_daemons(config)[0] else None


def manifest_for(daemons: Mapping[str, str], generation: int = 0) -> Manifest:
    return Manifest(sum(map(is_node, daemons.values())), None, generation, daemon_list=tuple(daemons.items()))


def folder_under(config: Config) -> PoolFolder | None:
    """Where the configuration's pool is, or would be. None if it has no LOCAL_DIR."""
    local_dir = config.get("LOCAL_DIR")
    return PoolFolder(Path(local_dir, _FOLDER)) if local_dir else None


def listed_daemons(config: Config) -> tuple[dict[str, str], list[str]]:
    """Our daemon for each word of DAEMON_LIST that has one, and the other words but MASTER.

    As in HTCondor, STARTD is named after the machine, and a word defined as `$(STARTD)` is a further one.
    """
    ours, lacking = {}, []
    for word in dict.fromkeys(map(str.upper, config.scoped("MASTER").words("DAEMON_LIST"))):
        if word.lower() in CENTRAL_DAEMONS:
            ours[word] = word.lower()
        elif word == "STARTD":
            host = (config.get("FULL_HOSTNAME") or "").lower()
            ours[word] = host if _can_name_a_node(host) else "startd"
        elif _can_name_a_node(word.lower()) and _is_a_startd(config.raw(word) or ""):
            ours[word] = word.lower()
        elif word != "MASTER":
            lacking.append(word)
    return ours, lacking


def _can_name_a_node(name: str) -> bool:
    return bool(_NODE_NAME.fullmatch(name)) and name not in _TAKEN_NAMES


def _is_a_startd(program: str) -> bool:
    return program.strip().upper() == "$(STARTD)" or os.path.basename(program.strip()) == "condor_startd"

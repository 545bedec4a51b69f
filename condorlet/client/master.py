"""Has the supervisor of a pool on this machine stop, start or restart daemons, as HTCondor's master does."""

import contextlib
import json
import time
from typing import Any

from condorlet.client.folder import NoPool, PoolFolder
from condorlet.client.folder.control_socket import call_supervisor
from condorlet.client.folder.manifest import LOCAL, read_manifest
from condorlet.errors import CondorletError
from condorlet.runtime.roles import is_node
from condorlet.runtime.rpc.control_channel import RETIRE, STOP, SWITCH, Switch

_PATIENCE = 20.0
"""Seconds to wait for an order to be carried out. The supervisor then goes on with it alone."""
_PEACEFUL_PATIENCE = 2.0
_POLL_INTERVAL = 0.02


def daemon_table(folder: PoolFolder) -> dict[str, Any] | None:
    """What `condorlet ps --json` prints. None while the pool starts or stops."""
    try:
        table: dict[str, Any] = json.loads(folder.daemons_file.read_bytes())
    except FileNotFoundError:
        return None
    return table


def await_start(folder: PoolFolder) -> None:
    """Give a pool that is starting, or stopping, some time to finish that."""
    deadline = time.monotonic() + _PATIENCE
    while folder.is_running() and not folder.endpoints_file.exists() and time.monotonic() < deadline:
        time.sleep(_POLL_INTERVAL)


def all_daemons(folder: PoolFolder) -> list[str]:
    """Those that an order for no daemon concerns. One that DAEMON_LIST leaves out counts while it is on."""
    endpoints, listed = folder.endpoints(), read_manifest(folder).daemons.values()
    return [
        name for name in endpoints.addresses if name in listed or is_node(name) or name not in endpoints.off
    ]


def daemons_called(folder: PoolFolder, word: str) -> list[str]:
    """The daemons that a word of DAEMON_LIST, or a node's name, stands for.

    STARTD is every node, unless the user's DAEMON_LIST gives that word to one.
    """
    names, listed = list(folder.endpoints().addresses), dict(read_manifest(folder).daemon_list)
    if name := listed.get(word.upper()):
        return [name]
    if word.lower() == "startd" and (nodes := list(filter(is_node, names))):
        return nodes
    if word.lower() not in names:
        raise CondorletError(f'The pool has no daemon "{word}".\n  It has: {", ".join(names)}.')
    return [word.lower()]


def order(folder: PoolFolder, switch: Switch) -> None:
    """Returns once it is done, or has begun and waits for jobs. Raises NoPool if no pool runs there."""
    folder.endpoints()
    verb, argument = SWITCH, switch
    if read_manifest(folder).role != LOCAL:
        if switch.action != "exit":
            raise CondorletError(
                "A shared pool's daemons stop and start only together.\n"
                "  Use `condor_off -master` or `condorlet down`, and then `condorlet up` or `join`."
            )
        verb = RETIRE if switch.manner == "peaceful" else STOP
    patience = _PEACEFUL_PATIENCE if switch.manner == "peaceful" else _PATIENCE
    deadline = time.monotonic() + patience
    with contextlib.suppress(TimeoutError, *[NoPool] * (switch.action == "exit")):
        call_supervisor(folder, verb, argument, patience)
    while switch.action == "exit" and folder.is_running() and time.monotonic() < deadline:
        time.sleep(_POLL_INTERVAL)

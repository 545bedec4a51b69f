"""The control channel, by which commands tell a supervisor what to do. This is the caller's end.

A call is one connection on a Unix socket. `[verb, argument]` goes one way, and `{"result": value}` or
`{"failure": text}` comes back, in JSON. It is not gRPC: `up` and `down` should not wait for that import, and
`up` hands over a descriptor. `control_server` is the other end.

A caller gets its connection in one of three ways, by what there is to find the supervisor by:

- The process that launched it has its standard input: START and DETACH.
- A running pool has a socket in its folder: STOP, RETIRE, RETIRING, HEALTH, a local pool's SWITCH, and a
  test's KILL, ADD_NODE and LOSE_NODE.
- A pool whose folder has gone still has an abstract socket that is named after the path: AWAIT_END.
"""

import json
import socket
import struct
from typing import Any, NamedTuple

from condorlet.errors import CondorletError

START, DETACH = "start", "detach"
STOP, HEALTH, KILL, ADD_NODE, LOSE_NODE = "stop", "health", "kill", "add", "lose"
AWAIT_END = "await_end"
RETIRE = "retire"
"""Stop once the running jobs have finished. The result says what the pool still waits for."""
RETIRING = "retiring"
"""Only asks. The result says what the pool waits for after a RETIRE, and is empty before one."""
SWITCH = "switch"


class Switch(NamedTuple):
    """The argument of SWITCH: an order of condor_off, condor_on or condor_restart."""

    action: str
    """One of "off", "on" and "restart"; or "exit", which stops the pool."""
    daemons: list[str]
    manner: str = "graceful"
    """How running jobs leave: "graceful", "fast" or "peaceful"."""


class StartRequest(NamedTuple):
    """The argument of START, whose result is the list of the start's warnings."""

    folder: str
    environ: dict[str, str]
    """The command's environment, for the configuration's _CONDOR_ overrides and $ENV()."""
    disposable: bool
    """Whether the pool's folder is removed when the pool stops."""
    open_files: int
    """The command's soft limit, which is the one for jobs."""


def call(connection: socket.socket, verb: str, argument: object = "") -> Any:
    """The call's result. Raises its failure as CondorletError, and EOFError if the supervisor hangs up."""
    connection.sendall(json.dumps([verb, argument]).encode())
    connection.shutdown(socket.SHUT_WR)
    with connection.makefile("rb") as stream:
        if not (text := stream.read()):
            raise EOFError
    reply = json.loads(text)
    if "failure" in reply:
        raise CondorletError(reply["failure"])
    return reply["result"]


def peer_of(connection: socket.socket) -> tuple[int, int]:
    """The process id and the user id of the other end. Any user can take or call an abstract name."""
    credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("iII"))
    pid, uid, _ = struct.unpack("iII", credentials)
    return pid, uid

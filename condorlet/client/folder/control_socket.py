"""The socket in a pool's folder at which its supervisor takes the calls of the control channel."""

from __future__ import annotations

import socket
from typing import TYPE_CHECKING

from condorlet.client.folder import PoolFolder
from condorlet.runtime.rpc import control_channel
from condorlet.runtime.rpc.sockets import SocketFolder

if TYPE_CHECKING:
    from condorlet.runtime.rpc.control_server import ControlServer, Handlers


def call_supervisor(
    folder: PoolFolder, verb: str, argument: object = "", timeout: float | None = None
) -> str:
    """Returns once the supervisor has done it. Raises NoPool, or TimeoutError after `timeout` seconds."""
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(timeout)
            run = SocketFolder(folder.run)
            connection.connect(run.path_of(folder.control_socket.name))
            return str(control_channel.call(connection, verb, argument))
    except BlockingIOError:  # so many calls wait that the kernel takes no more
        raise TimeoutError from None
    except (FileNotFoundError, ConnectionError, EOFError):
        raise folder.not_running() from None


def listen(folder: PoolFolder, handlers: Handlers) -> ControlServer:
    """Answer calls at the folder's socket. The caller holds the folder's lock."""
    from condorlet.runtime.rpc.control_server import ControlServer  # it loads asyncio

    folder.control_socket.unlink(missing_ok=True)
    run = SocketFolder(folder.run)
    return ControlServer(run.path_of(folder.control_socket.name), handlers)

"""The supervisor's end of the control channel, which `control_channel` describes."""

import asyncio
import contextlib
import json
import os
import socket
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from condorlet.errors import CondorletError
from condorlet.runtime.rpc.control_channel import peer_of

Handlers = Mapping[str, Callable[[Any], Awaitable[object]]]
"""By verb. A handler takes the call's argument, and returns its result or raises CondorletError."""


async def answer(connection: socket.socket, handlers: Handlers) -> None:
    """Serve the one call of a connection, and close it. The handler runs on even if the caller has gone."""
    loop, request = asyncio.get_running_loop(), b""
    with connection, contextlib.suppress(OSError):
        connection.setblocking(False)
        while piece := await loop.sock_recv(connection, 1 << 16):
            request += piece
        try:
            verb, argument = json.loads(request)
            reply = {"result": await handlers[verb](argument)}
        except CondorletError as error:
            reply = {"failure": str(error)}
        except Exception as error:
            reply = {"failure": f"The pool's supervisor failed: {type(error).__name__}: {error}"}
        await loop.sock_sendall(connection, json.dumps(reply).encode())


class ControlServer:
    """Answers this user's calls at a Unix socket's address. Raises OSError if it cannot listen there."""

    def __init__(self, address: str, handlers: Handlers) -> None:
        self._handlers = handlers
        self._calls: set[asyncio.Task[None]] = set()
        self._listener = socket.create_server(address, family=socket.AF_UNIX)
        self._listener.setblocking(False)
        asyncio.get_running_loop().add_reader(self._listener, self._accept)

    def close(self) -> None:
        """Give up the address at once, and cancel the calls under way, whose callers get no reply."""
        asyncio.get_running_loop().remove_reader(self._listener)
        self._listener.close()
        for task in self._calls:
            task.cancel()

    async def aclose(self) -> None:
        """Close, and wait for the handlers to unwind."""
        self.close()
        await asyncio.gather(*self._calls, return_exceptions=True)

    def _accept(self) -> None:
        try:
            connection, _ = self._listener.accept()
        except OSError:
            return
        if peer_of(connection)[1] != os.geteuid():
            connection.close()
            return
        self._calls.add(task := asyncio.create_task(answer(connection, self._handlers)))
        task.add_done_callback(self._calls.discard)
        task.add_done_callback(lambda _: connection.close())  # it may be cancelled before it begins

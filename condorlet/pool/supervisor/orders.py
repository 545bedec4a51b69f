"""Orders to a running pool's supervisor, which alone starts and ends daemons. Both ends of one socket.

The socket is in the pool's private folder. A connection carries `[verb, argument]` one way and
`{"result": text}` or `{"failure": text}` back, in JSON.
"""

import asyncio
import contextlib
import json
import socket
from collections.abc import Awaitable, Callable, Mapping

from condorlet.client.folder import PoolFolder
from condorlet.errors import CondorletError
from condorlet.runtime.rpc.sockets import SocketFolder

KILL, ADD, LOSE, HEALTH = "kill", "add", "lose", "health"


def order(folder: PoolFolder, verb: str, argument: str, patience: float | None = None) -> str:
    """Returns once it has been carried out. Raises TimeoutError after `patience` seconds."""
    try:
        with socket.socket(socket.AF_UNIX) as channel, channel.makefile("rb") as replies:
            channel.settimeout(patience)
            run = SocketFolder(folder.run)
            channel.connect(run.path_of(folder.orders_socket.name))
            channel.sendall(json.dumps([verb, argument]).encode())
            channel.shutdown(socket.SHUT_WR)
            reply = replies.read()
    except (FileNotFoundError, ConnectionError):
        reply = b""
    if not reply:
        raise folder.not_running()
    answer: dict[str, str] = json.loads(reply)
    if "failure" in answer:
        raise CondorletError(answer["failure"])
    return answer["result"]


class OrderDesk:
    """Carries orders out one at a time, and to the end even if whoever gave one has gone."""

    def __init__(self, folder: PoolFolder, verbs: Mapping[str, Callable[[str], Awaitable[str]]]) -> None:
        self._folder = folder
        self._verbs = verbs
        self._turn = asyncio.Lock()
        self._tasks: set[asyncio.Task[None]] = set()
        self._server: asyncio.Server | None = None

    async def open(self) -> None:
        listener = socket.socket(socket.AF_UNIX)
        run = SocketFolder(self._folder.run)
        listener.bind(run.path_of(self._folder.orders_socket.name))
        self._server = await asyncio.start_server(self._accept, sock=listener)

    async def close(self) -> None:
        if self._server is not None:
            self._server.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._tasks.add(task := asyncio.create_task(self._serve(reader, writer)))
        task.add_done_callback(self._tasks.discard)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer):
            try:
                verb, argument = json.loads(await reader.read())
                async with self._turn:
                    answer = {"result": await self._verbs[verb](argument)}
            except CondorletError as error:
                answer = {"failure": str(error)}
            except Exception as error:
                answer = {"failure": f"The pool's supervisor failed: {type(error).__name__}: {error}"}
            writer.write(json.dumps(answer).encode())

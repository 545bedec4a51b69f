"""Gives each job a port of its own for condor_chirp: on loopback, behind a cookie, and closed with the job.

Every job gets one, as in HTCondor, and few call it. So nothing but the port and its file is made until then.
"""

import asyncio
import contextlib
import os
import select
import shlex
import socket
import sys
from pathlib import Path

from condorlet.client import chirp as chirp_command
from condorlet.lang.codes import Universe
from condorlet.model.chirp import Wanted
from condorlet.model.job_terms import runs_beside_schedd
from condorlet.proto.claims_pb2 import Exit
from condorlet.startd.launch import scratch
from condorlet.startd.launch.chirp_requests import LONGEST_LINE, Requests
from condorlet.startd.launch.launcher import Launch, Rest
from condorlet.startd.starter.identity import Account

_LOOPBACK = "127.0.0.1"
_ONCE = 0x40000001
"""EPOLLONESHOT | EPOLLIN, which only Linux's `select` has."""
_MOST_CONNECTIONS = 32
"""For one job. Further ones wait in the port's backlog."""
_ACCEPT_RETRY = 0.1
_SCRIPT = """\
#!/bin/sh
python={python}
[ -x "$python" ] || python=python3
exec "$python" -I -S {source} "$@"
"""


class ChirpPorts:
    """The ports of a node's jobs. One epoll watches them all, which costs less than the event loop would."""

    def __init__(self) -> None:
        self._folder = ""
        self._poller: select.epoll | None = None
        self._ports: dict[int, _Port] = {}

    def start(self, folder: Path) -> None:
        """Fill a folder that every job can reach with condor_chirp. The jobs' config files go there too."""
        self._folder, source = str(folder), folder / "chirp.py"
        folder.mkdir()
        source.write_bytes(Path(chirp_command.__file__).read_bytes())
        text = _SCRIPT.format(
            python=shlex.quote(os.path.realpath(sys.executable)), source=shlex.quote(str(source))
        )
        (script := folder / "condor_chirp").write_bytes(os.fsencode(text))
        for path in (folder, source, script):
            path.chmod(0o755)
        self._poller = select.epoll()
        asyncio.get_running_loop().add_reader(self._poller, self._hear, self._poller)

    def stop(self) -> None:
        if self._poller:
            asyncio.get_running_loop().remove_reader(self._poller)
            self._poller.close()
            self._poller = None

    async def provide(self, launch: Launch, rest: Rest) -> Exit | None:
        """The step that keeps the job's port open while it runs."""
        if launch.job.integer("JobUniverse") == Universe.SCHEDULER:
            return await rest()
        rules, environment = launch.slot.settings.chirp, launch.command.environment
        environment["_CONDOR_BIN"] = self._folder
        launch.shown[f"{self._folder}/condor_chirp"] = launch.shown[f"{self._folder}/chirp.py"] = False
        environment["_CHIRP_DELAYED_UPDATE_PREFIX"] = rules.delayed_names
        if not any(wanted := rules.granted(launch.job)) or runs_beside_schedd(launch.job) or not self._poller:
            return await rest()
        try:
            port = _Port(launch, wanted, self._folder)
        except OSError as error:
            raise scratch.unusable(launch, error) from None
        environment["_CONDOR_CHIRP_CONFIG"] = port.config
        launch.shown[port.config] = False
        self._ports[number := port.listener.fileno()] = port
        try:
            self._poller.register(number, _ONCE)
            return await rest()
        finally:
            del self._ports[number]
            await port.close()

    def _hear(self, poller: "select.epoll") -> None:
        for number, _ in poller.poll(0):
            if port := self._ports.get(number):
                port.begin_serving()


class _Port:
    """One job's listening socket, and the file that tells the job of it."""

    def __init__(self, launch: Launch, wanted: Wanted, folder: str) -> None:
        self._launch = launch
        self._wanted = wanted
        self._cookie = os.urandom(16).hex()
        self._serving: asyncio.Task[None] | None = None
        self.listener = socket.socket(socket.AF_INET, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
        # No two running jobs have the same number, and later ones reuse it, which spares making a file.
        self.config = f"{folder}/{self.listener.fileno()}.chirp.config"
        try:
            self.listener.bind((_LOOPBACK, 0))
            self.listener.listen()
            text = f"{_LOOPBACK} {self.listener.getsockname()[1]} {self._cookie}\n"
            _write_privately(self.config, text.encode(), launch.rights.account)
        except OSError:
            self.listener.close()
            raise

    def begin_serving(self) -> None:
        self._serving = self._serving or asyncio.create_task(self._serve())

    async def close(self) -> None:
        try:
            if self._serving:
                self._serving.cancel()
                await asyncio.wait([self._serving])
        finally:
            self.listener.close()

    async def _serve(self) -> None:
        requests, turn = Requests(self._launch, self._wanted, self._cookie), asyncio.Lock()
        try:
            async with asyncio.TaskGroup() as group:
                for _ in range(_MOST_CONNECTIONS):
                    group.create_task(self._converse(requests, turn))
        finally:
            await requests.close()

    async def _converse(self, requests: Requests, turn: asyncio.Lock) -> None:
        """Serve one connection after another."""
        while True:
            async with turn:
                connection = await self._accept()
            with contextlib.suppress(OSError):
                reader, writer = await asyncio.open_connection(sock=connection, limit=LONGEST_LINE)
                try:
                    await requests.serve(reader, writer)
                finally:
                    writer.transport.abort()

    async def _accept(self) -> socket.socket:
        while True:
            try:
                return (await asyncio.get_running_loop().sock_accept(self.listener))[0]
            except OSError:  # The node has no descriptor to spare, or the caller has already gone.
                await asyncio.sleep(_ACCEPT_RETRY)


def _write_privately(path: str, data: bytes, account: Account | None) -> None:
    """Write a file that only the job can read. Another account never gets one that an earlier job had."""
    flags = os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK
    if account or not os.access(path, os.R_OK | os.W_OK):
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)
    descriptor = os.open(path, flags, 0o600)
    try:
        os.write(descriptor, data)
        os.ftruncate(descriptor, len(data))
        if account:
            os.fchown(descriptor, account.uid, account.gid)
    finally:
        os.close(descriptor)

"""Both sides of file transfer, joined directly or over gRPC on loopback."""

import asyncio
import os
import socket
from pathlib import Path

from condorlet.classad import ClassAd
from condorlet.proto import services
from condorlet.proto.claims_pb2 import Exit
from condorlet.runtime.rpc.callers import THE_POOL, calling_as
from condorlet.runtime.rpc.peers import GrpcNetwork
from condorlet.runtime.rpc.security import Private
from condorlet.runtime.rpc.server import serve
from condorlet.schedd.files import FileService
from condorlet.startd.files import Sandbox

SUCCESS = Exit(code=0)


def write(folder, files):
    for name, text in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())


def contents(folder):
    """The text of every regular file below the folder."""
    paths = (Path(top, name) for top, _, names in os.walk(folder) for name in names)
    return {str(p.relative_to(folder)): p.read_text() for p in paths if p.is_file() and not p.is_symlink()}


async def until(holds):
    async with asyncio.timeout(60):
        while not holds():
            await asyncio.sleep(0.005)


class Rig:
    """A submit folder, a spool, and a queue of one job."""

    def __init__(self, root, over_grpc):
        self.root = root
        self.iwd = root / "iwd"
        self.spool = root / "spool"
        self.iwd.mkdir()
        self.live = {}
        self.attempt = 0
        self.scratch = None
        self.service = self.files = FileService(self.spool, self.live.get)
        self._over_grpc = over_grpc

    def run(self, test):
        async def main():
            if not self._over_grpc:
                with calling_as(THE_POOL):
                    return await test()
            with socket.socket() as holder:
                holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
                holder.bind(("127.0.0.1", 0))
                self._address = f"127.0.0.1:{holder.getsockname()[1]}"
                network = GrpcNetwork(Private("secret").credentials_for)
                self.files = network.connect(services.Files, self._address)
                await self.start_schedd()
                try:
                    return await test()
                finally:
                    await network.close()
                    await self.stop_schedd()

        return asyncio.run(main())

    async def start_schedd(self):
        self.service = FileService(self.spool, self.live.get)
        self.service.recover(lambda cluster, proc: True)
        if self._over_grpc:
            self._server = await serve(self._address, Private("secret"), {services.Files: self.service})
        else:
            self.files = self.service

    async def stop_schedd(self):
        if self._over_grpc:
            await self._server.stop(None)

    def job(self, **attributes):
        basics = {"ClusterId": 7, "ProcId": 3, "Iwd": str(self.iwd), "Cmd": "/bin/true"}
        return ClassAd(basics | {"TransferExecutable": False} | attributes)

    def sandbox(self, job, files=None):
        """Begin a new attempt, which ends the one before."""
        self.attempt += 1
        self.live.clear()
        self.live[self.attempt] = job
        self.scratch = self.root / f"scratch{self.attempt}"
        self.scratch.mkdir()
        return Sandbox(files or self.files, self.attempt, job, self.scratch)

    async def start(self, **attributes):
        sandbox = self.sandbox(self.job(**attributes))
        await sandbox.fetch_input()
        return sandbox

    async def run_job(self, makes, exit=SUCCESS, **attributes):
        sandbox = await self.start(**attributes)
        write(self.scratch, makes)
        await sandbox.store_output(exit)
        return sandbox

    def leftovers(self):
        return [*self.root.rglob(".condorlet-*"), *self.spool.glob("unfinished/*")]


class Watched:
    """Stands between the two sides: lists the calls, and awaits `on_part(count)` before each stored part."""

    def __init__(self, files, on_part=None):
        self.calls = []
        self.parts = []
        self.asking = False
        self._files = files
        self._on_part = on_part

    def fetch_input(self, request):
        self.calls.append("fetch")
        return self._files.fetch_input(request)

    async def progress(self, request):
        self.asking = True
        try:
            return await self._files.progress(request)
        finally:
            self.asking = False

    async def write_stream(self, request):
        self.calls.append("stream")
        return await self._files.write_stream(request)

    async def store_output(self, request):
        async def passed_on():
            async for message in request:
                if self._on_part:
                    await self._on_part(len(self.parts))
                self.parts.append(message)
                yield message

        self.calls.append("store")
        return await self._files.store_output(passed_on())

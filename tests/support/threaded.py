"""Hosts a pool's real services on a thread of the test's process, over gRPC on loopback and with no Ray."""

import asyncio
import contextlib
import json
import os
import threading

from condorlet.pool.daemons.ports import HeldPort
from condorlet.pool.daemons.serving import DaemonSpec, serving
from condorlet.runtime.roles import CENTRAL_DAEMONS
from condorlet.runtime.rpc.security import Private
from support.pools import Pool

_SECRET = "for tests only"


class ThreadHost:
    """Stands in for a `SupervisorProcess` in `Pool.start`. Its daemons cannot be crashed."""

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._stack = contextlib.AsyncExitStack()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._stack.aclose(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()

    def start(self, prepared):
        self._stack.callback(os.close, os.dup(prepared.lock))
        asyncio.run_coroutine_threadsafe(self._serve(prepared), self._loop).result()

    async def _serve(self, prepared):
        names = [*CENTRAL_DAEMONS, *prepared.manifest.node_names]
        addresses = {
            name: self._stack.enter_context(contextlib.closing(HeldPort())).address for name in names
        }
        central = {name: addresses[name] for name in CENTRAL_DAEMONS}
        folder, environ = prepared.folder, dict(prepared.environ)
        folder.sockets.mkdir()
        security = Private(_SECRET, str(folder.sockets))
        for name, address in addresses.items():
            assignment = DaemonSpec(folder.path, name, address, 1, central, security, environ, None, "")
            await self._stack.enter_async_context(serving(assignment))
        folder.endpoints_file.write_text(json.dumps({"addresses": addresses, "secret": _SECRET}))


@contextlib.contextmanager
def threaded_pool(root, config="", nodes=1):
    pool = Pool(root, config)
    with ThreadHost() as host:
        pool.start(host, nodes)
        pool.until(lambda: len(set(pool.status("Machine"))) == nodes)
        yield pool

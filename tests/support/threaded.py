"""Hosts a pool's real services on a thread of the test's process, over gRPC on loopback and with no Ray."""

import asyncio
import contextlib
import json
import logging
import os
import threading

from condorlet.pool.daemons.ports import HeldPort
from condorlet.pool.daemons.serving import DaemonSpec, serving
from condorlet.pool.folder.configuration import append_config
from condorlet.pool.membership.enrolment import enrol_own, key_in
from condorlet.pool.web.serving import status_page
from condorlet.runtime.roles import CENTRAL_DAEMONS
from condorlet.runtime.rpc.security import Private
from condorlet.runtime.security.addresses import HeadAddress
from condorlet.runtime.security.authority import Authority
from condorlet.runtime.security.members import HeadSecurity, NodeSecurity
from support.pools import Pool
from support.shared import free_ports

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


class _HeadHost(ThreadHost):
    def __init__(self, host, port):
        self._host, self._port = host, port
        self._daemons = {}

    async def _serve(self, prepared):
        folder, central = prepared.folder, HeadAddress(self._host, self._port).daemons()
        # The folder was prepared as a local pool's, whose nodes keep their scratch folders in it.
        append_config(
            folder, "".join(f"{node}.EXECUTE = /var/tmp\n" for node in prepared.manifest.node_names)
        )
        authority = Authority.create(folder.secrets, central["collector"])
        head = HeadSecurity(folder.secrets, _SECRET, frozenset(central.values()))
        parts = {name: (central[name], head) for name in CENTRAL_DAEMONS}
        for name in prepared.manifest.node_names:
            address = self._stack.enter_context(contextlib.closing(HeldPort())).address
            node = enrol_own(authority, name, key_in(folder.secrets / name))
            parts[name] = address, NodeSecurity(node.token.text, node.certified, address, _SECRET)
        for name, (address, security) in parts.items():
            spec = DaemonSpec(
                folder.path, name, address, 1, central, security, dict(prepared.environ), None, ""
            )
            self._daemons[name] = await self._stack.enter_async_context(contextlib.AsyncExitStack())
            await self._daemons[name].enter_async_context(serving(spec))
        page = status_page((self._host, self._port + 3), head, central, logging.getLogger("condorlet"))
        await self._stack.enter_async_context(page)
        addresses = {name: address for name, (address, _) in parts.items()}
        endpoints = {"addresses": addresses, "secret": _SECRET, "authority": authority.certificate.decode()}
        folder.endpoints_file.write_text(json.dumps(endpoints))

    def silence(self, daemon):
        asyncio.run_coroutine_threadsafe(self._daemons[daemon].aclose(), self._loop).result()


@contextlib.contextmanager
def threaded_head(root, config="", nodes=1):
    """A shared pool's head with its tokens, TLS and status page. `silence(name)` stops a daemon for good."""
    pool = Pool(root, f"SHUTDOWN_GRACEFUL_TIMEOUT = 0\nSTARTD.FILESYSTEM_DOMAIN = workers\n{config}")
    pool.host, pool.port = "127.0.0.1", free_ports()
    with _HeadHost(pool.host, pool.port) as host:
        pool.start(host, nodes)
        pool.authority, pool.silence = lambda: Authority(pool.folder.secrets), host.silence
        pool.until(lambda: len(set(pool.status("Machine"))) == nodes)
        yield pool

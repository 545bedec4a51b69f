"""A pool on a thread whose schedd knows people and nodes apart, and those people at their own machines.

A token here is just a name, over plain loopback: what a real one proves is tested with the authority.
"""

import asyncio
import contextlib
import json
import os
import textwrap
import threading
import time
from pathlib import Path
from unittest import mock

from condorlet.client.client import Client, Session
from condorlet.client.shadow_folder import ShadowFolder, revive_shadows
from condorlet.pool.daemons.ports import HeldPort
from condorlet.pool.daemons.serving import DaemonSpec, serving
from condorlet.runtime.roles import CENTRAL_DAEMONS
from condorlet.runtime.rpc import blocking
from condorlet.runtime.rpc.callers import THE_POOL, Caller, Level
from condorlet.runtime.rpc.security import Credentials, Private
from condorlet.runtime.security.addresses import HeadAddress
from condorlet.shadow import rounds
from support.pools import MACHINE, Pool, clean_environment
from support.threaded import ThreadHost

USER = Level.READ | Level.WRITE
ANN, BOB = Caller("ann", USER), Caller("bob", USER)
BOSS = Caller("boss", USER | Level.ADMINISTRATOR)
NODE1, NODE2 = Caller("node1", Level.NODE), Caller("node2", Level.NODE)

_SECRET = "for tests only"
_CALLERS = {_SECRET: THE_POOL} | {caller.name: caller for caller in (ANN, BOB, BOSS, NODE1, NODE2)}


class _ByName(Private):
    def __init__(self, name, schedd, sockets):
        self.name, self.schedd, self.sockets = name, schedd, sockets

    def caller(self, token):
        return _CALLERS[token]

    def credentials_for(self, address):
        token = self.name if self.name in _CALLERS and address == self.schedd else _SECRET
        return Credentials(token, sockets=self.sockets)


class _Host(ThreadHost):
    async def _serve(self, prepared):
        names = [*CENTRAL_DAEMONS, *prepared.manifest.node_names]
        self.addresses = {n: self._stack.enter_context(contextlib.closing(HeldPort())).address for n in names}
        self._prepared, self._running, self._starts = prepared, {}, 0
        prepared.folder.sockets.mkdir()
        for name in names:
            await self._start(name)
            self._stack.push_async_callback(lambda name=name: self._running[name].aclose())
        endpoints = {"addresses": self.addresses, "secret": _SECRET}
        prepared.folder.endpoints_file.write_text(json.dumps(endpoints))

    async def _start(self, name):
        self._starts += 1
        central = {daemon: self.addresses[daemon] for daemon in CENTRAL_DAEMONS}
        prepared = self._prepared
        security = _ByName(name, central["schedd"], str(prepared.folder.sockets))
        where = (prepared.folder.path, name, self.addresses[name], self._starts, central)
        assignment = DaemonSpec(*where, security, dict(prepared.environ), None, "")
        self._running[name] = contextlib.AsyncExitStack()
        await self._running[name].enter_async_context(serving(assignment))

    def restart(self, name, meanwhile=lambda: None):
        async def again():
            await self._running[name].aclose()
            meanwhile()
            await self._start(name)

        asyncio.run_coroutine_threadsafe(again(), self._loop).result()


class _Transport:
    folder = None
    runs_programs = True
    time, wait = staticmethod(time.monotonic), staticmethod(time.sleep)

    def __init__(self, addresses, name):
        self.addresses, self._name = addresses, name

    def connect(self, interface, address):
        return blocking.connect(interface, address, Credentials(self._name))


class Person(Pool):
    """Has the commands of a `Pool`, with a home and a submit folder of their own."""

    def __init__(self, root, caller, addresses):
        self.work, self.home = root / "work", root / "home"
        self.work.mkdir(parents=True)
        self.caller, self._addresses = caller, addresses
        (config := root / "condor_config").write_text(MACHINE)
        self.env = {**clean_environment(), "CONDOR_CONFIG": str(config), "_CONDOR_CONDOR_HOST": "head"}
        (token := root / "token").touch()
        self._session = Session(HeadAddress("head", 9618), "id", caller, Credentials(caller.name), token)
        self.is_asleep = False
        """While it is, this person's shadow does not start."""
        self._shadows = []
        self.env |= {"HOME": str(self.home), "XDG_STATE_HOME": str(self.home / "state")}

    def client(self):
        return Client(_Transport(self._addresses, self.caller.name), self._session)

    def run(self, *argv, **options):
        def client_at(_):
            revive_shadows()
            return self.client()

        with (
            mock.patch("condorlet.client.routes.client_at", client_at),
            mock.patch.object(ShadowFolder, "spawn", lambda folder, lock: self._spawn(folder, lock)),
        ):
            return super().run(*argv, **options)

    def _spawn(self, folder, lock):
        """The shadow is a thread here. It can run no DAG's manager, which needs a real token."""

        def shadow(lock):
            with open(lock), contextlib.suppress(rounds.TokenChanged):
                rounds.serve(folder, lock, self.client)

        if not self.is_asleep:
            self._shadows.append(threading.Thread(target=shadow, args=[os.dup(lock)], daemon=True))
            self._shadows[-1].start()

    def wake(self):
        self.is_asleep = False
        self.run("condor_q")

    def log_out(self):
        """Its shadow ends after its present call."""
        self._session.token_file.unlink()

    def has_shadow(self):
        return any(each.is_alive() for each in self._shadows)

    def fails(self, *argv):
        """What the command says on stderr as it exits with 1."""
        done = self.run(*argv, check=False)
        assert done.returncode == 1, done
        return done.stderr

    def files(self):
        return sorted(str(path.relative_to(self.work)) for path in self.work.rglob("*") if path.is_file())


class Lab:
    def __init__(self, head, host):
        self.head, self.restart = head, host.restart
        self.spool = head.folder.state_of("schedd") / "spool"
        self._host = host
        self.people = []

    def person(self, root, caller):
        self.people.append(Person(root, caller, self._host.addresses))
        return self.people[-1]

    def spooled_files(self):
        # Not `glob`, which raises if the schedd deletes a folder meanwhile.
        folders = ((Path(top), names) for top, _, names in os.walk(self.spool))
        return sorted(top / name for top, names in folders if top != self.spool for name in names)


@contextlib.contextmanager
def lab(root, config=""):
    head = Pool(root, textwrap.dedent(config))
    with _Host() as host:
        head.start(host, 1)
        head.until(lambda: head.status("Machine"))
        yield (made := Lab(head, host))
        for person in made.people:
            person.log_out()

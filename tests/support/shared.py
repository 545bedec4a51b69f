"""A head and its workers on loopback, started by the real commands in the Ray that the tests share.

def test_something(head):                       # the fixture, from tests/conftest.py
    worker = head.join("alpha", "MEMORY = 2048")
    head.finish(head.submit("executable = /bin/true\\nqueue"))

`head` is a `support.pools.Pool` whose commands run as the head's own account. `head.address` is its
HOST:PORT, and `head.authority()` issues people's tokens.
"""

import contextlib
import json
import random
from unittest import mock

from condorlet.errors import CondorletError
from condorlet.pool.daemons.ports import HeldPort
from condorlet.pool.supervisor.launch import SupervisorProcess
from condorlet.runtime.security.addresses import HEAD_PARTS, address_of
from condorlet.runtime.security.authority import Authority
from support.pools import BorrowedHost, Pool


def free_ports(host="127.0.0.1"):
    """The first of a head's ports. They are below those that the kernel hands out, so nobody takes one."""
    while True:
        first = random.SystemRandom().randrange(10_000, 30_000, len(HEAD_PARTS))
        with contextlib.suppress(CondorletError):
            for offset in range(len(HEAD_PARTS)):
                HeldPort(host, first + offset).close()
            return first


class _Member(Pool):
    def __init__(self, ray_host, root, config=""):
        super().__init__(root, config)
        self.root = root
        self.ray_host = ray_host

    def launch(self, command, *flags, **options):
        """`condorlet up` or `join` on this folder, with nothing else added."""
        with mock.patch.object(SupervisorProcess, "for_manifest", lambda _: BorrowedHost(self.ray_host)):
            return self.run("condorlet", command, "--dir", self.folder.path, *flags, **options)

    def manifest(self):
        return json.loads(self.folder.manifest.read_text())


class Worker(_Member):
    """`stop()` makes it leave, and `launch("join")` return."""


class Head(_Member):
    def __init__(self, ray_host, root, config="", host="127.0.0.1"):
        super().__init__(ray_host, root, config)
        self.host, self.port = host, free_ports(host)
        self.address = address_of(host, self.port)
        self.key = self.folder.secrets / "join.key"
        self.workers = []

    def up(self, *flags, **options):
        own = ("--head", "--address", self.host, "--port", self.port, "--config", self.config)
        return self.launch("up", *own, *flags, **options)

    def authority(self):
        return Authority(self.folder.secrets)

    def worker(self, config=""):
        """One that has not joined yet. It has 4 CPUs and 16 GB unless `config` says otherwise."""
        self.workers.append(Worker(self.ray_host, self.root / f"worker{len(self.workers) + 1}", config))
        return self.workers[-1]

    def join(self, name, config="", *flags):
        worker = self.worker(config)
        worker.launch("join", "--key", self.key, "--name", name, "--config", worker.config, *flags)
        return worker

    def close(self):
        """Stops its workers too, while it is still there to hear them leave."""
        for member in (*self.workers, self):
            member.stop()

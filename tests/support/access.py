"""People with homes of their own, and a head that serves nothing but its tokens."""

import asyncio
import contextlib
import os
import threading

import psutil

from condorlet.pool.daemons.ports import HeldPort
from condorlet.pool.daemons.processes import kill_all
from condorlet.proto import services
from condorlet.runtime.rpc.callers import Level
from condorlet.runtime.rpc.server import serve
from condorlet.runtime.security.authority import Authority
from condorlet.runtime.security.members import HeadSecurity
from condorlet.runtime.security.service import AccessService
from support.pools import run_in_process

USER = Level.READ | Level.WRITE
ADMINISTRATOR = USER | Level.ADMINISTRATOR
PEOPLE = []
"""Those whose shadows have yet to be ended, which a fixture does after each test."""


class Person:
    """Someone on a machine that has no pool."""

    def __init__(self, home):
        PEOPLE.append(self)
        home.mkdir(parents=True)
        self.home = home
        self.tokens = home / ".condor/tokens.d"
        self.login_folder = home / ".local/state/condorlet/login"
        self.env = {"HOME": str(home), "PATH": os.environ["PATH"]}

    def run(self, *argv, stdin="", **variables):
        return run_in_process(argv, self.home, {**self.env, **variables}, stdin)

    def out(self, *argv, **options):
        done = self.run(*argv, **options)
        assert (done.returncode, done.stderr) == (0, ""), argv
        return done.stdout

    def refused(self, *argv, **options):
        done = self.run(*argv, **options)
        assert done.returncode == 1, (argv, done.stdout)
        return done.stderr

    def login(self, token, *flags):
        return self.out("condorlet", "login", *flags, stdin=token)

    def shadow(self):
        """The keepers of this person's shadows and then their processes, as far as they run."""
        found = []
        for process in psutil.process_iter() if any(self.home.rglob("shadow.lock")) else ():
            with contextlib.suppress(psutil.Error):
                words = process.cmdline()
                if "condorlet.shadow" in words and words[-2].startswith(f"{self.home}/"):
                    found.append((process.name() != "sh", process.pid, process))
        return [process for *_, process in sorted(found)]

    def end_shadows(self):
        kill_all(self.shadow)

    def keep(self, name, *lines):
        self.tokens.mkdir(parents=True, exist_ok=True)
        (self.tokens / name).write_text("".join(f"{line}\n" for line in lines))


class Doorman:
    """A head's Access service, and any others, on a thread. `shown` has each token that it saw."""

    def __init__(self, folder, others=None):
        self._port = HeldPort()
        self.address = self._port.address
        self.authority = Authority.create(folder, self.address)
        self.shown = []
        self._security = HeadSecurity(folder, "the secret", frozenset([self.address]))
        self._services = {services.Access: AccessService(self.authority), **(others or {})}

    def certified(self):
        return self._security.certified()

    def caller(self, token):
        self.shown.append(token)
        return self._security.caller(token)

    def token(self, name, levels=USER, lifetime=None):
        return self.authority.issue(name, levels, lifetime)

    @contextlib.contextmanager
    def on_duty(self):
        loop = asyncio.new_event_loop()
        thread = threading.Thread(target=loop.run_forever, daemon=True)
        thread.start()
        server = asyncio.run_coroutine_threadsafe(serve(self.address, self, self._services), loop).result()
        try:
            yield self
        finally:
            asyncio.run_coroutine_threadsafe(server.stop(None), loop).result()
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            self._port.close()

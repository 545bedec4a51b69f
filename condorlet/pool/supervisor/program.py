"""The supervisor's main program: hosts Ray, runs the pools that it is asked to, and leaves nothing behind.

`condorlet.pool.supervisor.launch` starts it, in a session and a temporary folder of its own.
"""

import asyncio
import contextlib
import ctypes
import fcntl
import os
import signal
import socket
import sys
import traceback
from collections.abc import Coroutine
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import psutil

from condorlet.client.folder import PoolFolder
from condorlet.client.folder.manifest import HEAD, WORKER, read_manifest
from condorlet.errors import CondorletError
from condorlet.pool.daemons.processes import kill_all
from condorlet.pool.ray.actor import OwnActors
from condorlet.pool.ray.node import RayNode
from condorlet.pool.supervisor.folder_watch import POLL_INTERVAL, WatchedFiles
from condorlet.pool.supervisor.local import LocalPool
from condorlet.pool.supervisor.running import RunningPool
from condorlet.runtime.daemon import open_files
from condorlet.runtime.rpc.control_channel import DETACH, START, StartRequest
from condorlet.runtime.rpc.control_server import Handlers, answer
from condorlet.trees import remove_tree

_PR_SET_CHILD_SUBREAPER = 36
_TOUCH_EVERY = 3600.0


class Supervisor:
    """Runs the pools that its launcher asks for on `stdin`, whose end stops them unless DETACH came first."""

    def __init__(self, stdin: socket.socket, temporary: Path) -> None:
        self._stdin = stdin
        self._temporary = temporary
        self._actors = OwnActors()
        self._tasks: set[asyncio.Task[None]] = set()
        """One for each pool, and for each call under way. The process does not end by choice before them."""
        self._pools: set[RunningPool] = set()
        self._disposable: set[str] = set()
        self._detached = False
        self._pid_file = ""
        self._closing = False

    async def run(self, ray: RayNode | None) -> None:
        """`ray` is None for a pool on a Ray cluster that is not ours."""
        loop, rays_pids = asyncio.get_running_loop(), ray.pids if ray else set()
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            loop.add_signal_handler(number, self._close)
        loop.add_signal_handler(signal.SIGCHLD, self._reap, rays_pids)
        loop.add_reader(self._stdin, self._accept)
        self._reap(rays_pids)
        if ray:
            await self._watch_temporary(WatchedFiles(ray.files))
        await loop.create_future()

    async def _watch_temporary(self, files: WatchedFiles) -> None:
        """Stop every pool once one of Ray's files is gone, since a daemon that died would then stay dead."""
        loop = asyncio.get_running_loop()
        touched = loop.time()
        while not files.loss():
            if loop.time() - touched > _TOUCH_EVERY:
                files.touch()
                touched = loop.time()
            await asyncio.sleep(POLL_INTERVAL)
        for pool in self._pools:
            if not pool.must_stop.is_set():
                pool.fail(
                    f"Its temporary folder {self._temporary}, which Ray needs, was deleted or emptied.\n"
                    "  Starting it again resumes it. To keep that folder from a cleaner, set TMPDIR."
                )
        self._close()

    def end(self, status: int) -> NoReturn:
        """Exit, leaving nothing. Locks go with the process, so whoever waits for one finds it all gone."""
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, signal.SIG_IGN)
        kill_all(lambda: psutil.Process().children(recursive=True))
        _dead_children()
        for folder in (str(self._temporary), *self._disposable):
            remove_tree(Path(folder))
        if self._pid_file:
            with contextlib.suppress(OSError):
                os.unlink(self._pid_file)
        sys.stderr.flush()
        os._exit(status)

    def _accept(self) -> None:
        """A message on stdin brings a call's connection and, for START, the lock of the pool's folder."""
        _, descriptors, _, _ = socket.recv_fds(self._stdin, 1, 2)
        if not descriptors:
            asyncio.get_running_loop().remove_reader(self._stdin)
            if not self._detached:
                self._close()
            return
        held = contextlib.ExitStack()
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        for lock in descriptors[1:]:
            held.callback(os.close, lock)
        handlers: Handlers = {START: partial(self._start, held), DETACH: self._detach}
        self._spawn(answer(socket.socket(fileno=descriptors[0]), handlers), held)

    def _spawn(self, work: Coroutine[Any, Any, None], held: contextlib.ExitStack) -> None:
        """Commands wait for what is `held`. It is released after the work, or else by the process's end."""

        def after(task: asyncio.Task[None]) -> None:
            self._tasks.remove(task)
            if not self._tasks and (self._closing or self._detached):
                self.end(0)
            held.close()

        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(after)

    async def _start(self, held: contextlib.ExitStack, argument: dict[str, Any]) -> list[str]:
        request, held = StartRequest(**argument), held.pop_all()
        started: asyncio.Future[list[str]] = asyncio.Future()
        self._spawn(self._host(request, held, started), held)
        return await started

    async def _detach(self, pid_file: str) -> None:
        self._detached, self._pid_file = True, pid_file

    def _close(self) -> None:
        self._closing = True
        for pool in self._pools:
            pool.must_stop.set()
        if not self._tasks:
            self.end(0)

    def _reap(self, rays_pids: set[int]) -> None:
        if rays_pids & _dead_children():
            for pool in self._pools:
                pool.log.error("Ray has died, so the pool ends. Starting it again resumes it.")
            self.end(1)

    async def _host(
        self, request: StartRequest, held: contextlib.ExitStack, started: asyncio.Future[list[str]]
    ) -> None:
        """One pool, from the request to its end. `started` gets its warnings, or why it did not start."""
        if request.disposable:
            self._disposable.add(request.folder)
        try:
            pool = self._pool_for(request)
            held.callback(pool.close)
            await self._run_pool(pool, started)
            failure = f"The pool was stopped while it started. {pool.failure}".strip()
        except CondorletError as error:
            failure = str(error)
        except OSError as error:
            failure = f"The pool cannot start: {error}"
        except Exception:
            failure = f"The pool's supervisor failed:\n{traceback.format_exc()}"
        if request.disposable:
            remove_tree(Path(request.folder))
            self._disposable.remove(request.folder)
        if not started.done():
            started.set_exception(CondorletError(failure))

    def _pool_for(self, request: StartRequest) -> RunningPool:
        """The shared kinds are imported here, so that a local pool loads no cryptography."""
        manifest = read_manifest(PoolFolder(Path(request.folder)))
        if manifest.ray_address:
            from condorlet.pool.supervisor.cluster_head import ClusterHead

            return ClusterHead(request, self._actors)
        if manifest.role == HEAD:
            from condorlet.pool.supervisor.head import HeadPool

            return HeadPool(request, self._actors)
        if manifest.role == WORKER:
            from condorlet.pool.supervisor.worker import WorkerPool

            return WorkerPool(request, self._actors)
        return LocalPool(request, self._actors)

    async def _run_pool(self, pool: RunningPool, started: asyncio.Future[list[str]]) -> None:
        self._pools.add(pool)
        if self._closing:
            pool.must_stop.set()
        starting = asyncio.create_task(pool.start())
        stopped = asyncio.create_task(pool.must_stop.wait())
        stopped.add_done_callback(lambda _: starting.cancel())
        try:
            await asyncio.wait([starting])
            if not starting.cancelled():
                starting.result()
                started.set_result(pool.warnings)
                await stopped
        except Exception as error:
            pool.log.error("the pool cannot start: %s", error)
            raise
        finally:
            stopped.cancel()
            await pool.stop()
            self._pools.remove(pool)


def _dead_children() -> set[int]:
    dead = set()
    with contextlib.suppress(ChildProcessError):
        while pid := os.waitpid(-1, os.WNOHANG)[0]:
            dead.add(pid)
    return dead


def _take_stdin() -> socket.socket:
    """Ray's processes inherit stdin, and must not hold that socket open."""
    stdin = socket.socket(fileno=os.dup(0))
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    return stdin


def main() -> NoReturn:
    workers, temporary = int(sys.argv[1]), Path(sys.argv[2])
    supervisor = Supervisor(_take_stdin(), temporary)
    try:
        signal.pthread_sigmask(signal.SIG_SETMASK, [])
        # Orphans, such as the jobs of a killed startd, become our children, and so can be found at the end.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        # Both systemd-tmpfiles and `shutdown.sweep` spare a locked folder.
        fcntl.flock(os.open(temporary, os.O_RDONLY), fcntl.LOCK_EX)
        open_files.raise_limit(None)  # for Ray's processes, whose connections grow with the nodes
        # With no workers, the pool is to run on a Ray that is not ours.
        asyncio.run(supervisor.run(RayNode(temporary, workers) if workers else None))
    except Exception:
        traceback.print_exc()
    finally:
        supervisor.end(1)


if __name__ == "__main__":
    main()

"""The supervisor's main program: hosts Ray, runs the pools that it is asked to, and leaves nothing behind.

`condorlet.pool.supervisor.launch` starts it, in a session and a temporary folder of its own.
"""

import asyncio
import contextlib
import ctypes
import fcntl
import json
import os
import signal
import socket
import sys
import traceback
from pathlib import Path
from typing import NoReturn

import psutil

from condorlet.client.folder import PoolFolder
from condorlet.client.folder.manifest import HEAD, WORKER, read_manifest
from condorlet.errors import CondorletError
from condorlet.pool.daemons.processes import kill_all
from condorlet.pool.ray.actor import OwnActors
from condorlet.pool.ray.node import RayNode
from condorlet.pool.ray.settings import NO_CLOUD_FILE, RAY_FOLDER, TOKEN_FILE
from condorlet.pool.supervisor.folder_watch import LOOK_INTERVAL, VitalFiles
from condorlet.pool.supervisor.local import LocalPool
from condorlet.pool.supervisor.requests import DETACH, START, StartReply, StartRequest
from condorlet.pool.supervisor.running import RunningPool
from condorlet.runtime.daemon import open_files
from condorlet.trees import remove_tree

_PR_SET_CHILD_SUBREAPER = 36
_TOUCH_EVERY = 3600.0


class Supervisor:
    def __init__(self, tether: socket.socket, temporary: Path) -> None:
        self._tether = tether
        self._temporary = temporary
        self._actors = OwnActors()
        self._lives: set[asyncio.Task[None]] = set()
        self._pools: dict[RunningPool, asyncio.Event] = {}
        self._disposable: set[str] = set()
        self._detached = False
        self._closing = False

    async def run(self, vital: set[int]) -> None:
        """`vital` has the ids of the processes that our Ray cannot do without."""
        loop = asyncio.get_running_loop()
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            loop.add_signal_handler(number, self._close)
        loop.add_signal_handler(signal.SIGCHLD, self._reap, vital)
        loop.add_reader(self._tether, self._hear)
        self._reap(vital)
        if vital:
            await self._watch_temporary()
        await loop.create_future()

    async def _watch_temporary(self) -> None:
        """Without its sockets and token Ray starts no worker, so a daemon that died would stay dead."""
        # Not through session_latest, a link that each new Ray worker deletes and makes again.
        (session,) = (self._temporary / RAY_FOLDER).glob("session_2*")
        needed = [self._temporary, self._temporary / TOKEN_FILE, session / "logs", *session.glob("sockets/*")]
        files, loop = VitalFiles([*needed, self._temporary / NO_CLOUD_FILE]), asyncio.get_running_loop()
        touched = loop.time()
        while not files.loss():
            if loop.time() - touched > _TOUCH_EVERY:
                files.touch()
                touched = loop.time()
            await asyncio.sleep(LOOK_INTERVAL)
        for pool, stop in self._pools.items():
            if not stop.is_set():
                pool.fail(
                    f"Its temporary folder {self._temporary}, which Ray needs, was deleted or emptied.\n"
                    "  Starting it again resumes it. To keep that folder from a cleaner, set TMPDIR."
                )
        self._close()

    def end(self, status: int) -> NoReturn:
        """Any lock still held goes with this process, so whoever waits for it finds nothing left."""
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, signal.SIG_IGN)
        kill_all(lambda: psutil.Process().children(recursive=True))
        _dead_children()
        for folder in (str(self._temporary), *self._disposable):
            remove_tree(Path(folder))
        sys.stderr.flush()
        os._exit(status)

    def _hear(self) -> None:
        word, descriptors, _, _ = socket.recv_fds(self._tether, 1, 2)
        if word == START:
            for descriptor in descriptors:
                os.set_inheritable(descriptor, False)
            lock, channel = descriptors
            held = contextlib.ExitStack()
            held.callback(os.close, lock)
            self._lives.add(life := asyncio.create_task(self._live(socket.socket(fileno=channel), held)))
            life.add_done_callback(lambda _: self._after(life, held))
            return
        asyncio.get_running_loop().remove_reader(self._tether)
        if word == DETACH and self._lives:
            self._detached = True
        else:
            self._close()

    def _close(self) -> None:
        self._closing = True
        for stop in self._pools.values():
            stop.set()
        if not self._lives:
            self.end(0)

    def _reap(self, vital: set[int]) -> None:
        if vital & _dead_children():
            for pool in self._pools:
                pool.log.error("Ray has died, so the pool ends. Starting it again resumes it.")
            self.end(1)

    def _after(self, life: asyncio.Task[None], held: contextlib.ExitStack) -> None:
        self._lives.remove(life)
        if not self._lives and (self._closing or self._detached):
            self.end(0)
        held.close()

    async def _live(self, channel: socket.socket, held: contextlib.ExitStack) -> None:
        """One pool, from the request to its end. Commands wait for the release of what is `held`."""
        reader, writer = await asyncio.open_unix_connection(sock=channel)
        request = None
        failure = None
        try:
            request = StartRequest(**json.loads(await reader.read()))
            if request.disposable:
                self._disposable.add(request.folder)
            pool = self._pool_for(request)
            held.callback(pool.watch.close)
            await self._run_pool(pool, writer)
            failure = pool.failure and f"The pool was stopped while it started. {pool.failure}"
        except CondorletError as error:
            failure = str(error)
        except OSError as error:
            failure = f"The pool cannot start: {error}"
        except Exception:
            failure = f"The pool's supervisor failed:\n{traceback.format_exc()}"
        if request is not None and request.disposable:
            remove_tree(Path(request.folder))
            self._disposable.remove(request.folder)
        await _answer(writer, StartReply(failure or "The pool was stopped while it started.", []))

    def _pool_for(self, request: StartRequest) -> RunningPool:
        """A local pool loads no cryptography."""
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

    async def _run_pool(self, pool: RunningPool, writer: asyncio.StreamWriter) -> None:
        stop = self._pools[pool] = asyncio.Event()
        if self._closing:
            stop.set()
        pool.when_asked_to_stop(stop.set)
        starting = asyncio.create_task(pool.start())
        stopped = asyncio.create_task(stop.wait())
        stopped.add_done_callback(lambda _: starting.cancel())
        try:
            await asyncio.wait([starting])
            if not starting.cancelled():
                starting.result()
                await _answer(writer, StartReply("", pool.warnings))
                await stopped
        except Exception as error:
            pool.log.error("the pool cannot start: %s", error)
            raise
        finally:
            stopped.cancel()
            await pool.stop()
            del self._pools[pool]


async def _answer(writer: asyncio.StreamWriter, reply: StartReply) -> None:
    """Only the first answer counts, and the one who asked may be gone."""
    if not writer.is_closing():
        with contextlib.suppress(OSError):
            writer.write(json.dumps(reply._asdict()).encode())
            writer.close()
            await writer.wait_closed()


def _dead_children() -> set[int]:
    dead = set()
    with contextlib.suppress(ChildProcessError):
        while pid := os.waitpid(-1, os.WNOHANG)[0]:
            dead.add(pid)
    return dead


def _take_tether() -> socket.socket:
    """Ray's processes inherit stdin, and must not hold the tether open."""
    tether = socket.socket(fileno=os.dup(0))
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    return tether


def main() -> NoReturn:
    temporary = Path.cwd()
    supervisor = Supervisor(_take_tether(), temporary)
    try:
        signal.pthread_sigmask(signal.SIG_SETMASK, [])
        # Orphans, such as the jobs of a killed startd, become our children, and so can be found at the end.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        # systemd-tmpfiles spares a locked folder, however long a pool runs.
        fcntl.flock(os.open(temporary, os.O_RDONLY), fcntl.LOCK_SH)
        open_files.raise_limit(None)  # for Ray's processes, whose connections grow with the nodes
        # With no workers, the pool is to run on a Ray that is not ours.
        node = RayNode(temporary, workers) if (workers := int(sys.argv[1])) else None
        asyncio.run(supervisor.run(node.pids if node else set()))
    except Exception:
        traceback.print_exc()
    finally:
        supervisor.end(1)


if __name__ == "__main__":
    main()

"""The startd's handle on one starter: starts the process, carries its messages, and says why it ended."""

import asyncio
import marshal
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import condorlet
from condorlet.errors import CondorletError
from condorlet.runtime.daemon.open_files import limits_for_jobs
from condorlet.startd.starter import messages

_PROGRAM = (
    "import sys; sys.path.append(sys.argv[1]); "
    "from condorlet.startd.starter import program; program.main(*map(int, sys.argv[2:]))"
)
_READY_TIMEOUT = 60.0


class StarterProcess(asyncio.Protocol):
    """One starter. `on_lost` is called if it goes away between `connect` and `disconnect`.

    `on_streams` is given a session's number, why it failed if it did, and its descriptors.
    """

    def __init__(
        self,
        token: int,
        on_message: Callable[[Any], None],
        on_lost: Callable[[], None],
        on_streams: Callable[[int, str, list[int]], None],
    ) -> None:
        self.is_connected = False
        self.stderr = ""
        """What the starter wrote to its standard error, once it has ended."""
        self._on_message = on_message
        self._on_lost = on_lost
        self._on_streams = on_streams
        self._unpacker = messages.Unpacker()
        self._ready: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._transport: asyncio.Transport | None = None
        self._socket, theirs = socket.socketpair()
        self._streams, for_streams = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._streams.setblocking(False)
        arguments = [str(Path(condorlet.__file__).parent.parent), str(token), str(limits_for_jobs()[0])]
        try:
            with theirs, for_streams:
                self._process = subprocess.Popen(
                    [sys.executable, "-I", "-S", "-X", "utf8", "-c", _PROGRAM, *arguments],
                    stdin=theirs.fileno(),
                    stdout=for_streams.fileno(),
                    stderr=subprocess.PIPE,
                    cwd="/",
                    env={name: value for name, value in os.environ.items() if name == "LD_LIBRARY_PATH"},
                    start_new_session=True,
                )
        except OSError:
            self._socket.close()
            self._streams.close()
            raise
        self.pid = self._process.pid

    async def connect(self) -> None:
        """Wait until the starter is ready for jobs. If it never is, end it and raise with the cause."""
        loop = asyncio.get_running_loop()
        self._transport, _ = await loop.create_unix_connection(lambda: self, sock=self._socket)
        loop.add_reader(self._streams, self.take_streams)
        try:
            await asyncio.wait([self._ready], timeout=_READY_TIMEOUT)
        except BaseException:
            self.disconnect()
            raise
        if not self.is_connected:
            is_late = not self._ready.done()
            self.disconnect()
            await asyncio.to_thread(self.end)
            raise CondorletError(f"was not ready in {_READY_TIMEOUT:g} s" if is_late else self.ending())

    def send(self, message: messages.ToStarter) -> None:
        assert self._transport is not None
        self._transport.write(messages.pack(message))

    def take_streams(self) -> None:
        """Pass on what new sessions have sent."""
        while self._streams.fileno() >= 0:
            try:
                said, passed, *_ = self._streams.recvmsg(4096, socket.CMSG_SPACE(12), socket.MSG_CMSG_CLOEXEC)
            except BlockingIOError:
                return
            if not said:
                asyncio.get_running_loop().remove_reader(self._streams)
                return
            number, failure = marshal.loads(said)
            self._on_streams(number, failure, memoryview(passed[0][2] if passed else b"").cast("i").tolist())

    def disconnect(self) -> None:
        self.is_connected = False
        if self._transport is not None:
            self._transport.abort()

    def end(self) -> None:
        """Kill the starter and wait for it. A lost one has already exited, so this hides no cause."""
        self._process.kill()
        self._process.wait()
        if (pipe := self._process.stderr) is not None and not pipe.closed:
            with pipe:
                os.set_blocking(pipe.fileno(), False)
                self.stderr = (pipe.read() or b"").decode(errors="surrogateescape").strip()

    @property
    def gave_up(self) -> bool:
        """Whether the starter ended on purpose, because the startd had let its deadline pass."""
        return self._process.returncode == 0

    def ending(self) -> str:
        """After `end`: how the starter ended, such as "was killed by signal 9 (Killed)"."""
        if (code := self._process.returncode) < 0:
            return f"was killed by signal {-code} ({signal.strsignal(-code)})"
        if self.gave_up:
            return "heard nothing from the startd for as long as a job's lease lasts"
        last_line = self.stderr.rpartition("\n")[2]
        return f"exited with status {code}" + (f": {last_line}" if last_line else "")

    def data_received(self, data: bytes) -> None:
        for message in self._unpacker.feed(data):
            if not isinstance(message, messages.Ready):
                self._on_message(message)
            else:
                self.is_connected = True
                self._ready.set_result(None)

    def connection_lost(self, exc: Exception | None) -> None:
        asyncio.get_running_loop().remove_reader(self._streams)
        self._streams.close()
        if not self._ready.done():
            self._ready.set_result(None)
        if self.is_connected:
            self.is_connected = False
            self._on_lost()

"""The startd's ends of a session's terminal or pipes. It buffers nothing, so a slow side holds the other."""

import asyncio
import contextlib
import fcntl
import os
import struct
import termios
from collections.abc import Callable
from typing import Any

_CHUNK = 256 << 10
_IUTF8 = 0o40000


class Streams:
    """Takes over the descriptors: a terminal's master, or the pipes for input, output and errors."""

    def __init__(self, descriptors: list[int]) -> None:
        self.is_terminal = len(descriptors) == 1
        self._loop = asyncio.get_running_loop()
        self._input: int | None = os.dup(descriptors[0]) if self.is_terminal else descriptors[0]
        self._outputs = dict(zip(("stdout", "stderr"), descriptors[not self.is_terminal :], strict=False))
        self._readable, self._writable = asyncio.Event(), asyncio.Event()
        for each in descriptors:
            os.set_blocking(each, False)
            with contextlib.suppress(OSError, termios.error):
                if self.is_terminal:
                    modes = termios.tcgetattr(each)
                    termios.tcsetattr(each, termios.TCSANOW, [modes[0] | _IUTF8, *modes[1:]])
                else:
                    fcntl.fcntl(each, fcntl.F_SETPIPE_SZ, _CHUNK)

    @property
    def has_output(self) -> bool:
        """Whether more output may come."""
        return bool(self._outputs)

    def read(self) -> dict[str, bytes]:
        """What the session has written by now, by stream."""
        found = {}
        for name, descriptor in list(self._outputs.items()):
            try:
                found[name] = os.read(descriptor, _CHUNK)
            except BlockingIOError:
                continue
            except OSError:  # how a terminal ends
                found[name] = b""
            if not found[name]:
                self._close_output(name)
                del found[name]
        return found

    async def wait_for_output(self, seconds: float) -> None:
        for each in self._outputs.values():
            self._loop.add_reader(each, self._readable.set)
        try:
            await _wait(self._readable, seconds)
        finally:
            for each in self._outputs.values():
                self._loop.remove_reader(each)

    def wake(self) -> None:
        """End the wait for output."""
        self._readable.set()

    def write(self, data: bytes) -> int:
        """Returns how much was taken. What nobody will read is dropped."""
        try:
            return len(data) if self._input is None else os.write(self._input, data)
        except BlockingIOError:
            return 0
        except OSError:
            self.close_input()
            return len(data)

    async def wait_for_room(self, seconds: float) -> None:
        if self._input is not None:
            self._loop.add_writer(self._input, self._writable.set)
            try:
                await _wait(self._writable, seconds)
            finally:
                if self._input is not None:
                    self._loop.remove_writer(self._input)

    def resize(self, rows: int, columns: int) -> None:
        if self.is_terminal and self._input is not None:
            with contextlib.suppress(OSError):
                fcntl.ioctl(self._input, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def close_input(self) -> None:
        if self._input is not None:
            _close(self._input, self._loop.remove_writer)
        self._input = None
        self._writable.set()

    def close(self) -> None:
        self.close_input()
        for name in list(self._outputs):
            self._close_output(name)
        self.wake()

    def _close_output(self, name: str) -> None:
        _close(self._outputs.pop(name), self._loop.remove_reader)


def _close(descriptor: int, unwatch: Callable[[int], Any]) -> None:
    unwatch(descriptor)
    os.close(descriptor)


async def _wait(event: asyncio.Event, seconds: float) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    event.clear()

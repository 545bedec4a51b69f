"""Joins this process's standard streams, or its terminal, to a session in a job."""

import contextlib
import os
import select
import signal
import termios
import threading
import tty
from collections.abc import Iterator
from functools import partial

from condorlet.client.client import Client
from condorlet.errors import CondorletError
from condorlet.proto import services
from condorlet.proto.internal.relay_pb2 import SessionInput, SessionOutput, SessionRequest, Window

_CHUNK = 1 << 20
_STDIN, _STDOUT, _STDERR = range(3)


def window() -> Window:
    """The size of the terminal on standard input."""
    try:
        size = os.get_terminal_size(_STDIN)
    except OSError:
        return Window(rows=24, columns=80)
    return Window(rows=size.lines, columns=size.columns)


class Session:
    """Asks the head for a session. Unless `not_yet` says why there is none, call `run`."""

    def __init__(self, client: Client, request: SessionRequest) -> None:
        self._client = client
        self._relay = client.connect(services.BlockingRelay, "collector")
        self._outputs = client.stream(lambda: self._relay.open_session(request))
        first = next(self._outputs, SessionOutput(not_yet="The job's node did not answer."))
        self.not_yet, self.node = first.not_yet, first.node
        self._input = partial(SessionInput, session=first.session, node=first.node)
        self._is_raw = request.HasField("window") and os.isatty(_STDIN)
        self._resizing = threading.Lock()

    def run(self) -> int:
        """Carry the session to its end, and return its exit code."""
        with self._raw_terminal() if self._is_raw else contextlib.nullcontext():
            threading.Thread(target=self._send_input, daemon=True).start()
            for output in self._outputs:
                _write_all(_STDOUT, output.stdout)
                _write_all(_STDERR, output.stderr)
                if output.HasField("exit_code"):
                    return output.exit_code
        raise CondorletError("the job's node ended it")

    @contextlib.contextmanager
    def _raw_terminal(self) -> Iterator[None]:
        def resized(*_: object) -> None:
            threading.Thread(target=self._send_window, daemon=True).start()

        modes = termios.tcgetattr(_STDIN)
        before = signal.signal(signal.SIGWINCH, resized)
        try:
            tty.setraw(_STDIN, termios.TCSANOW)
            resized()  # it may have changed since the request
            yield
        finally:
            with contextlib.suppress(termios.error):  # the terminal may be gone
                termios.tcsetattr(_STDIN, termios.TCSANOW, modes)
            signal.signal(signal.SIGWINCH, before)

    def _send_window(self) -> None:
        with self._resizing, contextlib.suppress(CondorletError):
            self._relay.write_session(self._input(window=window()))

    def _send_input(self) -> None:
        """A failure here goes unreported: it ends the output too, which tells why."""
        offset, is_last = 0, False
        with contextlib.suppress(CondorletError):
            while not is_last:
                is_last = not (data := _read_input())
                while True:
                    request = self._input(offset=offset, data=data, is_last=is_last)
                    taken = self._client.retry_transfer(partial(self._relay.write_session, request)).offset
                    offset, data = taken, data[taken - offset :]
                    if not data:
                        break


def _read_input() -> bytes:
    """As much as is there, since each call to the node costs a round trip. Empty at the end."""
    data = b""
    with contextlib.suppress(OSError):
        while len(data) < _CHUNK and select.select([_STDIN], [], [], 0 if data else None)[0]:
            with contextlib.suppress(BlockingIOError):
                if not (more := os.read(_STDIN, _CHUNK - len(data))):
                    break
                data += more
    return data


def _write_all(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(descriptor, rest) :]
        except BlockingIOError:  # as rsync leaves it
            select.select([], [descriptor], [])

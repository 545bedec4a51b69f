"""The messages between a startd and its starter: tuples of plain values, each with its length in front.

To the starter: (SPAWN, job, *Command), (SIGNAL, job, number) for the first process,
(SIGNAL_ALL, job, number), (KILL, job), (DEADLINE, monotonic time).
From it: (READY,), (STARTED, job), (FAILED, job, step, errno), (USED, job, *Use),
(EXITED, job, wait status, *Use).
"""

import marshal
from typing import Any

SPAWN, SIGNAL, SIGNAL_ALL, KILL, DEADLINE, READY, STARTED, FAILED, USED, EXITED = range(10)

Message = tuple[Any, ...]
_HEADER = 4


def pack(message: Message) -> bytes:
    body = marshal.dumps(message)
    return len(body).to_bytes(_HEADER) + body


class Unpacker:
    """Turns a stream's pieces back into messages."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> list[Message]:
        buffer = self._buffer
        buffer += data
        messages = []
        while len(buffer) >= (end := _HEADER + int.from_bytes(buffer[:_HEADER])):
            messages.append(marshal.loads(buffer[_HEADER:end]))
            del buffer[:end]
        return messages

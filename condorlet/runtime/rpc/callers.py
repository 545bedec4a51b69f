"""Who is making the present call, and what they may do."""

from __future__ import annotations

import enum
from contextvars import ContextVar
from typing import NamedTuple


class Level(enum.Flag):
    READ = enum.auto()
    """See the queue, the nodes and the status page."""
    WRITE = enum.auto()
    """Submit jobs, change one's own and read their files."""
    ADMINISTRATOR = enum.auto()
    """Change anyone's jobs, the nodes and the tokens."""
    JOIN = enum.auto()
    """Enroll a node."""
    NODE = enum.auto()
    """Speak for one node."""
    DAEMON = enum.auto()
    """Be one of the head's daemons."""


class Caller(NamedTuple):
    name: str
    """A person's or a node's name. Empty for the pool itself."""
    levels: Level
    domain: str = ""
    """What follows the "@" in the name of a person's token, if anything does."""

    def has(self, level: Level) -> bool:
        """Whether the caller has any of these levels."""
        return bool(self.levels & level)


THE_POOL = Caller("", ~Level(0))
"""Whoever shows the pool's own secret: its daemons, and the commands of the account that runs it."""


class calling_as:
    """`with calling_as(caller):` around one call. Tasks begun inside it have that caller until it ends."""

    __slots__ = ("_outer", "caller")

    def __init__(self, caller: Caller) -> None:
        self.caller: Caller | None = caller

    def __enter__(self) -> None:
        self._outer = _CALL.get(None)
        _CALL.set(self)

    def __exit__(self, *_: object) -> None:
        self.caller = None  # for the tasks that outlive the call
        # Not `reset`: an abandoned stream is closed in another context.
        _CALL.set(self._outer)


_CALL: ContextVar[calling_as | None] = ContextVar("call")


def call_always_as(caller: Caller) -> None:
    """Make every call in the present context that caller's, as in a simulated pool."""
    _CALL.set(calling_as(caller))


def current_caller() -> Caller:
    """Who makes this call. Ask at the top of the method: work handed on may run in another call.

    Outside a call it raises. Whatever reaches a service by another way than gRPC must say who calls.
    """
    call = _CALL.get(None)
    if call is None or call.caller is None:
        raise RuntimeError("There is no caller outside a call.")
    return call.caller

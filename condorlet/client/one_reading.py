"""Lets a command read the user's own configuration once, as HTCondor's do. Reading it may run programs."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Hashable, Iterator
from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from condorlet.lang.config import Config

_read: ContextVar[dict[Hashable, Config]] = ContextVar("read")


@contextlib.contextmanager
def for_a_command() -> Iterator[None]:
    token = _read.set({})
    try:
        yield
    finally:
        _read.reset(token)


def remembered(key: Hashable, load: Callable[[], Config]) -> Config:
    """Outside a command, as in a program that uses the bindings, it is read each time."""
    if key not in (read := _read.get({})):
        read[key] = load()
    return read[key]

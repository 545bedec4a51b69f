"""Messages that are all at hand, for a call that takes a stream."""

from collections.abc import AsyncIterator, Iterable
from typing import TypeVar

T = TypeVar("T")


async def each_of(messages: Iterable[T]) -> AsyncIterator[T]:
    for message in messages:
        yield message

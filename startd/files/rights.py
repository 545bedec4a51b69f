"""Whose rights the startd uses on a job's files."""

import contextlib
from collections.abc import Callable
from typing import TypeVar, TypeVarTuple

from condorlet.model.transfer.disk import in_thread
from condorlet.startd.starter import identity

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")


class Rights:
    """The file rights of a job's account; with none, the startd's own, which are then the job's too."""

    def __init__(self, account: identity.Account | None = None) -> None:
        self.account = account

    def assumed(self) -> contextlib.AbstractContextManager[None]:
        return identity.acting_as(self.account) if self.account else contextlib.nullcontext()

    def call(self, work: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        with self.assumed():
            return work(*arguments)

    async def in_thread(self, work: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        return await in_thread(lambda: self.call(work, *arguments))

    def vet(self, descriptor: int) -> None:
        """Raise OSError if the job could not reach a file that was opened for reading with these rights."""
        if self.account:
            identity.require_reachable(descriptor)


STARTD_RIGHTS = Rights()

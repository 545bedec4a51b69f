"""Whose rights the startd uses on a job's files."""

import contextlib
import os
from collections.abc import Callable
from typing import TypeVar, TypeVarTuple

from condorlet.model.transfer.disk import in_thread
from condorlet.startd.starter import identity, view

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")


class Rights:
    """The file rights of a job's account; with none, the startd's own. A confined job has only its `view`."""

    def __init__(self, account: identity.Account | None = None, job_view: view.View | None = None) -> None:
        self.account = account
        self.view = job_view

    def assumed(self) -> contextlib.AbstractContextManager[None]:
        return identity.acting_as(self.account) if self.account else contextlib.nullcontext()

    def call(self, work: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        with self.assumed():
            return work(*arguments)

    async def in_thread(self, work: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        return await in_thread(lambda: self.call(work, *arguments))

    def vet(self, descriptor: int) -> None:
        """Raise OSError if the job could not reach a file that was opened for reading with these rights."""
        if self.account or self.view:
            identity.require_reachable(descriptor)
        if self.view:
            view.require(self.view, os.readlink(f"/proc/self/fd/{descriptor}"), view.READ)


STARTD_RIGHTS = Rights()

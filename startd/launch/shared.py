"""The launchers of a shared pool's nodes. They find their GPUs, and as root they keep jobs from the pool."""

from __future__ import annotations

import asyncio
import dataclasses
import errno
import logging
import os
from collections.abc import Mapping
from pathlib import Path

from condorlet.classad import ClassAd
from condorlet.errors import CondorletError, InputError
from condorlet.lang.config import Config
from condorlet.proto.claims_pb2 import Exit
from condorlet.startd.files import Rights
from condorlet.startd.launch import accounts
from condorlet.startd.launch.execute_folder import ExecuteFolder, make_scratch, remove_scratch
from condorlet.startd.launch.launcher import Command, Host, Lost, Watcher, Workspace
from condorlet.startd.launch.processes import ProcessLauncher, ProcessWorkspace
from condorlet.startd.machine import gpus, host
from condorlet.startd.starter import identity

log = logging.getLogger(__name__)

_NEEDED = {
    "CHOWN": identity.CHOWN,
    "KILL": identity.KILL,
    "SETGID": identity.SETGID,
    "SETUID": identity.SETUID,
}
_SCRATCH_AS_HOME = "$_CONDOR_SCRATCH_DIR"
"""Stands for HOME until there is a scratch folder: a job's account has no home."""


def shared_launcher(folder: Path, config: Config, environ: Mapping[str, str]) -> ProcessLauncher:
    """`environ` is what the node was started with, before Ray changed it. Raises InputError."""
    return _RootLauncher(folder, config, environ) if os.geteuid() == 0 else _SharedLauncher(folder, environ)


class _SharedLauncher(ProcessLauncher):
    def __init__(self, folder: Path, environ: Mapping[str, str]) -> None:
        super().__init__(folder)
        self._environ = environ

    def host(self) -> Host:
        return dataclasses.replace(self._machine(), gpus=gpus.detect(self._environ))

    def _machine(self) -> Host:
        log.warning("this node is not root's, so its jobs can read its keys and each other's files")
        return super().host()


class _RootLauncher(_SharedLauncher):
    def __init__(self, folder: Path, config: Config, environ: Mapping[str, str]) -> None:
        super().__init__(folder, environ)
        self._config = config
        self._accounts = accounts.from_config(config)
        self._scratches = ExecuteFolder(folder, config)

    def _machine(self) -> Host:
        return dataclasses.replace(host.detect(self._scratches.parent), home=_SCRATCH_AS_HOME)

    def workspace(self, attempt: int, job: ClassAd) -> Workspace:
        return _AccountWorkspace(self, attempt, self._scratches.path, self._accounts, job.string("Owner"))

    async def start(self) -> None:
        await asyncio.to_thread(self._check_powers)
        await super().start()
        try:
            await asyncio.to_thread(self._scratches.open, self._accounts.extremes[0])
        except BaseException:
            await self.stop()
            raise

    async def stop(self) -> None:
        await super().stop()
        await asyncio.to_thread(self._scratches.close)
        self._accounts.close()

    def _check_powers(self) -> None:
        """Better no node than one that runs jobs as root."""
        if lacking := [name for name, bit in _NEEDED.items() if not identity.capabilities() & bit]:
            raise CondorletError(
                f"As root, a node runs jobs under other accounts, and needs {', '.join(lacking)} for that.\n"
                "  Grant those capabilities, or start it as another user."
            )
        if os.getgroups():
            os.setgroups([])
        for account in self._accounts.extremes:
            try:
                Rights(account).call(os.getpid)
            except OSError:
                cause = f"Jobs cannot run as uid {account.uid}, which this user namespace does not have."
                knob = self._accounts.knob
                raise InputError(self._config.place(knob), cause, f"Choose another with {knob}.") from None


class _AccountWorkspace(ProcessWorkspace):
    def __init__(
        self, launcher: ProcessLauncher, attempt: int, parent: Path, lender: accounts.Accounts, owner: str
    ) -> None:
        super().__init__(launcher, attempt, parent / f"dir_{attempt}")
        self._lender = lender
        self._owner = owner
        self._account: identity.Account | None = None
        self._is_clear = True

    def prepare(self) -> None:
        try:
            if (account := self._lender.take(self._owner)) is None:
                raise OSError(errno.EUSERS, f"every uid of {self._lender.knob} is in use")
            self._account, self._rights = account, Rights(account)
            make_scratch(self.scratch, account)
        except OSError as error:
            raise self._unusable(error) from None

    async def run(self, command: Command, job: ClassAd, machine: ClassAd, watcher: Watcher) -> Exit:
        assert self._account is not None
        # Programs that find no name for their uid look here.
        environment = dict.fromkeys(("USER", "LOGNAME"), self._owner) | command.environment
        if environment.get("HOME") == _SCRATCH_AS_HOME:
            environment["HOME"] = str(self.scratch)
        command = command._replace(environment=environment, account=(*self._account,))
        try:
            return await super().run(command, job, machine, watcher)
        except (Lost, asyncio.CancelledError):
            self._is_clear = False
            raise

    async def read(self, path: Path, offset: int, limit: int) -> tuple[bytes, int]:
        return await super().read(path, offset, limit) if self._account else (b"", 0)

    async def close(self) -> None:
        if (account := self._account) is not None:
            self._account = None
            if not await asyncio.to_thread(remove_scratch, self.scratch):
                log.warning("could not remove all of %s", self.scratch)
            self._lender.give_back(account, is_clear=self._is_clear)

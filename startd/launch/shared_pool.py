"""The launcher of a shared pool's node: it finds the GPUs, confines jobs, and as root gives them accounts."""

import asyncio
import contextlib
import dataclasses
import errno
import logging
import os
from collections.abc import Mapping
from pathlib import Path

from condorlet.errors import CondorletError, InputError
from condorlet.lang.codes import Reason
from condorlet.lang.config import Config
from condorlet.model.job_terms import as_submitted, is_spooled
from condorlet.model.owner_accounts import runs_as_owner
from condorlet.proto.claims_pb2 import Exit
from condorlet.runtime.security.unix_accounts import NoPerson, person_named
from condorlet.startd.confinement import host, means
from condorlet.startd.files import Rights
from condorlet.startd.launch import accounts, scratch
from condorlet.startd.launch.confining import JobConfiner
from condorlet.startd.launch.execute_folder import ExecuteFolder, make_scratch, remove_scratch
from condorlet.startd.launch.launcher import CannotRun, Launch, Lost, Rest
from condorlet.startd.launch.processes import ProcessLauncher
from condorlet.startd.machine import detect, gpus
from condorlet.startd.slots.confinement import ATTRIBUTE, BUBBLEWRAP, LANDLOCK, NONE, read_confinement
from condorlet.startd.starter import identity

log = logging.getLogger(__name__)

_NEEDED = {
    "CHOWN": identity.CHOWN,
    "KILL": identity.KILL,
    "SETGID": identity.SETGID,
    "SETUID": identity.SETUID,
}
_SCRATCH_AS_HOME = "$_CONDOR_SCRATCH_DIR"
"""This stands for HOME until there is a scratch folder: a job's account has no home."""


def shared_pool_launcher(
    folder: Path, config: Config, environ: Mapping[str, str], pool: Path | None = None
) -> ProcessLauncher:
    """Make the launcher, or raise InputError. It leaves a word on how it confines jobs in `folder`.

    `environ` is the node's own, before Ray changed it. `pool` is the pool's folder, if that holds `folder`.
    """
    folders = None if os.geteuid() else AccountFolders(folder, config)
    chosen = means.choose(config, environ, folders.first_account if folders else None)
    private = os.path.realpath(pool or folder)
    view, whole = host.host_view(private, environ) if chosen.name in (BUBBLEWRAP, LANDLOCK) else ({}, [])
    summary, named = chosen.summary, {os.path.realpath(path) for path, _ in read_confinement(config).folders}
    if unseen := ", ".join(sorted(set(whole) - named)):
        summary += (
            f" They do not see {unseen}, where this account has too many files to pick out the private ones."
            " Name what they need in CONDORLET_JOB_FOLDERS."
        )
    log.log(logging.INFO if chosen.programs and not unseen else logging.WARNING, "%s", summary)
    with contextlib.suppress(OSError):
        (folder / "confinement").write_text(f"{summary}\n")

    def describe(execute: Path) -> detect.Machine:
        machine = detect.this_machine(folders.execute.parent if folders else execute)
        return dataclasses.replace(
            machine,
            home=machine.home if chosen.name == NONE else _SCRATCH_AS_HOME,
            changes_accounts=bool(folders),
            attributes={**machine.attributes, ATTRIBUTE: chosen.name},
            gpus=gpus.detect(environ),
        )

    confining = [JobConfiner(chosen, private, view).provide]
    return ProcessLauncher(folder, folders, [name_user_and_home], describe, confining=confining)


async def name_user_and_home(launch: Launch, rest: Rest) -> Exit | None:
    """The wrapper that tells the command whose it is, and where its home is."""
    environment = launch.command.environment
    if launch.rights.account:  # Programs that find no name for their uid look here.
        environment = dict.fromkeys(("USER", "LOGNAME"), launch.job.string("Owner")) | environment
    if environment.get("HOME") == _SCRATCH_AS_HOME:
        environment["HOME"] = launch.home or str(launch.scratch)
    launch.command = launch.command._replace(environment=environment)
    return await rest()


async def _owners_account(launch: Launch) -> identity.Account | None:
    """None for an administrator's job whose owner is no person here, such as root. It is lent one."""
    owner = as_submitted(launch.job).string("Owner")
    try:
        person = await asyncio.to_thread(person_named, owner)
    except NoPerson as error:
        if not is_spooled(launch.job):
            return None
        reason = f"Cannot run the job as its owner: on {launch.slot.ad.string('Machine')}, {error}"
        raise CannotRun(reason, Reason.FailedToAccessUserAccount) from None
    launch.home = person.home or "/"
    return identity.Account(person.uid, person.gid, groups=person.groups)


class AccountFolders:
    """The scratch folders of root's node. Each belongs to its job's account: a lent one, or its owner's."""

    def __init__(self, folder: Path, config: Config) -> None:
        self._config = config
        self._accounts = accounts.from_config(config)
        self.first_account = self._accounts.first_and_last[0]
        self.execute = ExecuteFolder(folder, config)
        self.path: Path
        self.chirp_folder: Path

    async def start(self) -> None:
        await asyncio.to_thread(self._check_capabilities)
        await asyncio.to_thread(self.execute.open, self.first_account)
        self.path, self.chirp_folder = self.execute.path, self.execute.path / "chirp"

    async def stop(self) -> None:
        await asyncio.to_thread(self.execute.close)
        self._accounts.close()

    async def provide(self, launch: Launch, rest: Rest) -> Exit | None:
        may_have_processes = False

        async def release() -> None:
            assert account is not None
            launch.has_scratch = False
            if not await asyncio.to_thread(remove_scratch, launch.scratch):
                log.warning("could not remove all of %s", launch.scratch)
            if not account.groups:
                self._accounts.give_back(account, is_clear=not may_have_processes)

        account = await _owners_account(launch) if runs_as_owner(launch.job, launch.slot.ad) else None
        try:
            if (account := account or self._accounts.take(launch.job.string("Owner"))) is None:
                raise OSError(errno.EUSERS, f"every uid of {self._accounts.knob} is in use")
            launch.cleanups.append(release)
            make_scratch(launch.scratch, account)
        except OSError as error:
            raise scratch.unusable(launch, error) from None
        launch.rights, launch.has_scratch = Rights(account), True
        try:
            return await rest()
        except Lost:
            may_have_processes = True
            raise

    def _check_capabilities(self) -> None:
        """Raise unless jobs can run under other accounts: better no node than one that runs them as root."""
        if lacking := [name for name, bit in _NEEDED.items() if not identity.capabilities() & bit]:
            raise CondorletError(
                f"As root, a node runs jobs under other accounts, and needs {', '.join(lacking)} for that.\n"
                "  Grant those capabilities, or start it as another user."
            )
        if os.getgroups():
            os.setgroups([])
        for account in self._accounts.first_and_last:
            try:
                Rights(account).call(os.getpid)
            except OSError:
                cause = f"Jobs cannot run as uid {account.uid}, which this user namespace does not have."
                knob = self._accounts.knob
                raise InputError(self._config.place(knob), cause, f"Choose another with {knob}.") from None

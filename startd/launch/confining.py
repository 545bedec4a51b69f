"""The step that gives each of a job's commands its account and its confinement."""

import asyncio
import contextlib
import errno
import glob
import grp
import os
import pwd
from functools import cache, lru_cache, partial
from pathlib import Path

from condorlet.lang.codes import Reason
from condorlet.model.job_terms import is_spooled
from condorlet.model.owner_accounts import uses_sandbox
from condorlet.proto.claims_pb2 import Exit
from condorlet.startd.confinement.devices import Devices
from condorlet.startd.confinement.host import behind_closed_folders, show
from condorlet.startd.confinement.means import Means
from condorlet.startd.files import Rights
from condorlet.startd.launch.launcher import CannotRun, Launch, Rest
from condorlet.startd.slots.confinement import ALWAYS_PRIVATE, BUBBLEWRAP, LANDLOCK, SHARED_MEMORY
from condorlet.startd.starter import temporary
from condorlet.startd.starter.identity import Account
from condorlet.startd.starter.messages import Command, Confinement
from condorlet.startd.starter.view import HIDDEN, PRIVATE, READ, WRITE, View, is_below

_NEVER_GIVEN = ("/proc", "/sys", "/dev")
_VISIBLE_GPUS = [f"{prefix}CUDA_VISIBLE_DEVICES" for prefix in ("", "APPTAINERENV_", "SINGULARITYENV_")]


class JobConfiner:
    """Confines a node's jobs. `pool` is the real path of the pool's folder, and `host` its `host_view`."""

    def __init__(self, means: Means, pool: str, host: View) -> None:
        self._means = means
        self._pool = pool
        self._host = host
        self._behind_root = [] if os.geteuid() else behind_closed_folders(host)
        self._devices = Devices()
        self._site_view = lru_cache(1)(self._with_folders)
        self._listed = cache(_read_text)
        self._entries = cache(_entries)

    async def provide(self, launch: Launch, rest: Rest) -> Exit | None:
        """The step, which comes straight after the scratch folder's."""
        if self._means.name in (BUBBLEWRAP, LANDLOCK) and not launch.home:
            launch.rights = Rights(launch.rights.account, self._view(launch))
        if (account := launch.rights.account) and account.is_own and not self._means.programs:
            iwd = os.path.normpath(launch.job.string("Iwd")) if self._works_in_place(launch) else ""
            if iwd not in (*temporary.ON_DISK, *temporary.IN_MEMORY):  # or its results would go too
                launch.temporary_uid = account.uid
                launch.cleanups.append(
                    partial(asyncio.to_thread, launch.rights.call, temporary.remove, account.uid)
                )
        launch.confine = partial(self._confine, launch)
        try:
            return await rest()
        finally:
            del launch.confine  # a cycle would keep the job's ads until a garbage collection

    def _confine(self, launch: Launch, command: Command, /, *, network: bool = False) -> Command:
        account, scratch = launch.rights.account, str(launch.scratch)
        if launch.rights.view is None and not launch.home:
            return command._replace(account=account)
        network = network or launch.job.evaluate("WantJobNetworking") is not False
        if launch.slot.ad.string("AssignedGPUs"):
            command = command._replace(environment=self._with_gpus_by_uuid(command.environment))
        if launch.rights.view is None:  # It runs as its submitter, and sees what they may.
            others = set(glob.glob("/dev/nvidia[0-9]*")).difference(self._devices.of_gpus(_gpus(launch)))
            view = {"/": WRITE, **dict.fromkeys(others, HIDDEN)}
            return command._replace(account=account, confinement=Confinement(view, scratch, [], {}, network))
        view = dict(launch.rights.view)
        for path, writable in launch.shown.items():
            show(view, path, WRITE if writable else READ)
        files = self._name_files(account, scratch) if self._means.programs else {}
        confinement = Confinement(
            view, scratch, list(self._means.programs), files, network, self._behind_root
        )
        return command._replace(account=account, confinement=confinement)

    def _with_gpus_by_uuid(self, environment: dict[str, str]) -> dict[str, str]:
        return environment | {
            name: ",".join(self._devices.by_uuid(value.split(",")))
            for name, value in environment.items()
            if name in _VISIBLE_GPUS
        }

    def _with_folders(self, folders: tuple[tuple[str, int], ...]) -> View:
        view = self._host | dict.fromkeys(self._devices.common, WRITE)
        view |= dict.fromkeys(map(os.path.realpath, ALWAYS_PRIVATE), PRIVATE)
        for path, level in folders:
            real = os.path.realpath(path)
            if not (is_below(real, self._pool) or (real == SHARED_MEMORY and self._means.programs)):
                show(view, path, level)
                view[real] = level
        return view

    def _view(self, launch: Launch) -> View:
        rules, account = launch.slot.settings.confinement, launch.rights.account
        view = dict(self._site_view(rules.folders))
        view[str(launch.scratch.parent)] = HIDDEN
        if (mounts := rules.private_folders(launch.job, launch.slot.ad, launch.clock.now())) is None:
            raise CannotRun(
                "MOUNT_UNDER_SCRATCH does not give a string", Reason.ScratchDirError, errno.EINVAL
            )
        real = [path for path in map(os.path.realpath, mounts) if path != "/" and os.path.isdir(path)]
        view |= dict.fromkeys(real, PRIVATE)
        if self._means.name == LANDLOCK and account and account.is_own:
            # With no mounts to be had, it uses the host's, where its uid tells its files from others'.
            for folder in (*temporary.ON_DISK, *temporary.IN_MEMORY, "/dev/pts", "/dev/ptmx"):
                _open_up(view, folder)
        if self._works_in_place(launch):
            self._add_own_paths(view, launch)
        view |= dict.fromkeys(self._devices.of_gpus(_gpus(launch)), WRITE)
        return view | {str(launch.scratch): WRITE}

    def _works_in_place(self, launch: Launch) -> bool:
        """Whether the job is to have its initial directory. Only administrators submit such a job."""
        job, slot = launch.job, launch.slot.ad
        if is_spooled(job) or uses_sandbox(job, slot):
            return False
        if job.string("FileSystemDomain").lower() != slot.string("FileSystemDomain").lower():
            return False
        return (
            bool(launch.rights.account) or job.string("Owner") == self._entries(os.geteuid(), os.getegid())[0]
        )

    def _add_own_paths(self, view: View, launch: Launch) -> None:
        job = launch.job
        for name, level in (("Iwd", WRITE), ("Cmd", READ), ("In", READ), ("Out", WRITE), ("Err", WRITE)):
            path = os.path.join(job.string("Iwd", "/"), job.string(name) or os.devnull)
            real = os.path.realpath(path) if "\0" not in path else "/"
            if real == "/" or any(is_below(real, each) for each in (self._pool, *_NEVER_GIVEN)):
                continue
            if name == "Iwd":
                kept = {each: view[each] for each in (self._pool, str(launch.scratch.parent)) if each in view}
                _open_up(view, real)
                view |= kept
            if name == "Iwd" or not os.path.isdir(real):
                show(view, path, level)

    def _name_files(self, account: Account | None, home: str) -> dict[str, str]:
        """/etc/passwd, which gives the job's uid a name and its home; and /etc/group, if that needs one."""
        uid, gid = account[:2] if account else (os.geteuid(), os.getegid())
        user, group = self._entries(uid, gid)
        name = user or f"condorlet-job{uid}"
        others = (
            line for line in self._listed("/etc/passwd").splitlines(True) if not line.startswith(f"{name}:")
        )
        files = {"/etc/passwd": f"{name}:x:{uid}:{gid}::{home}:/bin/sh\n{''.join(others)}"}
        if not group:
            files["/etc/group"] = f"{name}:x:{gid}:\n{self._listed('/etc/group')}"
        return files


def _gpus(launch: Launch) -> list[str]:
    return launch.slot.ad.string("AssignedGPUs").replace(",", " ").split()


def _open_up(view: View, folder: str) -> None:
    """Let the job write in a folder, and in all below it."""
    for path in [path for path in view if is_below(path, folder)]:
        del view[path]
    view[folder] = WRITE


def _read_text(path: str) -> str:
    return os.fsdecode(Path(path).read_bytes()) if os.path.exists(path) else ""


def _entries(uid: int, gid: int) -> tuple[str, str]:
    """The names of a user and a group; empty where there is none."""
    user = group = ""
    with contextlib.suppress(KeyError):
        user = pwd.getpwuid(uid).pw_name
    with contextlib.suppress(KeyError):
        group = grp.getgrgid(gid).gr_name
    return user, group

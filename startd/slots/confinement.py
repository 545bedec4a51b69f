"""What the config says about confining a slot's jobs, and which jobs the node's means cannot serve."""

import os
from typing import NamedTuple

from condorlet.classad import ClassAd, Expr, references
from condorlet.errors import InputError
from condorlet.lang.config import Config
from condorlet.startd.starter.view import HIDDEN, READ, WRITE

ATTRIBUTE = "CondorletConfinement"
BUBBLEWRAP, LANDLOCK, ACCOUNTS, NONE = "bubblewrap", "landlock", "accounts", "none"
ALWAYS_PRIVATE = ("/tmp", "/var/tmp")
SHARED_MEMORY = "/dev/shm"
"""Under bubblewrap, a job's is always its own: all of that file system counts as the job's memory."""

_FOLDERS = "CONDORLET_JOB_FOLDERS"
_MOUNTS = "MOUNT_UNDER_SCRATCH"
_LEVELS = {"": READ, "ro": READ, "rw": WRITE, "hide": HIDDEN}


class ConfinementRules(NamedTuple):
    """The knobs of confinement that a reconfig can change."""

    folders: tuple[tuple[str, int], ...]
    """Paths, each with the jobs' access."""
    mounts: Expr | str
    affinity: Expr | None

    def private_folders(self, job: ClassAd, slot: ClassAd, now: float) -> list[str] | None:
        """The folders that MOUNT_UNDER_SCRATCH adds to the usual ones; None if it gives no string."""
        text = self.mounts if isinstance(self.mounts, str) else self.mounts.evaluate(job, slot, now)
        if not isinstance(text, str):
            return None
        paths = (os.path.normpath(word) for word in text.replace(",", " ").split() if word.startswith("/"))
        return [path for path in paths if path not in (*ALWAYS_PRIVATE, SHARED_MEMORY)]

    def requirements(self, means: str) -> str:
        """The clauses for a slot's Requirements that turn away what only bubblewrap can give."""
        if means in ("", BUBBLEWRAP):
            return ""
        varies = not isinstance(self.mounts, str) and any(references(self.mounts)[:2])
        has_mounts = varies or self.private_folders(ClassAd(), ClassAd(), 0) != []
        needs = f'MY.{ATTRIBUTE} == "{BUBBLEWRAP}"'
        return f" && {needs}" if has_mounts else f" && (TARGET.WantJobNetworking =!= false || {needs})"


def read_confinement(config: Config) -> ConfinementRules:
    # HTCondor takes a list that is no expression as it stands.
    mounts = config.expr_if_sound(_MOUNTS) or config.get(_MOUNTS) or ""
    is_off = (config.get("ASSIGN_CPU_AFFINITY") or "false").lower() == "false"
    folders = tuple(_folder(config, word) for word in config.words(_FOLDERS))
    return ConfinementRules(folders, mounts, None if is_off else config.expr("ASSIGN_CPU_AFFINITY"))


def _folder(config: Config, word: str) -> tuple[str, int]:
    path, _, mode = word.partition(":")
    if not path.startswith("/") or not path.strip("/.") or mode not in _LEVELS:
        fix = "Write a full path other than /, and after it :rw to let jobs write there, or :hide."
        raise InputError(config.place(_FOLDERS), f'{_FOLDERS} has "{word}", which cannot be read.', fix)
    return path, _LEVELS[mode]


def shares_accounts(config: Config) -> bool:
    """Whether root's node is to run jobs as their submitters. A default domain may match only by chance."""
    is_allowed = config.boolean("STARTER_ALLOW_RUNAS_OWNER")
    return is_allowed and all(config.place(knob) for knob in ("UID_DOMAIN", "FILESYSTEM_DOMAIN"))

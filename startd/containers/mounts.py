"""Works out what a container sees of the host's folders, and what the job's paths are inside it."""

import os
import re
from typing import NamedTuple

from condorlet.classad import ClassAd
from condorlet.startd.starter.messages import Command

_SCRATCH_BESIDE_IWD = "/condor_scratch"


class Mounts(NamedTuple):
    """The host's folders that a job has in its container, each with its path there."""

    writable: dict[str, str]
    read_only: list[str]
    """These keep their paths."""
    scratch: str

    def inside(self, text: str) -> str:
        """The text, with each path below a moved folder as the container sees it."""
        moved = sorted(
            (path for path, there in self.writable.items() if path != there), key=len, reverse=True
        )
        if not moved:
            return text
        pattern = rf"(?<![\w./-])({'|'.join(map(re.escape, moved))})(?![\w.-])"
        return re.sub(pattern, lambda found: self.writable[found[0]], text)

    def variables(self, command: Command) -> dict[str, str]:
        found = {name: self.inside(value) for name, value in command.environment.items()}
        if self.writable[self.scratch] != self.scratch:
            found["_CONDOR_SCRATCH_DIR_OUTSIDE_CONTAINER"] = self.scratch
        return found | {"HOME": self.writable[self.scratch]}

    def options(self) -> list[str]:
        """The mounts, in the form that all engines read: comma-separated values."""
        each = [[f"source={path}", f"destination={there}"] for path, there in self.writable.items()]
        each += [[f"source={path}", f"destination={path}", "readonly"] for path in self.read_only]
        return [f"--mount=type=bind,{','.join(map(_quoted, fields))}" for fields in each]


def for_job(job: ClassAd, command: Command, scratch: str, *, has_sandbox: bool, target: str = "") -> Mounts:
    """The scratch folder, and the Iwd of a job that runs there. `target` is where the first is to appear."""
    target = os.path.join("/", target) if (target := target or job.string("ContainerTargetDir")) else ""
    if has_sandbox:
        writable = {scratch: target or scratch}
    else:
        writable = {command.cwd: target or command.cwd, scratch: _SCRATCH_BESIDE_IWD if target else scratch}
    folder, config = (command.environment.get(name, "") for name in ("_CONDOR_BIN", "_CONDOR_CHIRP_CONFIG"))
    read_only = [f"{folder}/condor_chirp", f"{folder}/chirp.py"] if folder else []
    if config and os.path.dirname(config) == folder:
        read_only.append(config)
    return Mounts(writable, read_only, scratch)


def _quoted(field: str) -> str:
    return '"{}"'.format(field.replace('"', '""')) if re.search('[,"\n]', field) else field

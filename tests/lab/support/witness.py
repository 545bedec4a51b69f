"""Jobs that keep their own record of when and where they ran, in a folder that no partition cuts off."""

import contextlib
from collections import defaultdict
from itertools import pairwise
from typing import NamedTuple

from support.lab import until

FOLDER = "/var/tmp/witness"
"""The image has no bubblewrap, so its jobs can write in the container's temporary folders."""

SCRIPT = f"""#!/bin/bash
# Arguments: the job's name, and for how many fifths of a second to run. A file NAME.stop ends it sooner,
# and a file HOST.stay keeps it from ending.
PATH=/usr/bin:/bin
run=$1,$HOSTNAME,$EPOCHREALTIME
exec 3>{FOLDER}/$run
trap 'echo "$EPOCHREALTIME signalled" >&3; sleep 2; echo "$EPOCHREALTIME left" >&3; exit 1' TERM
for ((n = 0; n < $2; n++)); do
    echo "$EPOCHREALTIME alive" >&3
    [ -e {FOLDER}/$1.stop ] && break
    sleep 0.2
done
while [ -e {FOLDER}/$HOSTNAME.stay ]; do
    echo "$EPOCHREALTIME staying" >&3
    sleep 0.2
done
echo "$run"
echo "$EPOCHREALTIME finished" >&3
"""


class Run(NamedTuple):
    name: str
    """What it printed, if it finished."""
    host: str
    began: float
    last_seen: float
    last_word: str


class Witness:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        folder.chmod(0o1777)
        self.mount = (str(folder), FOLDER, False)

    def runs(self, prefix):
        """For each job whose name starts so, its runs in order."""
        found = defaultdict(list)
        for path in self.folder.glob(f"{prefix}*,*"):
            job, host, began = path.name.split(",")
            *whole_lines, _ = path.read_text().split("\n")
            last, word = [f"{began} began", *whole_lines][-1].split()
            found[job].append(Run(path.name, host, float(began), float(last), word))
        return {job: sorted(runs, key=lambda run: run.began) for job, runs in found.items()}

    def of(self, job):
        return self.runs(job).get(job, [])

    def finished(self, prefix):
        return sum(runs[-1].last_word == "finished" for runs in self.runs(prefix).values())

    @contextlib.contextmanager
    def detaining(self, host, prefix):
        """For as long as the block lasts, one of those jobs runs on the host."""
        (file := self.folder / f"{host}.stay").touch()
        try:
            until(
                lambda: any(runs[-1].last_word == "staying" for runs in self.runs(prefix).values()),
                f"a job on {host}",
            )
            yield
        finally:
            file.unlink()

    def stop(self, job):
        (self.folder / f"{job}.stop").touch()


def gaps(runs):
    """Seconds from each run's last sign of life to the start of the next. Below 0, they overlapped."""
    return [later.began - earlier.last_seen for earlier, later in pairwise(runs)]

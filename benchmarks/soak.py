"""Run many jobs on a real pool while killing a random daemon every few seconds, then check the promise:
every job finished exactly once, and no two of its attempts ever overlapped.

    python benchmarks/soak.py [--jobs 500] [--every 3] [--seed 1]
"""

import argparse
import json
import os
import random
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

CONFIG = "NUM_CPUS = 4\nMEMORY = 4096\n"

# The lock is held by the job and by its child, so it is free only when all of an attempt is gone.
JOB = """#!/bin/sh
exec 9>>"$2/locks/$1"
flock -n 9 || echo "$1" >>"$2/overlaps"
echo "$1" >>"$2/starts"
sleep "$3"
echo "job $1"
"""

SUBMIT = """
executable = job.sh
arguments = $(Process) {work} $RANDOM_CHOICE(0.1,0.5,1,2)
should_transfer_files = $RANDOM_CHOICE(YES,NO)
output = out/$(Process)
log = soak.log
queue {jobs}
"""


class Soak:
    def __init__(self, work: Path, jobs: int) -> None:
        self.work = work
        self.jobs = jobs
        self.kills: Counter[str] = Counter()
        self.env = {**os.environ, "CONDOR_CONFIG": str(work / "pool/condor_config")}

    def condorlet(self, *words: str) -> str:
        command = [sys.executable, "-m", "condorlet", *words]
        return subprocess.run(
            command, cwd=self.work, env=self.env, stdout=subprocess.PIPE, text=True, check=True
        ).stdout

    def lines(self, name: str) -> list[str]:
        path = self.work / name
        return path.read_text().splitlines() if path.exists() else []

    def events(self, code: str) -> Counter[int]:
        return Counter(
            map(int, re.findall(rf"^{code} \(\d+\.(\d+)", "\n".join(self.lines("soak.log")), re.MULTILINE))
        )

    def submit(self) -> None:
        for folder in ("locks", "out"):
            (self.work / folder).mkdir()
        (self.work / "job.sh").write_text(JOB)
        (self.work / "job.sh").chmod(0o755)
        (self.work / "soak.sub").write_text(SUBMIT.format(work=self.work, jobs=self.jobs))
        self.condorlet("submit", "soak.sub")

    def kill_one(self, chance: random.Random) -> None:
        daemons = [
            daemon for daemon in json.loads(self.condorlet("ps", "--json"))["daemons"] if daemon["pid"]
        ]
        if daemons:
            victim = chance.choice(daemons)
            with suppress(ProcessLookupError):
                os.kill(victim["pid"], signal.SIGKILL)
                self.kills[victim["name"]] += 1

    def faults(self) -> list[str]:
        once = Counter(range(self.jobs))
        rows = [
            row.split()
            for row in self.condorlet("history", "-af", "ProcId", "ExitCode", "NumJobStarts").splitlines()
        ]
        checks = {
            "attempts overlapped": not self.lines("overlaps"),
            "jobs are still queued": not self.condorlet("q", "-af", "ProcId"),
            "the log lacks or repeats a submission": self.events("000") == once,
            "the log lacks or repeats a termination": self.events("005") == once,
            "the log's starts are not the history's": self.events("001")
            == {int(r[0]): int(r[2]) for r in rows},
            "the history lacks or repeats a success": Counter(int(r[0]) for r in rows if r[1] == "0") == once,
            "an output is wrong": all(self.lines(f"out/{n}") == [f"job {n}"] for n in once),
        }
        return [fault for fault, fine in checks.items() if not fine]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--jobs", type=int, default=500)
    parser.add_argument("--every", type=float, default=3, help="mean seconds between kills")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--limit", type=float, default=900, help="give up after this many seconds")
    options = parser.parse_args()
    chance = random.Random(options.seed)
    with tempfile.TemporaryDirectory(prefix="soak") as folder:
        soak = Soak(Path(folder), options.jobs)
        (soak.work / "soak.conf").write_text(CONFIG)
        soak.condorlet("up", "--dir", "pool", "--nodes", "3", "--config", "soak.conf")
        try:
            began = time.monotonic()
            soak.submit()
            while len(soak.events("005")) < soak.jobs and time.monotonic() - began < options.limit:
                soak.kill_one(chance)
                time.sleep(chance.uniform(0.5, 1.5) * options.every)
            seconds, faults = time.monotonic() - began, soak.faults()
        finally:
            soak.condorlet("down", "--dir", "pool")
        print(f"{len(soak.events('005'))} of {soak.jobs} jobs finished in {seconds:.0f} s")
        print(f"{soak.kills.total()} kills: {dict(sorted(soak.kills.items()))}")
        print(f"{len(soak.lines('starts'))} processes started, {len(soak.lines('overlaps'))} overlaps")
        print(f"{soak.events('023').total()} reconnections, {soak.events('024').total()} attempts lost")
    print("\n".join(f"FAILED: {fault}" for fault in faults) or "Every job finished exactly once.")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())

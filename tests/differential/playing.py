"""Plays a case on a pool of either engine, and notes what became of its job."""

import dataclasses
import getpass
import json
import lzma
import re
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from condorlet.classad import decode, unparse
from condorlet.testing import CondorletError, DeadEnd, Pool, Runs
from condorlet.testing.htcondor import player
from condorlet.testing.htcondor.workspace import TAG

RECORDING = Path(__file__).with_name("recorded.jsonl.xz")

_BEFORE_AN_ACTION = 4
_THE_ENGINES_OWN = (TAG, "TimerRemove")
_PLAYER_MIB = 4
_MOST_STARTS = 12


def on_htcondor(case):
    with tempfile.TemporaryDirectory() as folder, Pool(engine="htcondor", patience=0) as pool:
        return _play(pool, case, case.submit, case.outcomes, Path(folder), time.sleep)


def on_simulated(site):
    """Yields an account of each of the site's cases."""
    with Pool(engine="simulated", config=site[0].config) as pool:
        for case in site:
            # The job gets the commands that the other engine adds, and the memory of the player's shell.
            outcomes = [
                each if each == player.NO_INPUT else Runs(memory=_PLAYER_MIB, cpus=0, then=each)
                for each in case.outcomes
            ]
            with tempfile.TemporaryDirectory() as name:
                added = player.install(folder := Path(name), case.outcomes) | {
                    "dagman_log": folder / "events.log"
                }
                yield _play(
                    pool, case, case.submit | added, outcomes, folder, lambda n: pool.advance(seconds=n)
                )


def _play(pool, case, submit, outcomes, folder, pause):
    description = {"executable": "job.sh", "log": "job.log"} | submit
    text = "".join(f"{name} = {value}\n" for name, value in description.items())
    (folder / "job.sub").write_text(f"{text}queue\n")
    scrub = _scrubber(folder)
    try:
        (job,) = pool.submit(folder / "job.sub", outcomes=outcomes)
        refusals = _see_through(job, case, pause)
    except CondorletError as error:
        return {"error": f"{type(error).__name__}: {scrub(str(error))}"}
    ad = decode(job._record().ad.json)  # job.ad would evaluate the expressions
    return {
        "refusals": refusals,
        "attempts": [
            {name: value for name, value in dataclasses.asdict(attempt).items() if name in _OF_AN_ATTEMPT}
            for attempt in job.attempts
        ],
        "events": [event.kind for event in job.story.events],
        "log": scrub((folder / "job.log").read_text()),
        "ad": {name: scrub(unparse(value)) for name, value in ad.items() if name not in _THE_ENGINES_OWN},
    }


_OF_AN_ATTEMPT = (
    "memory",
    "cpus",
    "disk",
    "requested",
    "ending",
    "exit_code",
    "signal",
    "succeeded",
    "code",
    "subcode",
)


def _see_through(job, case, pause):
    """Do what the case's user does, until the job has gone or is stuck. Returns the actions that failed."""
    starts, rescues, refusals = 0, list(case.rescues), []
    while starts < _MOST_STARTS:
        try:
            job.wait("running", timeout=150)
            starts += 1
            action = case.actions.get(starts)
        except DeadEnd:
            if not job.story.in_queue:
                return refusals
            action = rescues.pop(0) if rescues else "stop"
        if action:
            pause(_BEFORE_AN_ACTION)
        if action == "stop":
            return refusals
        try:
            if action == "edit":
                job.edit(RequestMemory=640, Edited=True)
            if action:
                getattr(job, "release" if action == "edit" else action)()
        except CondorletError:
            refusals.append(action)
    raise CondorletError("The job starts again without end.")


def _scrubber(folder):
    """A function that takes this machine's paths, addresses and names out of a text."""
    replacements = (
        (r"<[\w.:\[\]-]+:\d+(\?[^>]*)?>", "<address>"),
        (r"/[^\s\"']*/condorlet/tests/\w+/\d+|" + re.escape(str(folder)), "/work"),
        (r"/[^\s\"']*/dir_\w+(/scratch)?", "/scratch"),
        (r"slot\d+_\d+@node1(\.test)?", "slot1_N@node1"),
        (r"127[.-]0[.-]0[.-]1(\.test)?", "host"),
        (rf"(?<![\w/-]){re.escape(getpass.getuser())}\b", "user"),
    )

    def scrub(text):
        for pattern, replacement in replacements:
            text = re.sub(pattern, replacement, text)
        return text

    return scrub


def describe(case):
    """The case as text. A recording holds it too, and so cannot be mistaken for that of another."""
    lines = [case.config, *(f"{name} = {value}" for name, value in case.submit.items()), ""]
    return "\n".join(
        [*lines, f"outcomes {case.outcomes}", f"actions {case.actions}", f"rescues {case.rescues}"]
    )


def load(file=RECORDING):
    """HTCondor's takes of each case, by its description."""
    takes = defaultdict(list)
    for line in lzma.decompress(file.read_bytes()).splitlines():
        description, take = json.loads(line)
        takes[description].append(take)
    return takes


def packed(cases, takes):
    """A piece of a recording. Pieces can be joined with `cat`."""
    lines = (json.dumps([describe(case), take]) + "\n" for case, take in zip(cases, takes, strict=True))
    return lzma.compress("".join(lines).encode())

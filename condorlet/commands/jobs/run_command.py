"""condor_run: run a shell command as a job, wait for it, and print its output."""

import contextlib
import itertools
import math
import os
import re
import shutil
import signal
import sys
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

from condorlet.classad import ClassAd, unparse
from condorlet.client.client import Client
from condorlet.client.connect import pool_client
from condorlet.client.environment import pool_config, pool_time, user_name
from condorlet.client.followed_log import FollowedLog
from condorlet.client.spooling import sending
from condorlet.commands.options.flags import Arguments, Flag, Usage
from condorlet.errors import CondorletError
from condorlet.lang.submit import read_submit
from condorlet.model.userlog.event_ads import event_attributes
from condorlet.model.userlog.event_types import JobEventType
from condorlet.model.userlog.reader import Event
from condorlet.proto.schedd_pb2 import ActRequest, Selection

USAGE = Usage(
    "condor_run",
    '[options] "<shell command>"',
    [
        Flag("u|niverse", "<universe>", "The job's universe; vanilla by default"),
        Flag("a|ppend", "<line>", "Add this line to the submit description; may be repeated"),
        Flag("getenv", "", "Give the job this environment"),
    ],
)

_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)
_SIGNALLED = 128
_PAUSE = 0.02
_REMOVAL_SECONDS = 10.0
"""How long to wait for a removed job's last event, which would make its log again after the clean-up."""


def main(argv: list[str]) -> int:
    arguments, command = _split(argv)
    client = pool_client(None)
    files = {kind: Path(f".condor_{kind}.{os.getpid()}") for kind in ("run", "log", "out", "error")}
    with contextlib.ExitStack() as cleanup:
        with _noting_signals() as received:
            for path in files.values():
                cleanup.callback(path.unlink, missing_ok=True)
                path.unlink(missing_ok=True)
            files["run"].touch(0o700, exist_ok=False)
            files["run"].write_bytes(os.fsencode(f"#!{os.environ.get('SHELL') or '/bin/sh'}\n{command}\n"))
            end = _wait(client, _submit(client, _description(arguments, files)), received)
        if received or end is None:
            print(f"Killed by {signal.Signals(received[0]).name}.", file=sys.stderr)
            return _SIGNALLED + received[0]
        if end.kind == JobEventType.JOB_ABORTED:
            raise CondorletError("The job was aborted")
        for path, stream in ((files["out"], sys.stdout), (files["error"], sys.stderr)):
            with contextlib.suppress(FileNotFoundError), path.open("rb") as output:
                stream.flush()
                shutil.copyfileobj(output, stream.buffer)
                stream.flush()
    outcome = event_attributes(end)
    if number := outcome.integer("TerminatedBySignal"):
        print(f"Condor job killed by signal {number}.", file=sys.stderr)
        return _SIGNALLED + number
    return outcome.integer("ReturnValue")


def _split(argv: list[str]) -> tuple[Arguments, str]:
    """The flags and the command. As in HTCondor, a word that begins like no flag is the command's."""
    flags: list[str] = []
    command: list[str] = []
    words = iter(argv)
    for word in words:
        if re.match(r"-u(?!niverse$).", word):
            flags += ["-u", word[2:]]
        elif re.match(r"-[au]", word):
            flags += [word, *itertools.islice(words, 1)]
        elif re.match(r"-h|-getenv", word) or (word == "--help" and not command):
            flags.append(word)
        else:
            command.append(word)
    arguments = USAGE.parse_flags(flags)
    if not command:
        raise USAGE.error("give it a command, in quotes")
    return arguments, " ".join(command)


def _description(arguments: Arguments, files: Mapping[str, Path]) -> str:
    wishes = [os.environ.get("CONDOR_REQUIREMENTS")]
    for attribute in ("Arch", "OpSys"):
        if value := os.environ.get(f"CONDOR_{attribute.upper()}"):
            wishes.append(f"{attribute} == {unparse(value)}")
    requirements = " && ".join(filter(None, wishes))
    lines = [
        f"universe = {arguments.value('universe') or 'vanilla'}",
        f"executable = {files['run']}",
        "notification = NEVER",
        f"log = {files['log']}",
        f"output = {files['out']}",
        f"error = {files['error']}",
        *["getenv = True"] * ("getenv" in arguments),
        *[f"requirements = {requirements}"] * bool(requirements),
        *arguments.values("append"),
    ]
    return "\n".join([*lines, "queue"])


def _submit(client: Client, text: str) -> ClassAd:
    description = read_submit(
        text,
        pool_config().scoped("SUBMIT"),
        cwd=Path.cwd(),
        environ={**os.environ, "PATH": os.environ.get("PATH", "") + ":."},
        owner=user_name(),
        now=pool_time(),
        name="condor_run's submit description",
    )
    if sum(description.cluster_sizes) != 1:
        raise USAGE.error("it runs one job, so -a cannot add a queue statement")
    jobs: list[ClassAd] = []

    def keep(job: ClassAd) -> None:
        if job.string("UserLog") in ("", os.devnull) or not os.path.samefile(job.string("Iwd"), "."):
            raise USAGE.error("it needs the job's log and this folder, so -a cannot take either away")
        jobs.append(job)

    description.on_job = keep
    _, warnings = sending.submit(client, description) if client.is_remote else client.submit(description)
    for warning in (*description.warnings, *warnings):
        print(f"WARNING: {warning}", file=sys.stderr)
    return jobs[0]


def _wait(client: Client, job: ClassAd, received: list[int]) -> Event | None:
    """The event that ends the job. After a signal the job is removed, and None if that event is late."""
    cluster, path, deadline = job.integer("ClusterId"), job.string("UserLog"), math.inf
    with contextlib.ExitStack() as stack:
        removal = stack.enter_context(contextlib.ExitStack())
        removal.callback(client.act, ActRequest.REMOVE, Selection(clusters=[cluster]))
        Path(path).touch()
        log = stack.enter_context(FollowedLog(path, lambda: client, lambda each: each == cluster))
        while time.monotonic() < deadline:
            for event in (event for event in log.new_events() if event.cluster == cluster):
                if event.kind in (JobEventType.JOB_TERMINATED, JobEventType.JOB_ABORTED):
                    removal.pop_all()
                    return event
                if event.kind == JobEventType.JOB_HELD:
                    reason = event_attributes(event).string("HoldReason")
                    print(f"Job {cluster}.0 is held, and condor_run waits for it: {reason}", file=sys.stderr)
            if received and deadline == math.inf:
                removal.close()
                deadline = time.monotonic() + _REMOVAL_SECONDS
            time.sleep(_PAUSE)
    return None


@contextlib.contextmanager
def _noting_signals() -> Iterator[list[int]]:
    """Signals are only noted, so that none can part a submitted job from its removal. nohup still holds."""
    received: list[int] = []
    with contextlib.ExitStack() as stack:
        for each in (each for each in _SIGNALS if signal.getsignal(each) != signal.SIG_IGN):
            stack.callback(
                signal.signal, each, signal.signal(each, lambda number, _: received.append(number))
            )
        yield received

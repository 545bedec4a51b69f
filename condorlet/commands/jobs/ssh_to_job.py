"""condor_ssh_to_job: a shell or one command inside a running job, relayed by the head."""

import os
import re
import signal
import sys
import time
from typing import NoReturn

from condorlet.client.client import Client
from condorlet.client.sessions import Session, window
from condorlet.commands.options.flags import Arguments, Flag, Usage, UsageError, debug_flag
from condorlet.commands.options.selection import NAME_FLAG, POOL_FLAG, named_pool, one_job
from condorlet.errors import CondorletError
from condorlet.proto.common_pb2 import JobId
from condorlet.proto.internal.relay_pb2 import SessionRequest
from condorlet.proto.schedd_pb2 import ActRequest, Selection
from condorlet.proto.text import to_field

USAGE = Usage(
    "condor_ssh_to_job",
    "[options] <cluster>[.<proc>] [-t | -T] [<command>...]",
    [
        Flag("a|uto-retry", "", "Wait for the job to start"),
        Flag("r|emove-on-interrupt", "", "Remove the job if this command is interrupted"),
        Flag("sh|ells", "<shell>,...", "The shells to try; $SHELL by default, and /bin/sh last"),
        Flag("x", "", "Accepted: X11 is never forwarded"),
        NAME_FLAG,
        POOL_FLAG,
        debug_flag(),
    ],
    lacking="ss|h k|eygen-options X",
)

_BAD_USAGE, _CONNECTION_LOST = 2, 255
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 5.0
_SAY_WAITING_AFTER = 3.0
_INTERRUPTIONS = (signal.SIGINT, signal.SIGHUP, signal.SIGTERM, signal.SIGQUIT)


class _Interrupted(BaseException):
    def __init__(self, number: int) -> None:
        self.signal = signal.Signals(number)


def main(argv: list[str]) -> int:
    try:
        arguments = USAGE.parse(argv, is_word=lambda _, so_far: bool(so_far.words))
        request = _request(arguments)
    except UsageError as error:
        print(error, file=sys.stderr)
        return _BAD_USAGE
    client = named_pool(arguments)
    return _enter(client, request, "auto-retry" in arguments, "remove-on-interrupt" in arguments)


def enter_interactive_job(client: Client, cluster: int) -> int:
    """What condor_submit -interactive does once its job is queued."""
    request = _for_shell(JobId(cluster=cluster), None, wants_terminal=os.isatty(0))
    return _enter(client, request, waits=True, removes=True)


def _request(arguments: Arguments) -> SessionRequest:
    job, words = one_job(USAGE, arguments.words[:1]), arguments.words[1:]
    wants_terminal = None
    # HTCondor hands these words to ssh, which takes its own options from among the first.
    while words and words[0].startswith("-"):
        if (option := words.pop(0)) not in ("-t", "-tt", "-T"):
            raise USAGE.error(f"after the job, only ssh's -t and -T are known, and not {option}")
        wants_terminal = option == "-tt" or (option == "-t" and os.isatty(0))
    if wants_terminal is None:
        wants_terminal = not words and os.isatty(0)
    request = _for_shell(job, arguments.value("shells"), wants_terminal=wants_terminal)
    request.command = to_field(" ".join(words))
    return request


def _for_shell(job: JobId, shells: str | None, *, wants_terminal: bool) -> SessionRequest:
    names = re.findall(r"[^,\s]+", os.environ.get("SHELL", "") if shells is None else shells)
    request = SessionRequest(job=job, shells=map(to_field, names))
    if wants_terminal:
        request.window.CopyFrom(window())
        request.term = to_field(os.environ.get("TERM", ""))
    return request


def _enter(client: Client, request: SessionRequest, waits: bool, removes: bool) -> int:
    def interrupt(number: int, _: object) -> NoReturn:
        for each in before:
            signal.signal(each, signal.SIG_IGN)  # so that a second cannot leave the terminal raw
        raise _Interrupted(number)

    before = {each: found for each in _INTERRUPTIONS if (found := signal.getsignal(each)) != signal.SIG_IGN}
    try:
        for each in before:
            signal.signal(each, interrupt)
        return _run(_open(client, request, waits), says_closed=request.HasField("window"))
    except _Interrupted as interrupted:
        by, job = interrupted.signal, request.job
        if removes:
            # First, since after a hang-up nothing can be printed.
            client.act(ActRequest.REMOVE, Selection(jobs=[job]), reason="via condor_ssh_to_job")
        removed = f", removing job {job.cluster}.{job.proc}..." * removes
        print(f"Interrupted by signal {by.value} ({by.name}){removed}", file=sys.stderr)
        return 1
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)


def _open(client: Client, request: SessionRequest, waits: bool) -> Session:
    waited = 0.0
    while (session := Session(client, request)).not_yet:
        if not waits:
            raise CondorletError(f"{session.not_yet}\n  To wait for it, add -auto-retry.")
        pause = min(max(waited / 10, _FIRST_PAUSE), _LONGEST_PAUSE)
        if waited < _SAY_WAITING_AFTER <= waited + pause:
            print("Waiting for job to start...", file=sys.stderr)
        time.sleep(pause)
        waited += pause
    return session


def _run(session: Session, *, says_closed: bool) -> int:
    try:
        code = session.run()
    except CondorletError as error:
        print(f"The session was cut off: {error}", file=sys.stderr)
        return _CONNECTION_LOST
    if says_closed:
        print(f"Connection to condor-job.{session.node} closed.", file=sys.stderr)
    return code

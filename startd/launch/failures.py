"""The hold for a command that did not start, in HTCondor's words, which people's scripts match."""

import errno
import os
from pathlib import Path

from condorlet.errors import CondorletError
from condorlet.lang.codes import Reason
from condorlet.lang.submit.arguments import join_words
from condorlet.startd.launch import environment, scratch
from condorlet.startd.launch.launcher import CannotRun, Launch

_FIRST_LINE_BYTES = 1024


class NotStarted(Exception):
    """The starter's word that a command failed, at a stage of `messages.Failed`."""

    def __init__(self, stage: str, number: int, text: str = "") -> None:
        self.text = text
        self.stage = stage
        self.number = number


def hold_for(launch: Launch, failure: NotStarted) -> CannotRun:
    command, number, cause = launch.command, failure.number, os.strerror(failure.number)
    remote = environment.remote_directory(launch.job)
    if failure.stage == "confine":
        return CannotRun(f"Failed to confine the job: {failure.text}", Reason.FailedToCreateProcess, number)
    if failure.stage == "cwd" and not remote:
        reason = f"Cannot access initial working directory {command.cwd}: {cause}"
        return CannotRun(reason, Reason.IwdError, number)
    if failure.stage in ("cwd", "exec"):
        program, *arguments = command.argv
        given = f" with arguments {join_words(arguments)}" if arguments else ""
        why = f'Cannot access initial working directory "{remote}" ' if failure.stage == "cwd" else ""
        if not why and number == errno.ENOENT and (interpreter := _interpreter(launch)) is not None:
            why = f"invalid interpreter ({interpreter}) specified on first line of script "
        reason = f"Failed to execute '{program}'{given}: {why}(errno={number}: '{cause}')"
        return CannotRun(reason, Reason.FailedToCreateProcess, number)
    path, stream, code = {
        "stdin": (command.stdin, "input", Reason.UnableToOpenInput),
        "stdout": (command.stdout, "output", Reason.UnableToOpenOutput),
        "stderr": (command.stderr, "error", Reason.UnableToOpenOutput),
    }[failure.stage]
    return CannotRun(f"Failed to open '{path}' as standard {stream}: {cause} (errno {number})", code, number)


def _interpreter(launch: Launch) -> str | None:
    """The program that the executable's `#!` line names, if it has one."""
    path, rights = Path(launch.command.argv[0]), launch.rights
    try:
        head, _ = rights.call(scratch.read_part, path, 0, _FIRST_LINE_BYTES, rights)
    except CondorletError:
        return None
    return os.fsdecode(b"".join(head[2:].split()[:1])) if head.startswith(b"#!") else None

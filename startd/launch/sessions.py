"""A session's command, and what the node does with a job when a session begins and ends."""

import asyncio
from collections.abc import Callable
from typing import NamedTuple

from condorlet.errors import CondorletError
from condorlet.proto.claims_pb2 import Exit

_SCRIPT = """
cd "$_CONDOR_JOB_IWD" 2>/dev/null || cd "$_CONDOR_SCRATCH_DIR"
export _CONDOR_SLOT_NAME="$1"
[ -z "$2" ] || export TERM="$2"
[ -z "$3" ] || export _CONDOR_JOB_PIDS="${3#none}"
if [ -n "$4" ]; then
    [ -x /bin/bash ] && exec /bin/bash -c -- "$4"
    exec /bin/sh -c -- "$4"
fi
shift 4
echo "Welcome to $_CONDOR_SLOT_NAME!"
[ -z "$_CONDOR_JOB_PIDS" ] || echo "Your condor job is running with pid(s) $_CONDOR_JOB_PIDS."
[ -z "$TMOUT" ] || echo "You will be logged out after $TMOUT seconds of inactivity."
for SHELL in "$@" /bin/sh; do
    [ -f "$SHELL" ] && [ -x "$SHELL" ] && export SHELL && exec "$SHELL" -l
done
"""
"""It runs in the job, since only there can it tell which shells the job has."""


class NotYet(CondorletError):
    """The job cannot be entered now, but perhaps soon."""


class Wish(NamedTuple):
    """What the job's owner asks for."""

    command: str
    """Empty for a login shell."""
    shells: list[str]
    window: list[int]
    """The terminal's rows and columns; empty for pipes."""
    term: str

    def argv(self, slot: str, pids: str = "") -> list[str]:
        """`pids` replaces the starter's _CONDOR_JOB_PIDS; "none" empties it."""
        return [
            "/bin/sh",
            "-c",
            _SCRIPT,
            "condor_ssh_to_job",
            slot,
            self.term,
            pids,
            self.command,
            *self.shells,
        ]


class Entered(NamedTuple):
    """A session that has begun."""

    descriptors: list[int]
    """A terminal's master, or the pipes for its input, output and errors."""
    ended: asyncio.Future[Exit]
    """How its command ends."""
    close: Callable[[], None]
    """Kills its processes. Call it once."""

"""A test's files, and the process that removes its jobs and those files however the test ends."""

import contextlib
import itertools
import os
import subprocess
import uuid
from collections.abc import Mapping
from pathlib import Path

import platformdirs

from condorlet.errors import CondorletError
from condorlet.runtime.clock import wall_time

TAG = "CondorletTest"
"""The attribute that tells a test's jobs from all others."""

LIFETIME = 86400
"""Seconds after which the schedd removes a job by itself, should the sweeper be killed with the test."""

# It starts work when it reads a line, or when every process that could write one has died.
_SWEEPER = """
trap '' HUP INT TERM
read -r _
own=$1 tries=0
until left=$(condor_q -constraint "$own" -af JobStatus) && [ -z "$left" ]; do
    if [ $((tries += 1)) -gt 40 ]; then
        # A removed job stays in the queue for as long as its node takes to let go of it.
        left=$(condor_q -constraint "$own && JobStatus != 3" -af JobStatus) && [ -z "$left" ] && break
        exit 1
    fi
    condor_rm -constraint "$own"
    condor_rm -forcex -constraint "$own && JobStatus == 3 && LeaveJobInQueue"
    sleep 0.$((tries < 9 ? tries : 9)) || sleep 1
done
rm -rf "$2"
"""


class Workspace:
    """A folder under the user's home, since a schedd and its nodes may not see the same /tmp."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self._name = uuid.uuid4().hex
        self._environ = environ
        self._numbers = itertools.count(1)
        self._sweeper: subprocess.Popen[bytes] | None = None
        self.root = platformdirs.user_cache_path("condorlet") / "tests" / self._name
        self.constraint = f'{TAG} =?= "{self._name}"'
        """True of the test's jobs, and of no others."""

    def marks(self) -> dict[str, str]:
        """The submit commands that each of the test's jobs must have."""
        return {f"MY.{TAG}": f'"{self._name}"'}

    def defaults(self) -> dict[str, str]:
        """The submit commands that a job has unless it sets them itself."""
        return {"MY.TimerRemove": str(int(wall_time()) + LIFETIME)}

    def new_folder(self) -> Path:
        """A folder for one submit. The first starts the sweeper."""
        self._sweeper = self._sweeper or subprocess.Popen(
            ["/bin/sh", "-c", _SWEEPER, "condorlet-sweeper", self.constraint, self.root],
            cwd="/",
            env=self._environ,
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        folder = self.root / str(next(self._numbers))
        try:
            folder.mkdir(parents=True)
        except OSError as error:
            raise CondorletError(
                f"Cannot make {folder}: {error.strerror}. XDG_CACHE_HOME chooses another place."
            ) from None
        return folder

    def lifeline(self) -> list[int]:
        """Descriptors for a submit to keep open, so that the sweeper waits for one that outlives the test."""
        return [self._sweeper.stdin.fileno()] if self._sweeper and self._sweeper.stdin else []

    def close(self) -> None:
        sweeper, self._sweeper = self._sweeper, None
        if sweeper is None:
            return
        with sweeper, contextlib.suppress(BrokenPipeError):
            assert sweeper.stdin
            os.write(sweeper.stdin.fileno(), b"\n")
        if sweeper.returncode:
            raise CondorletError(
                f"The test's jobs may still be in the queue. Run: condor_rm -constraint '{self.constraint}'"
            )

"""Runs the condor_* commands that are on PATH, and reads what they print."""

import functools
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from condorlet.classad import ClassAd, ParseError, parse_ads
from condorlet.client.own_environment import users_environ
from condorlet.errors import CondorletError

_NEEDED = ("condor_submit", "condor_q", "condor_history", "condor_rm")
_LONGEST_COMMAND = 300
_ADVICE = (
    '  The "htcondor" engine runs where condor_q and condor_submit work, such as on an access point.\n'
    '  For a pool of the test\'s own, choose the "ray" or the "simulated" engine.'
)


class Commands:
    """The commands, with the environment that the process had when this was made."""

    def __init__(self) -> None:
        self.environ = dict(users_environ())
        self.knob = functools.cache(self._knob)

    def check_reach(self) -> None:
        """Raise unless the commands are there and a schedd answers them."""
        for name in _NEEDED:
            if not shutil.which(name, path=self.environ.get("PATH")):
                raise CondorletError(f"No pool is reached: {name} is not on PATH.\n{_ADVICE}")
        if (done := self.run("condor_q", "-constraint", "false", "-af", "ClusterId")).returncode:
            raise CondorletError(f"No pool is reached: condor_q says: {said(done)}\n{_ADVICE}")

    def run(
        self, *argv: str, cwd: Path | None = None, keeps: Sequence[int] = ()
    ) -> subprocess.CompletedProcess[str]:
        """Run a command, with the descriptors in `keeps` open."""
        try:
            return subprocess.run(
                argv,
                cwd=cwd or "/",
                env=self.environ,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                errors="surrogateescape",
                pass_fds=keeps,
                timeout=_LONGEST_COMMAND,
            )
        except OSError as error:
            raise CondorletError(f"Cannot run {argv[0]}: {error}") from None
        except subprocess.TimeoutExpired:
            raise CondorletError(f"{argv[0]} has not answered for {_LONGEST_COMMAND} s.") from None

    def ads(self, *argv: str) -> list[ClassAd]:
        if (done := self.run(*argv, "-json")).returncode:
            raise CondorletError(f"{argv[0]} failed: {said(done)}")
        try:
            return parse_ads(done.stdout) if done.stdout.strip() else []
        except ParseError as error:
            raise CondorletError(f"{argv[0]} -json printed something other than ads: {error}") from None

    def _knob(self, name: str) -> str:
        """A knob as the schedd has it or, if it does not say, as this machine does. Empty if unset."""
        for where in (["-schedd"], []):
            done = self.run("condor_config_val", *where, name)
            if said(done).startswith("Not defined"):
                break
            if not done.returncode:
                return done.stdout.strip()
        return ""


def said(done: subprocess.CompletedProcess[str]) -> str:
    return done.stderr.strip() or done.stdout.strip()

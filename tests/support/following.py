"""Follows a page of the manual as its reader would, in an empty folder and with no pool or wheel at hand.

condorlet's own commands run in this process, and their pools in the tests' Ray. All else goes to a shell.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

from condorlet.pool.supervisor.shutdown import stop_pool
from support.manual import ROOT
from support.pools import BorrowedHost, clean_environment, run_in_process

_OURS = re.compile(r"condorlet|condor_\w+|classad_eval")
_FOR_A_SHELL = re.compile(r"[$`|&;<>*]")
_QUOTED = re.compile(r"'[^']*'")


def steps(block):
    """Each command of a block, less its comment, with the lines shown after it; None if none could be."""
    lines = block.text.replace("\\\n", "").splitlines()
    if block.language != "console":
        return [(command, None) for line in lines if (command := re.sub(r"(^|\s+)#.*", "", line))]
    found = []
    for line in lines:
        if line.startswith("$ "):
            found.append((line.removeprefix("$ "), []))
        else:
            found[-1][1].append(line)
    return found


def first_missing(shown, printed):
    """The first line that is not printed in its turn. Spacing is free, and "..." stands for any lines."""
    rest = " ".join(printed.split())
    for line in (" ".join(line.split()) for line in shown if line.strip() not in ("", "...")):
        _, found, rest = rest.partition(line)
        if not found:
            return line
    return None


class Reader:
    def __init__(self, root, ray_host):
        """`ray_host` is called when a command first starts a pool."""
        self._ray_host = ray_host
        self._pools = []
        self._shell_state = root / "environment"
        self.folder = root / "work"
        shutil.copytree(ROOT / "examples", self.folder / "examples")
        (self.folder / "benchmarks").symlink_to(ROOT / "benchmarks")
        (no_wheel := root / "no-wheel").mkdir()
        for name in ("htcondor2", "classad2"):
            (no_wheel / f"{name}.py").write_text("raise ModuleNotFoundError(f'No module named {__name__!r}')")
        self._env = {
            name: value for name, value in clean_environment().items() if not name.startswith("PYTEST_")
        } | {
            "HOME": str(root),
            "XDG_STATE_HOME": str(root / "state"),
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.defpath]),
            "PYTHONPATH": str(no_wheel),
        }

    def close(self):
        for folder in self._pools:
            stop_pool(folder)

    def write(self, name, text, *, extends=False):
        with open(self.folder / name, "a" if extends else "w") as file:
            file.write(text)

    def follow(self, command, shown=None):
        """A command must print what is shown after it, or succeed if nothing is."""
        done = self.run(command)
        printed = done.stdout + done.stderr
        if shown:
            missing = first_missing(shown, printed) and first_missing(shown, done.stderr + done.stdout)
            assert not missing, f"`{command}` did not print {missing!r}, but:\n{printed}"
        else:
            assert done.returncode == 0, f"`{command}` exited with {done.returncode}:\n{printed}"

    def follow_python(self, text):
        is_test = re.search(r"^def test_", text, re.MULTILINE)
        self.write(name := "test_block.py" if is_test else "block.py", text)
        self.follow(f"pytest --condor-engine simulated {name}" if is_test else f"python {name}")

    def run(self, command):
        argv = shlex.split(command)
        if not _OURS.fullmatch(argv[0]) or _FOR_A_SHELL.search(_QUOTED.sub("", command)):
            return self._in_shell(command)
        found = shutil.which(argv[0], path=self._env["PATH"])
        assert found, f"{argv[0]} is not on the reader's PATH"
        # Asked for here, or the tests' Ray would start with the reader's environment.
        host = self._ray_host() if {"up", "run"} & set(argv[1:2]) else None
        borrow = mock.Mock(return_value=BorrowedHost(host, self._pools.append))
        borrow.for_manifest = borrow
        with (
            mock.patch("condorlet.commands.standalone.run.SupervisorProcess", borrow),
            mock.patch("condorlet.commands.pools.starting.SupervisorProcess", borrow),
        ):
            return run_in_process(argv, self.folder, self._env)

    def _in_shell(self, command):
        """Its variables and its folder last, as they would in the reader's shell."""
        script = f'{command}\nstatus=$?; env -0 > "$0"; exit $status'
        done = subprocess.run(
            ["bash", "-c", script, self._shell_state],
            cwd=self.folder,
            env=self._env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        self._env = dict(entry.split("=", 1) for entry in self._shell_state.read_text().split("\0")[:-1])
        self.folder = Path(self._env["PWD"])
        return done

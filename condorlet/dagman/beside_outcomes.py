"""Runs a DAG's real PRE, POST and HOLD scripts, while its jobs play scripted outcomes."""

import contextlib
import os
import shlex
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from condorlet.client.command_names import HTCONDOR_COMMANDS
from condorlet.dagman.scripted import NodeScripts
from condorlet.dagman.scripts import Ended, PlayedScripts, append_output, cannot_run, script_words, spawn
from condorlet.dagman.state import DagState
from condorlet.errors import CondorletError
from condorlet.lang.dag.graph import Node, When

LONGEST_SCRIPT = 60.0
"""In real seconds."""


class ScriptsBesideOutcomes(PlayedScripts):
    """Runs each script that has no outcomes. The manager waits for it, so it takes no pool time."""

    def __init__(
        self, scripts: NodeScripts, cwd: Path, environ: Mapping[str, str], manager: int, is_simulated: bool
    ) -> None:
        super().__init__(scripts)
        self._cwd = cwd
        self._environ = environ
        self._manager = manager
        self._is_simulated = is_simulated

    def _play(self, dag: DagState, node: Node, when: When, now: float) -> tuple[float, Ended]:
        if self._scripts.has_outcomes(node, when):
            return super()._play(dag, node, when, now)
        words, folder = script_words(dag, node, when, self._manager), self._cwd / node.folder
        name = f"the {when} script of node {node.name}"
        with self._environment(name) as environ:
            try:
                process, output = spawn(words, folder, environ, node.scripts[when].debug)
            except OSError as error:
                return 0, cannot_run(node, when, error)
            try:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(LONGEST_SCRIPT)
            finally:
                if is_cut_short := process.returncode is None:
                    os.killpg(process.pid, signal.SIGKILL)
                ended = Ended(node, when, process.wait())
                if output:
                    append_output(ended, *output, now)
        if is_cut_short:
            raise CondorletError(
                f"{name} ran for more than {LONGEST_SCRIPT:g} s, while the pool waited. Give it outcomes."
            )
        return 0, ended

    @contextlib.contextmanager
    def _environment(self, script: str) -> Iterator[Mapping[str, str]]:
        """No command can reach a simulated pool, so a script that runs one is refused."""
        if not self._is_simulated:
            yield self._environ
            return
        with tempfile.TemporaryDirectory(prefix="condorlet-script-") as folder:
            called, stub = Path(folder, "called"), Path(folder, "stub")
            stub.write_text(f'#!/bin/sh\necho "${{0##*/}}" >{shlex.quote(str(called))}\nexit 1\n')
            stub.chmod(0o755)
            for command in HTCONDOR_COMMANDS:
                if command.startswith("condor_"):
                    Path(folder, command).symlink_to(stub)
            path = os.pathsep.join([folder, *os.get_exec_path(self._environ)])
            # Nor may it reach another pool, through the bindings or a command's full path.
            yield {**self._environ, "PATH": path, "CONDOR_CONFIG": os.path.join(folder, "simulated")}
            if called.exists():
                raise CondorletError(
                    f"{script} runs {called.read_text().strip()}, which cannot reach a simulated pool. "
                    'Use engine="ray", or give the script outcomes.'
                )

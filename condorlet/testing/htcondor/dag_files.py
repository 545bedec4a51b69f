"""Copies a DAG's files into a test's workspace, with the lines that mark its jobs and play its outcomes.

DAGMan keeps its own files beside the copies. The nodes' paths are still relative to where it is submitted.
"""

import itertools
import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from condorlet.errors import InputError
from condorlet.lang.macros import read_text
from condorlet.model.outcomes import Exit, Outcome, Runs, Signal
from condorlet.testing.errors import NeedsOwnPool
from condorlet.testing.htcondor import player

FIRST_TURN = "CondorletFirstTurn"
"""The attribute that tells the player how many outcomes a node's earlier tries have taken."""

_DEEPEST = 100
_WORD = re.compile(r'"([^"]*)"(?!\S)|(\S+)')
_NODES = ("JOB", "NODE", "FINAL", "SERVICE", "PROVISIONER")
_BLOCK = re.compile(
    r"(?i)\s*(?:JOB|NODE|FINAL|SERVICE|PROVISIONER|SUBMIT[-_]DESCRIPTION)\s+\S+\s+(?:\{|@=(\S+))\s*$"
)
_SCRIPT = re.compile(r"(?i)\s*SCRIPT(?:\s+DEFER\s+\S+\s+\S+|\s+DEBUG\s+\S+\s+\S+)*\s+(PRE|POST|HOLD)\s+(\S+)")
_SCRIPT_PLAYER = """\
#!/bin/sh
# Written by condorlet.testing. Its arguments are PRE, POST or HOLD, the node and, for POST, the job's result.
take() {{
    turn=0
    [ -r "$0.$1" ] && read -r turn <"$0.$1"
    echo $((turn + 1)) >"$0.$1"
}}
case "$1 $2" in
{cases}
POST*) exit $(($3 < 0 ? 1 : $3)) ;;
esac
"""


@dataclass
class Manager:
    """The files of one condor_dagman: the DAG's own, or a sub-DAG's."""

    prefix: str
    """What the test puts before the names of its nodes, such as "outer+"."""
    folder: Path
    cwd: Path
    dag: Path = Path()
    status_file: Path | None = None
    nodes: list[str] = field(default_factory=list)


class DagCopy:
    """With `outcomes` of None, the programs run. `marks` are submit commands for every job."""

    def __init__(
        self,
        dag: Path,
        cwd: Path,
        root: Path,
        outcomes: Mapping[str, Sequence[Outcome]] | None,
        marks: Mapping[str, str],
        *,
        run_scripts: bool = False,
    ) -> None:
        self._run_scripts = run_scripts
        self.managers: list[Manager] = []
        self._root, self._outcomes, self._marks = root, outcomes, marks
        self._numbers = itertools.count(1)
        self._manager(dag, cwd, "", 0)

    def script(self, node: str, when: str = "") -> Sequence[Outcome]:
        """The outcomes for a node's job, or for its " PRE" or " POST" script."""
        if self._outcomes is None:
            return ()
        return (
            self._outcomes.get(node + when)
            or self._outcomes.get(f"ALL_NODES{when}")
            or [Exit(0)] * (not when)
        )

    def _folder(self) -> Path:
        (folder := self._root / str(next(self._numbers))).mkdir()
        return folder

    def _manager(self, dag: Path, cwd: Path, prefix: str, depth: int) -> Path:
        self.managers.append(manager := Manager(prefix, self._folder(), cwd))
        manager.dag = self._copy(dag, manager, cwd, "", depth)
        if manager.status_file is None:
            manager.status_file = manager.folder / "status"
            with manager.dag.open("a", errors="surrogateescape") as file:
                file.write(f"NODE_STATUS_FILE {manager.status_file} 1\n")
        cases = (
            f"{shlex.quote(f'{when} {node}')}) take {when}{number}; {_script_case(script)} ;;"
            for number, node in enumerate(manager.nodes)
            for when in ("PRE", "POST")
            if (script := self.script(prefix + node, f" {when}"))
        )
        (program := manager.folder / "script.sh").write_text(
            _SCRIPT_PLAYER.format(cases="\n".join(cases)), errors="surrogateescape"
        )
        program.chmod(0o755)
        return manager.dag

    def _copy(self, dag: Path, manager: Manager, cwd: Path, splices: str, depth: int) -> Path:
        if depth > _DEEPEST:
            raise InputError(None, f"{dag} includes or splices itself.")
        copy = self._folder() / re.sub(r"[^\w.-]", "_", dag.name)
        lines = self._lines(iter(read_text(dag).splitlines()), manager, cwd, splices, depth + 1)
        copy.write_text("".join(f"{line}\n" for line in lines), errors="surrogateescape")
        return copy

    def _lines(
        self, lines: Iterator[str], manager: Manager, cwd: Path, splices: str, depth: int
    ) -> Iterator[str]:
        added = []
        for line in lines:
            while line.endswith("\\") and not line.lstrip().startswith("#"):
                line = line[:-1] + next(lines, "")
            keyword, *words = [bare or quoted for quoted, bare in _WORD.findall(line)] or [""]
            keyword, folder = keyword.upper(), cwd / _after("DIR", words[2:])
            if keyword in _NODES and words:
                manager.nodes.append(splices + words[0])
                commands = self._commands(manager.prefix + splices + words[0])
                if self._outcomes is not None and words[1:] and os.path.isfile(file := folder / words[1]):
                    commands |= player.without_needs(read_text(file))
                added.append(_variables(words[0], commands))
            elif keyword == "INCLUDE" and words:
                line = f"INCLUDE {self._copy(cwd / words[0], manager, cwd, splices, depth)}"
            elif keyword == "SPLICE" and len(words) > 1:
                copy = self._copy(folder / words[1], manager, folder, f"{splices}{words[0]}+", depth)
                line = " ".join(["SPLICE", words[0], str(copy), *words[2:]])
            elif keyword == "SUBDAG" and len(words) > 2:
                manager.nodes.append(name := splices + words[1])
                added.append(_variables(words[1], self._marks))
                if (folder / words[2]).exists():
                    words[2] = for_dagman(
                        self._manager(folder / words[2], folder, f"{manager.prefix}{name}+", depth)
                    )
                    line = " ".join(["SUBDAG", *words])
                elif self._outcomes is not None and "NOOP" not in map(str.upper, words[3:]):
                    raise NeedsOwnPool(f"script the nodes of {words[2]}, which does not exist yet")
            elif keyword == "NODE_STATUS_FILE" and words and not splices:
                manager.status_file = manager.cwd / words[0]
            elif (script := _SCRIPT.match(line)) and self._is_played(script, manager.prefix + splices):
                when = script[1].upper()
                line = f"{script[0]} {manager.folder / 'script.sh'} {when} $JOB" + " $RETURN" * (
                    when == "POST"
                )
            yield line
            if block := _BLOCK.match(line):
                for inner in lines:
                    yield inner
                    if inner.split()[:1] == [f"@{block[1]}" if block[1] else "}"]:
                        break
        yield from added

    def _is_played(self, line: re.Match[str], prefix: str) -> bool:
        """Whether the player takes the place of this SCRIPT line's program."""
        if self._outcomes is None or not self._run_scripts:
            return self._outcomes is not None
        when, node = f" {line[1].upper()}", line[2]
        if node.upper() != "ALL_NODES":
            return bool(self.script(prefix + node, when))
        if is_played := bool(self.script("ALL_NODES", when)):
            return is_played
        if any(key.startswith(prefix) and key.endswith(when) for key in self._outcomes):
            raise NeedsOwnPool(f"run the{when} script of ALL_NODES for some nodes, and script it for others")
        return False

    def _commands(self, node: str) -> dict[str, str]:
        if not (script := self.script(node)):
            return dict(self._marks)
        if player.NO_INPUT in script[: len(script) * (len(script) > 1)]:
            raise NeedsOwnPool(f"play {player.NO_INPUT!r} in a DAG, unless it is the node's only outcome")
        return {**self._marks, **player.install(self._folder(), script), f"MY.{FIRST_TURN}": "$(RETRY)"}


def for_dagman(dag: Path) -> str:
    """DAGMan refuses a path that begins with /tmp, lest its log be cleaned away. A test is over by then."""
    return f"/.{dag}" if str(dag).startswith("/tmp") else str(dag)


def _after(option: str, words: list[str]) -> str:
    return next((value for word, value in itertools.pairwise(words) if word.upper() == option), "")


def _variables(node: str, commands: Mapping[str, str]) -> str:
    escaped = {name: re.sub(r'["\\]', r"\\\g<0>", value) for name, value in commands.items()}
    return f"VARS {node} APPEND " + " ".join(f'{name}="{value}"' for name, value in escaped.items())


def _script_case(script: Sequence[Outcome]) -> str:
    turns = [*map(str, range(len(script) - 1)), "*"]
    cases = (f"{turn}) {_script_steps(outcome)} ;;" for turn, outcome in zip(turns, script, strict=True))
    return f"case $turn in {' '.join(cases)} esac"


def _script_steps(outcome: Outcome) -> str:
    if isinstance(outcome, Runs):
        return f"sleep {outcome.duration:g}; {_script_steps(outcome.then)}"
    assert isinstance(outcome, Exit | Signal)
    return f"exit {outcome.code}" if isinstance(outcome, Exit) else f"kill -{outcome.number} $$"

"""Rescue files, in HTCondor's format: which nodes a DAG that failed need not run again."""

import os
import re
import time
from collections.abc import Mapping
from pathlib import Path

from condorlet.errors import InputError
from condorlet.lang.dag.graph import Graph
from condorlet.lang.dag.options import Options
from condorlet.lang.dag.settings import Settings
from condorlet.lang.dag.statements import statements
from condorlet.lang.macros import read_text
from condorlet.model.dag.progress import Progress


class Rescues:
    def __init__(self, options: Options, settings: Settings, cwd: Path) -> None:
        self._options = options
        self._settings = settings
        self._cwd = cwd

    def name(self, number: int) -> str:
        return f"{self._options.file('rescue')}{number:03}"

    def _numbers(self) -> list[int]:
        base = self._cwd / self._options.file("rescue")
        pattern = re.compile(re.escape(base.name) + "([0-9]{3})")
        names = os.listdir(base.parent) if base.parent.is_dir() else []
        return sorted(int(found[1]) for found in map(pattern.fullmatch, names) if found)

    def to_run(self) -> int:
        """The number of the rescue file to start from; 0 for none."""
        if chosen := self._options.do_rescue_from:
            if chosen not in self._numbers():
                raise InputError(
                    None, f"-dorescuefrom {chosen} was given, but there is no {self.name(chosen)}."
                )
            return chosen
        usable = [number for number in self._numbers() if number <= self._settings.most_rescues]
        return max(usable, default=0) if self._settings.auto_rescue else 0

    def to_write(self) -> int:
        """The next rescue file's number; 0 if none is allowed. At the limit, the last is written over."""
        return min(max(self._numbers(), default=0) + 1, self._settings.most_rescues)

    def retire_after(self, number: int) -> None:
        for path in (self._cwd / self.name(later) for later in self._numbers() if later > number):
            path.replace(f"{path}.old")

    def applied(self, number: int, graph: Graph) -> Graph:
        """The graph as the rescue file with that number amends it."""
        name, nodes = self.name(number), dict(graph.nodes)
        for statement in statements(read_text(self._cwd / name, name=name), name):
            if statement.keyword not in ("DONE", "RETRY"):
                raise statement.error(f"a rescue file has only DONE and RETRY lines, not {statement.written}")
            if (node := nodes.get(named := statement.word("a node's name"))) is None:
                fix = "Delete this line, or start afresh with -force."
                raise statement.error(f'the DAG no longer has a node "{named}"', fix)
            if statement.keyword == "DONE":
                nodes[named] = node._replace(done=node.kind != "FINAL")
            else:
                nodes[named] = node._replace(retries=statement.integer("the number of retries", 0))
        return Graph(nodes, graph.dependencies, graph.limits, graph.extras)

    def write(self, number: int, graph: Graph, progress: Mapping[str, Progress], now: float) -> None:
        temporary = self._cwd / f"{self.name(number)}.tmp"
        temporary.write_text(self._text(graph, progress, now), encoding="utf-8", errors="surrogateescape")
        temporary.replace(self._cwd / self.name(number))

    def _text(self, graph: Graph, progress: Mapping[str, Progress], now: float) -> str:
        nodes = [(node, progress[name]) for name, node in graph.nodes.items() if node.kind != "SERVICE"]
        failed = [node.name for node, state in nodes if state.stage == "failed"]
        lines, done = [], 0
        for node, state in nodes:
            if state.stage == "done" and node.kind != "FINAL":
                lines.append(f"DONE {node.name}")
                done += 1
            if node.retries:
                left = node.retries if self._settings.reset_retries else max(node.retries - state.retry, 0)
                unless = f" UNLESS-EXIT {node.unless_exit}" * (node.unless_exit is not None)
                lines.append(f"RETRY {node.name} {left}{unless}")
        head = [
            "# Rescue DAG file, created after running",
            f"#   the {self._options.dags[0]} DAG file",
            time.strftime("# Created %m/%d/%Y %H:%M:%S UTC", time.gmtime(now)),
            "# Rescue DAG version: 2.0.1 (partial)",
            "#",
            f"# Total number of Nodes: {len(nodes)}",
            f"# Nodes premarked DONE: {done}",
            f"# Nodes that failed: {len(failed)}",
            f"#   {','.join([*failed, '<ENDLIST>'])}",
        ]
        return "\n".join([*head, "", *lines, ""])

"""Rescue and save point files, in HTCondor's format: which nodes a DAG need not run again."""

import os
import re
import time
from collections.abc import Mapping
from pathlib import Path

from condorlet.errors import InputError
from condorlet.lang.dag.graph import Graph, Node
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
        if self._options.save_file:
            return 0
        if file := self._options.rescue_file:
            numbered = re.fullmatch(re.escape(self._options.file("rescue")) + "([0-9]{1,3})", file)
            return int(numbered[1]) if numbered else 0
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

    def source(self, number: int) -> str:
        """The file to start from, given the number from `to_run`; empty for none."""
        options = self._options
        if options.save_file:
            own = self._save_path(options.save_file, options.files_dir)
            return own if (self._cwd / own).exists() else self._save_path(options.save_file, "")
        return options.rescue_file or (self.name(number) if number else "")

    def _save_path(self, file: str, files_dir: str) -> str:
        folder = files_dir or os.path.dirname(self._options.dags[0])
        return file if os.path.dirname(file) else os.path.join(folder, "save_files", file)

    def applied(self, name: str, graph: Graph) -> Graph:
        """The graph as that rescue or save point file amends it."""
        nodes = dict(graph.nodes)
        for statement in statements(read_text(self._cwd / name, name=name), name):
            if statement.keyword not in ("DONE", "RETRY"):
                raise statement.error(f"a rescue file has only DONE and RETRY lines, not {statement.written}")
            if (node := nodes.get(named := statement.word("a node's name"))) is None:
                fix = "Delete this line, or start afresh with -force."
                raise statement.error(f'the DAG no longer has a node "{named}"', fix)
            if statement.keyword == "DONE" and node.kind == "PROVISIONER":
                graph.extras.doubt(1, statement.place, f"{named} is a PROVISIONER, and cannot be DONE")
            elif statement.keyword == "DONE":
                nodes[named] = node._replace(done=node.kind != "FINAL")
            else:
                nodes[named] = node._replace(retries=statement.integer("the number of retries", 0))
        return Graph(nodes, graph.dependencies, graph.limits, graph.extras)

    def write(self, number: int, graph: Graph, progress: Mapping[str, Progress], now: float) -> None:
        title = f"# Rescue DAG file, created after running\n#   the {self._options.dags[0]} DAG file"
        text = _text(title, graph, progress, now, self._settings.reset_retries)
        _replace(self._cwd / self.name(number), text)

    def save(self, node: Node, graph: Graph, progress: Mapping[str, Progress], now: float) -> None:
        """Write a node's SAVE_POINT_FILE. An earlier file of that name becomes `.old`."""
        path = self._cwd / self._save_path(node.save_file, self._options.files_dir)
        if not os.path.dirname(node.save_file):
            path.parent.mkdir(exist_ok=True)
        elif self._options.use_dag_dir:
            path = self._cwd / node.folder / node.save_file
        if path.is_file():
            path.replace(f"{path}.old")
        _replace(path, _text(f"# Save file written at Start Node {node.name}", graph, progress, now, True))


def _replace(path: Path, text: str) -> None:
    temporary = Path(f"{path}.tmp")
    temporary.write_text(text, encoding="utf-8", errors="surrogateescape")
    temporary.replace(path)


def _text(title: str, graph: Graph, progress: Mapping[str, Progress], now: float, resets: bool) -> str:
    nodes = [(node, progress[name]) for name, node in graph.nodes.items() if node.kind != "SERVICE"]
    failed = [node.name for node, state in nodes if state.stage == "failed"]
    lines = []
    for node, state in nodes:
        below = [graph.dependencies[position].is_weak for position in graph.outgoing[node.name]]
        if state.stage == "done" and node.kind != "FINAL":
            lines.append(f"DONE {node.name}")
        elif state.stage == "failed" and below and all(below):
            lines += ["# Failed node with only weak child dependencies:", f"DONE {node.name}"]
        if node.retries and not resets:
            left = max(node.retries - state.retry, 0)
            lines.append(f"# {state.retry} of {node.retries} retries already performed; {left} remaining")
            unless = f" UNLESS-EXIT {node.unless_exit}" * (node.unless_exit is not None)
            lines.append(f"RETRY {node.name} {left}{unless}")
    day = time.gmtime(now)
    head = [
        title,
        time.strftime(f"# Created {day.tm_mon}/{day.tm_mday}/%Y %H:%M:%S UTC", day),
        "# Rescue DAG version: 2.1.0",
        "#",
        f"# Total number of Nodes: {len(nodes)}",
        f"# Nodes premarked DONE: {sum(state.stage == 'done' for _, state in nodes)}",
        f"# Nodes that failed: {len(failed)}",
        f"#   {','.join([*failed, '<ENDLIST>'])}",
    ]
    return "\n".join([*head, "", *lines, ""])

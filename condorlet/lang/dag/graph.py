"""A DAG as its files describe it. Nothing here changes once it has been read."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from condorlet.errors import InputError, Place

When = Literal["PRE", "POST", "HOLD"]

JOIN_NODE = "_condor_join_node"
"""With a number, the name of a NOOP node that stands between several parents and several children."""

_LONGEST_CYCLE_SHOWN = 12
_LONGEST_PARENT_LIST = 2000


class Script(NamedTuple):
    words: tuple[str, ...]
    """The program and its arguments, with their macros."""
    place: Place
    defer: tuple[int, int] | None = None
    """The exit code that means "not yet", and the seconds after which to run it again."""
    debug: tuple[str, str] | None = None
    """A file, and which output to append to it: STDOUT, STDERR or ALL."""


class Variable(NamedTuple):
    name: str
    value: str
    place: Place
    append: bool | None
    """Whether the macro is defined after the submit file's own lines. None leaves that to the config."""


class Inline(NamedTuple):
    """A submit description inside a DAG file. Its first line follows `place`."""

    text: str
    place: Place


class Tolerance(NamedTuple):
    """How many of a node's jobs may fail without failing the node."""

    amount: int
    is_percent: bool = False
    fails_fast: bool | None = None
    """Whether the other jobs are removed once too many have failed. None leaves that to the config."""


class Node(NamedTuple):
    name: str
    kind: Literal["JOB", "SUBDAG", "FINAL", "SERVICE", "PROVISIONER"]
    source: str | Inline
    """The node's submit file, or for a SUBDAG its DAG file, relative to `folder`."""
    place: Place
    folder: str = ""
    """Where the node is submitted and its scripts run, relative to the manager's folder."""
    noop: bool = False
    done: bool = False
    is_declared_done: bool = False
    """Whether it is done by its own line, and not by a DONE line or a rescue file."""
    variables: tuple[Variable, ...] = ()
    scripts: Mapping[When, Script] = {}
    retries: int = 0
    unless_exit: int | None = None
    pre_skip: int | None = None
    abort_on: int | None = None
    abort_return: int | None = None
    abort_place: Place | None = None
    priority: int = 0
    category: str = ""
    tolerance: Tolerance | None = None
    save_file: str = ""
    """The file in which the DAG's progress is saved when the node starts."""


class Dependency(NamedTuple):
    """One PARENT ... CHILD line. It is never expanded into pairs, which could take its length squared."""

    parents: tuple[str, ...]
    children: tuple[str, ...]
    place: Place
    is_weak: bool = False
    """Whether a parent that has failed lets the children run too."""


class Dot(NamedTuple):
    file: str
    updates: bool = False
    overwrites: bool = True
    """Whether to reuse the file. If not, each picture gets the next free number after the name."""
    header: str = ""
    """A file of further DOT commands."""


class StatusFile(NamedTuple):
    file: str
    seconds: int = 60
    """The least time between updates."""
    always_updates: bool = False
    """Whether to update the file even if no node has changed."""


class Extras:
    """What a DAG's files say about the manager, and not about any node."""

    def __init__(self) -> None:
        self.config: tuple[str, Place] | None = None
        self.job_attributes: list[str] = []
        self.getenv: list[str] = []
        self.environment: list[str] = []
        """The text of each ENV SET."""
        self.dot: Dot | None = None
        self.status_file: StatusFile | None = None
        self.splices = 0
        self.warnings: list[str] = []
        self.doubts: dict[int, str] = {}
        """By a level of DAGMAN_USE_STRICT, the first thing that is an error from that level up."""

    def doubt(self, strictness: int, place: Place, text: str) -> None:
        self.doubts.setdefault(strictness, f"{place}: {text}")


class Graph:
    """A DAG's nodes and dependencies. Raises InputError if they form a cycle, unless it `may_have_cycle`."""

    def __init__(
        self,
        nodes: Mapping[str, Node],
        dependencies: Sequence[Dependency],
        limits: Mapping[str, int],
        extras: Extras,
        *,
        may_have_cycle: bool = False,
    ) -> None:
        self.nodes = nodes
        """The nodes by name, in the order of the files."""
        self.dependencies = dependencies
        self.limits = limits
        """MAXJOBS, by category."""
        self.extras = extras
        self.final = next((node for node in nodes.values() if node.kind == "FINAL"), None)
        self.provisioner = next((node for node in nodes.values() if node.kind == "PROVISIONER"), None)
        self.incoming: dict[str, list[int]] = {name: [] for name in nodes}
        """For each node, the positions of the dependencies in which it is a child."""
        self.outgoing: dict[str, list[int]] = {name: [] for name in nodes}
        for position, dependency in enumerate(dependencies):
            for name in dependency.parents:
                self.outgoing[name].append(position)
            for name in dependency.children:
                self.incoming[name].append(position)
        self._parent_lists: dict[tuple[int, ...], str] = {}
        if not may_have_cycle:
            self._refuse_cycle()

    def parents(self, name: str) -> Iterator[str]:
        """A node's parents. A parent that two lines name comes twice."""
        return (parent for position in self.incoming[name] for parent in self.dependencies[position].parents)

    def parent_list(self, name: str) -> str:
        """The names of a node's parents, joined by commas; empty if they are very many, as in HTCondor."""
        if (dependencies := tuple(self.incoming[name])) not in self._parent_lists:
            # A name takes two characters at the least, so these are enough to tell.
            lists = (self.dependencies[position].parents[:_LONGEST_PARENT_LIST] for position in dependencies)
            text = ",".join(dict.fromkeys(parent for parents in lists for parent in parents))
            self._parent_lists[dependencies] = text if len(text) <= _LONGEST_PARENT_LIST else ""
        return self._parent_lists[dependencies]

    def _refuse_cycle(self) -> None:
        """Raise for a cycle: once nodes that wait for nothing are removed, only cycles hold any back."""
        waiting = {name: len(dependencies) for name, dependencies in self.incoming.items() if dependencies}
        unmet = [len(dependency.parents) for dependency in self.dependencies]
        free = [name for name in self.nodes if name not in waiting]
        while free:
            for position in self.outgoing[free.pop()]:
                unmet[position] -= 1
                for child in () if unmet[position] else self.dependencies[position].children:
                    waiting[child] -= 1
                    if not waiting[child]:
                        del waiting[child]
                        free.append(child)
        if waiting:
            raise self._cycle_among(waiting, unmet)

    def _cycle_among(self, stuck: Mapping[str, int], unmet: Sequence[int]) -> InputError:
        name = next(iter(stuck))
        climbed: dict[str, int] = {}
        while name not in climbed:
            climbed[name] = position = next(each for each in self.incoming[name] if unmet[each])
            name = next(parent for parent in self.dependencies[position].parents if parent in stuck)
        upwards = list(climbed)
        cycle = upwards[upwards.index(name) :][::-1]
        # The line to blame is the one that closes it.
        start = max(range(len(cycle)), key=lambda index: climbed[cycle[index]])
        path = [*cycle[start:], *cycle[: start + 1]]
        if len(path) > _LONGEST_CYCLE_SHOWN:
            path[6:-5] = [f"({len(path) - 11:,} more)"]
        return InputError(
            self.dependencies[climbed[cycle[start]]].place,
            f"this line closes a cycle: {' -> '.join(path)}",
            "No node can wait for itself. To repeat a node, use RETRY.",
        )

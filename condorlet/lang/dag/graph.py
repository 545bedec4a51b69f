"""A DAG as its files describe it. Nothing here changes once it has been read."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from condorlet.errors import InputError, Place

When = Literal["PRE", "POST", "HOLD"]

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
    """Whether it is defined after the submit file's own lines. None leaves that to the config."""


class Inline(NamedTuple):
    """A submit description inside a DAG file. Its first line follows `place`."""

    text: str
    place: Place


class Node(NamedTuple):
    name: str
    kind: Literal["JOB", "SUBDAG", "FINAL", "SERVICE"]
    source: str | Inline
    """Its submit file, or for a SUBDAG its DAG file, from `folder`."""
    place: Place
    folder: str = ""
    """Where it is submitted and its scripts run, from the manager's folder."""
    noop: bool = False
    done: bool = False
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


class Link(NamedTuple):
    """One PARENT ... CHILD line. It is never spelt out pair by pair, which could take its length squared."""

    parents: tuple[str, ...]
    children: tuple[str, ...]
    place: Place


class Dot(NamedTuple):
    file: str
    updates: bool = False
    overwrites: bool = True
    """Otherwise each picture gets a file of its own, with the next free number after the name."""
    header: str = ""
    """A file of further DOT commands."""


class StatusFile(NamedTuple):
    file: str
    seconds: int = 60
    """The least between updates."""
    always_updates: bool = False
    """Even if no node has changed."""


class Extras:
    """What a DAG's files say about the manager, and not about any node."""

    def __init__(self) -> None:
        self.config: tuple[str, Place] | None = None
        self.job_attributes: list[str] = []
        self.getenv: list[str] = []
        self.environment: dict[str, str] = {}
        self.dot: Dot | None = None
        self.status_file: StatusFile | None = None
        self.warnings: list[str] = []


class Graph:
    """Raises InputError if the links form a cycle."""

    def __init__(
        self, nodes: Mapping[str, Node], links: Sequence[Link], limits: Mapping[str, int], extras: Extras
    ) -> None:
        self.nodes = nodes
        """By name, in the order of the files."""
        self.links = links
        self.limits = limits
        """MAXJOBS, by category."""
        self.extras = extras
        self.final = next((node for node in nodes.values() if node.kind == "FINAL"), None)
        self.above: dict[str, list[int]] = {name: [] for name in nodes}
        """For each node, the positions of the links in which it is a child."""
        self.below: dict[str, list[int]] = {name: [] for name in nodes}
        for position, link in enumerate(links):
            for name in link.parents:
                self.below[name].append(position)
            for name in link.children:
                self.above[name].append(position)
        self._parent_lists: dict[tuple[int, ...], str] = {}
        self._refuse_cycle()

    def parents(self, name: str) -> Iterator[str]:
        """One that two lines name comes twice."""
        return (parent for position in self.above[name] for parent in self.links[position].parents)

    def parent_list(self, name: str) -> str:
        """Their names with commas between; empty if they are very many, as in HTCondor."""
        if (links := tuple(self.above[name])) not in self._parent_lists:
            # A name takes two characters at the least, so these are enough to tell.
            lists = (self.links[position].parents[:_LONGEST_PARENT_LIST] for position in links)
            text = ",".join(dict.fromkeys(parent for parents in lists for parent in parents))
            self._parent_lists[links] = text if len(text) <= _LONGEST_PARENT_LIST else ""
        return self._parent_lists[links]

    def _refuse_cycle(self) -> None:
        """Takes away nodes that wait for nothing. Whatever is left is in a cycle, or below one."""
        waiting = {name: len(links) for name, links in self.above.items() if links}
        unmet = [len(link.parents) for link in self.links]
        free = [name for name in self.nodes if name not in waiting]
        while free:
            for position in self.below[free.pop()]:
                unmet[position] -= 1
                for child in () if unmet[position] else self.links[position].children:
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
            climbed[name] = position = next(each for each in self.above[name] if unmet[each])
            name = next(parent for parent in self.links[position].parents if parent in stuck)
        upwards = list(climbed)
        cycle = upwards[upwards.index(name) :][::-1]
        # The line to blame is the one that closes it.
        start = max(range(len(cycle)), key=lambda index: climbed[cycle[index]])
        path = [*cycle[start:], *cycle[: start + 1]]
        if len(path) > _LONGEST_CYCLE_SHOWN:
            path[6:-5] = [f"({len(path) - 11:,} more)"]
        return InputError(
            self.links[climbed[cycle[start]]].place,
            f"this line closes a cycle: {' -> '.join(path)}",
            "No node can wait for itself. To repeat a node, use RETRY.",
        )

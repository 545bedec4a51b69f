"""Gathers jobs into the fewest kinds of node that it can, and writes the configuration of each."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from condorlet.analysis.check import dags
from condorlet.analysis.check.player import NO_LOGS
from condorlet.analysis.check.reading import Submitter
from condorlet.analysis.check.site import MOST_NODES, SiteKnobs, earlier_places, is_avoidance
from condorlet.analysis.check.sources import InertSources
from condorlet.analysis.fit.demands import demands, goals, later_tries
from condorlet.analysis.fit.description import GPUS, SIZE_KNOBS, Description, Variable, size_knob
from condorlet.analysis.fit.search import Goal, Search
from condorlet.classad import ClassAd, references, unparse, values_read
from condorlet.dagman.node_jobs import first_queue_only
from condorlet.errors import InputError, Place
from condorlet.lang import submit
from condorlet.lang.config import Config
from condorlet.lang.config.knobs import kind_of
from condorlet.lang.dag.loading import load_dag
from condorlet.lang.dag.options import Options
from condorlet.pool.simulation import SimulatedEngine
from condorlet.startd.machine.detect import this_machine

_THE_STARTDS = re.compile(
    r"name|state|activity|start|rank|requirements|my(type|address)|machineresources|slot(id|type|typeid|weight)"
    r"|(partitionable|dynamic)slot|(assigned|available|child)\w+|.*\W.*",
    re.ASCII,
)
"""The attributes that a startd keeps for itself, and names that no knob can have."""
_MOST_BLAMED = 3


class NodeKind(NamedTuple):
    """Nodes that are alike."""

    knobs: list[tuple[str, str]]
    assumed: list[str]
    nodes: int

    def config(self, node: str = "") -> str:
        """Its lines of configuration, for one node or for all."""
        lines = []
        for knob, value in self.knobs:
            # An attribute such as Arch has the name of a knob that submit reads.
            is_size = knob in SIZE_KNOBS.values() or knob.startswith("MACHINE_RESOURCE_")
            prefix = f"{node}." if node else "" if is_size or knob == "STARTD_ATTRS" else "STARTD."
            lines.append(f"{prefix}{knob} = {value}\n")
        return "".join(lines)


class _Kind(NamedTuple):
    description: Description
    goals: Sequence[tuple[Goal, frozenset[Variable]]]
    nodes: int


class Fitter:
    """Fits nodes to the jobs that it is shown. What `config` sets, outside the file `defaults`, stays.

    The pool would have `nodes` nodes. Unless the user `counts_nodes`, a job that avoids those where it has
    run gets more. They start with this machine's size if a `host_folder` is given for the disk.
    """

    def __init__(
        self,
        config: Config,
        nodes: int,
        *,
        counts_nodes: bool,
        is_simulated: bool = False,
        defaults: str = "",
        host_folder: Path | None = None,
    ) -> None:
        self.remarks: list[str] = []
        """What could not be fitted, and why."""
        self._nodes = nodes
        self._is_simulated = is_simulated
        self._counts_nodes = counts_nodes
        self._site = SiteKnobs(config, defaults)
        self._config = config
        self._running: list[tuple[Description, int]] = []
        self._seen: set[object] = set()
        self._kinds: list[_Kind] = []
        if host_folder:
            host = this_machine(host_folder)
            # The free disk may have shrunk by the time that the nodes start.
            sizes = {"NUM_CPUS": host.cpus, "MEMORY": host.memory_mib, "DISK": host.disk_kib * 9 // 10}
            config = config.with_values({k: str(size) for k, size in sizes.items() if not self._site.sets(k)})
        probed = min(nodes, MOST_NODES)
        with contextlib.closing(SimulatedEngine(config.followed_by(NO_LOGS), probed)) as engine:
            self._slots, self._now = list(engine.client.ads("Machine")), engine.now()

    def add(self, description: submit.Description) -> None:
        """Make room for these jobs. Raises InputError, with the clause, if no node can suit one."""
        written = description.statements.macros.find("requirements")
        place = (written and written.place) or Place(description.submission.label)
        for demand in demands(description, self._config, self._slots[0], self._now):
            if demand.key in self._seen:
                continue
            wanted = list(goals(demand, self._slots[0], self._now, self._config))
            avoiding = (goal for goal in wanted if is_avoidance(goal.expr, goal.job))
            avoided = {name for goal in avoiding for name in earlier_places(goal.expr, goal.job)}
            least = 1 if self._counts_nodes else min(len(avoided) + 1, MOST_NODES)
            self._place(wanted, least, place)
            for again in later_tries(wanted):
                self._place(again, least, None)
            self._seen.add(demand.key)

    def add_dag(self, options: Options, submitter: Submitter, folder: str = "", depth: int = 0) -> None:
        """Make room for the jobs of a DAG's nodes, on their first and last tries, and of its sub-DAGs."""
        graph, _, settings = load_dag(options, self._config, submitter.cwd, folder)
        for node in graph.nodes.values():
            if node.noop or node.done:
                continue
            if node.kind == "SUBDAG" and (submitter.cwd / node.folder / str(node.source)).exists():
                if depth < MOST_NODES:
                    self.add_dag(Options((str(node.source),)), submitter, node.folder, depth + 1)
                continue
            try:
                tries = dags.tries_of(graph, node, settings, node.name, submitter)
                read = [
                    first_queue_only(each.read(self._config.scoped("SUBMIT"), InertSources()))
                    for each in tries
                ]
            except InputError as error:
                self.remarks.append(f"Nothing is fitted to node {node.name} of the DAG: {error}")
                continue
            for description in read:
                self.add(description)

    def take(self) -> list[NodeKind]:
        """The kinds of node that the jobs so far need. The first has the pool's number of nodes, or more.

        They are taken to be started, so the jobs that are added later may use them but not change them.
        """
        fresh, self._kinds = self._kinds, []
        counts = [max(kind.nodes, 1 if index else self._nodes) for index, kind in enumerate(fresh)]
        started = [(kind.description, count) for kind, count in zip(fresh, counts, strict=True)]
        self._running += started
        return [NodeKind(list(each.knobs(self._config)), each.phrases(), count) for each, count in started]

    def note_running(self) -> None:
        """Take it that the config's own nodes are started."""
        self._running.append((Description(), self._nodes))

    def _unmet(self, wanted: Sequence[Goal], description: Description) -> list[Goal]:
        return [goal for goal in wanted if not goal.is_met(description, self._now)]

    def _place(self, wanted: Sequence[Goal], nodes: int, place: Place | None) -> None:
        """Have some kind of node meet one try's goals, less those that the config stands in the way of.

        With no `place` to blame, the try may never be made, and any goal that cannot be met is left out.
        """
        choices = ([goal._replace(slot=slot) for goal in wanted] for slot in self._slots)
        alone = _Kind(Description(), [], nodes)
        possible: list[Goal] = []
        blocked: dict[str, Goal] = {}
        for goal in min(choices, key=lambda each: len(self._unmet(each, Description()))):
            if grown := self._with(alone, goal):
                alone, possible = grown, [*possible, goal]
            elif knob := self._knob_against(goal):
                blocked.setdefault(knob, goal)
            elif place:
                raise self._impossible(goal, alone, place)
        for knob, goal in blocked.items():
            remark = f"The config sets {knob}, so the nodes are not fitted to {goal.expr}."
            self.remarks += [remark] * (remark not in self.remarks)
        if any(count >= nodes and not self._unmet(possible, each) for each, count in self._running):
            return
        for index, kind in enumerate(self._kinds):
            shared: _Kind | None = kind
            for goal in possible:
                shared = shared and self._with(shared, goal)
            if shared:
                self._kinds[index] = shared._replace(nodes=max(kind.nodes, nodes))
                return
        if len(self._kinds) == MOST_NODES:
            cause = f"these jobs need more than {MOST_NODES} different kinds of node."
            raise InputError(place, cause, "Fit fewer of them at a time.")
        self._kinds.append(alone)

    def _with(self, kind: _Kind, goal: Goal) -> _Kind | None:
        """The kind, changed to meet this goal too; None if it cannot be."""
        variables = frozenset(goal.names())
        if any(_is_same(goal, other) for other, read in kind.goals[-200:] if read == variables):
            return kind
        found: Description | None = kind.description
        if not goal.is_met(kind.description, self._now):
            related, shared = _related(kind, variables)
            found = Search(self._is_free, self._now).first([goal], kind.description, related)
            if not found and related:  # an earlier choice between alternatives may have been the wrong one
                start = kind.description.without(shared)
                found = Search(self._is_free, self._now).first([goal, *related], start, [])
        return _Kind(found, [*kind.goals, (goal, variables)], kind.nodes) if found else None

    def _is_free(self, variable: Variable, goal: Goal) -> bool:
        return not (self._knob_behind(variable, goal.slot) or self._is_the_startds(variable, goal.slot))

    def _is_the_startds(self, variable: Variable, slot: ClassAd) -> bool:
        key = variable.key
        if variable.resource:
            return False
        # An attribute is written as a knob, and must not set one that has an effect.
        is_knob = self._config.raw(key) is not None or kind_of(key) is not None
        return bool(_THE_STARTDS.fullmatch(key)) or (key not in slot and is_knob)

    def _knob_behind(self, variable: Variable, slot: ClassAd) -> str:
        """The knob by which the config has decided the variable, if it has."""
        resource, key = variable
        knobs = [f"{resource}_{key}" if resource else key] if key else [size_knob(resource)]
        if not key and resource not in SIZE_KNOBS:
            knobs.append("MACHINE_RESOURCE_NAMES")
        # A simulated node runs no inventory script, and a site's GPUs are rarely on this machine.
        if resource not in ("", GPUS) and not self._is_simulated:
            knobs.append(f"MACHINE_RESOURCE_INVENTORY_{resource}")
        if variable == Variable("Cpus", ""):
            knobs.append("MAX_NUM_CPUS")
        if not key and slot.integer("TotalSlots", 1) > 1:
            knobs += ["NUM_SLOTS", f"NUM_SLOTS_TYPE_{slot.integer('SlotTypeID')}"]
        return next(filter(self._site.sets, knobs), "")

    def _knob_against(self, goal: Goal) -> str:
        """A knob by which the config has decided something that the goal reads, if there is one."""
        names = goal.names()
        knobs = [self._knob_behind(variable, goal.slot) for variable in names]
        knobs += (size_knob(name) for key, name in goal.resources.items() if ("", f"available{key}") in names)
        return next(filter(self._site.sets, knobs), "")

    def _impossible(self, goal: Goal, alone: _Kind, place: Place) -> InputError:
        names = goal.names()
        others = [str(each.expr) for each, read in alone.goals if not read.isdisjoint(names)][-_MOST_BLAMED:]
        cause = f"no node can be fitted to {goal.expr}" + f" together with {' and '.join(others)}" * bool(
            others
        )
        if kept := [name for variable, name in names.items() if self._is_the_startds(variable, goal.slot)]:
            fix = f"A slot's {kept[0]} cannot be assumed."
        elif names:
            fix = "If a machine can meet that, describe it in the config, with STARTD_ATTRS."
        else:
            values = values_read(goal.expr, goal.job).items()
            fix = "That depends on the job alone" + "".join(f"; {k} is {unparse(v)}" for k, v in values) + "."
        return InputError(place, f"{cause}.", fix)


def _is_same(goal: Goal, other: Goal) -> bool:
    if goal.expr != other.expr or goal.slot is not other.slot:
        return False
    return all(goal.job.get(key) == other.job.get(key) for key in references(goal.expr, goal.job).my)


def _related(kind: _Kind, variables: frozenset[Variable]) -> tuple[list[Goal], set[Variable]]:
    """The kind's goals that share a variable with these, at any remove, and all their variables."""
    shared, size = set(variables), 0
    while len(shared) > size:
        size = len(shared)
        shared.update(*(read for _, read in kind.goals if not shared.isdisjoint(read)))
    return [goal for goal, read in kind.goals if not shared.isdisjoint(read)], shared


def starting_config(kinds: Sequence[NodeKind]) -> str:
    """The lines that make a new pool's nodes these."""
    if len(kinds) == 1:
        return kinds[0].config()
    return "".join(kind.config(node) for kind, nodes in _named(kinds, 1) for node in nodes)


def assumptions(kinds: Sequence[NodeKind], first: int = 1) -> list[str]:
    """A sentence for each kind of which something is assumed. `first` is the number of the first node."""
    sentences = []
    for kind, nodes in _named(kinds, first):
        subject = {1: f"{nodes[0]} has", 2: f"{' and '.join(nodes[:2])} have"}
        assumed = ", ".join(kind.assumed)
        sentences += [f"{subject.get(len(nodes), f'{nodes[0]} to {nodes[-1]} have')} {assumed}."] * bool(
            assumed
        )
    return sentences


def _named(kinds: Sequence[NodeKind], first: int) -> Iterator[tuple[NodeKind, list[str]]]:
    for kind in kinds:
        yield kind, [f"node{first + index}" for index in range(kind.nodes)]
        first += kind.nodes

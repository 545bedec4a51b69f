"""Checks a DAG: each node's submit description with its VARS, and how often its jobs can run at worst.

Nodes whose policies come out alike share one check. One with RETRY is checked on its first and last try.
"""

import itertools
import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from condorlet.analysis.check import sampling
from condorlet.analysis.check.checking import NodeRuns, PolicyResult, Result, check_file, sifted
from condorlet.analysis.check.findings import Code, Finding, from_warning, note
from condorlet.analysis.check.reading import Submitter
from condorlet.analysis.check.scenarios import Ending, Play, ScenarioName
from condorlet.analysis.check.site import SiteConfig
from condorlet.analysis.check.sources import InertSources
from condorlet.dagman.node_jobs import first_queue_only, inline_text, misplaced, node_macros
from condorlet.dagman.submission import endless_aborts
from condorlet.errors import InputError, Place
from condorlet.lang.config import Config
from condorlet.lang.dag.graph import Graph, Inline, Node
from condorlet.lang.dag.loading import fatal_warnings, load_dag
from condorlet.lang.dag.options import Options
from condorlet.lang.dag.settings import Settings
from condorlet.lang.macros import read_text
from condorlet.lang.submit import Description, read_submit

_MOST_CHECKED = 24


class _Tries(NamedTuple):
    """The most attempts of one job, over all its scenarios."""

    ever: float = 1
    before_ending: float = 1
    """The most over the scenarios in which the job leaves the queue, so that the DAG can retry it."""


class _Try(NamedTuple):
    """One try of one node, ready to be read."""

    node: Node
    submitter: Submitter
    label: str
    file: str
    text: str
    before: list[str]
    after: list[str]

    def read(self, config: Config, sources: InertSources) -> Description:
        return read_submit(
            self.text,
            config,
            name=self.file,
            definitions=self.before,
            appended=self.after,
            check_files=False,
            scripted=True,
            sources=sources,
            **self.submitter._asdict(),
        )


def tries_of(graph: Graph, node: Node, settings: Settings, name: str, submitter: Submitter) -> Iterator[_Try]:
    """A node's first try and, if it has RETRY, its last. Raises InputError if its file cannot be read."""
    if isinstance(node.source, Inline):
        file, text = node.source.place.source, inline_text(node.source)
    else:
        file = os.path.normpath(os.path.join(node.folder, node.source))
        text = read_text(submitter.cwd / file, node.place, file)
    submitter = submitter._replace(cwd=submitter.cwd / node.folder)
    for retry in sorted({0, node.retries}):
        label = f"node {name}" + f", retry {retry}" * bool(retry)
        yield _Try(node, submitter, label, file, text, *node_macros(graph, node, settings, retry))


def make_jobs(
    graph: Graph, node: Node, settings: Settings, config: Config, submitter: Submitter, *, every: bool
) -> None:
    """Make the first job of a node's first try, or `every` job. Raises InputError as submit would."""
    first = next(tries_of(graph, node, settings, node.name, submitter))
    try:
        description = first_queue_only(first.read(config.scoped("SUBMIT"), InertSources()))
        jobs = (job for cluster in description.clusters(lambda: 1) for job in cluster.jobs)
        for _ in itertools.islice(jobs, None if every else 1):
            pass
    except InputError as error:
        if (place := _in_the_dag(error.place, node)) is error.place and place.source == first.file:
            place = place._replace(line=place.line + _lines_before(node))
        raise InputError(place, error.cause, error.fix) from None


def check_dag(file: Path, site: SiteConfig, submitter: Submitter) -> Result:
    """Raises InputError if the DAG or the site's config cannot be read."""
    checker = _DagChecker(site, submitter)
    nodes = list(checker.dag(str(file), "", "", 1))
    return Result(*sifted(checker.found, file), checker.policies, nodes)


class _DagChecker:
    def __init__(self, site: SiteConfig, submitter: Submitter) -> None:
        self.found: list[Finding] = []
        self.policies: list[PolicyResult] = []
        self._site = site
        self._submitter = submitter
        self._sources = InertSources()
        self._tries: dict[object, _Tries] = {}
        self._worst_of: dict[str, _Tries] = {}
        """The worst case so far for each submit file, for the nodes that are too many to check."""
        self._open: list[Path] = []

    def dag(self, file: str, folder: str, prefix: str, rounds: int) -> Iterator[NodeRuns]:
        """Check each node of a DAG file. `rounds` is how often the DAGs around it may run it."""
        cwd, options = self._submitter.cwd, Options((file,))
        graph, config, settings = load_dag(options, self._site.config, cwd, folder)
        self.found += [from_warning(warning, Place(file)) for warning in graph.extras.warnings]
        for warning in endless_aborts(graph, config):
            self.found.append(
                from_warning(warning, Place(file))._replace(code=Code.LOOPS_FOR_EVER, is_note=False)
            )
        for warning in fatal_warnings(graph, settings):
            self.found.append(
                from_warning(warning, Place(file))._replace(code=Code.UNREADABLE, is_note=False)
            )
        self._open.append((cwd / folder / file).resolve())
        for node in graph.nodes.values():
            self.found += () if node.done else _unrunnable_scripts(graph, node, cwd)
            if node.noop or node.done:
                continue
            name = prefix + node.name
            try:
                if node.kind == "SUBDAG":
                    yield from self._subdag(node, name, rounds)
                else:
                    yield self._node(graph, node, settings, name, rounds)
            except InputError as error:
                self.found.append(self._unreadable(error, graph, node))
        self._open.pop()

    def _subdag(self, node: Node, name: str, rounds: int) -> Iterator[NodeRuns]:
        if (self._submitter.cwd / node.folder / str(node.source)).resolve() in self._open:
            raise InputError(node.place, f"{node.source} is a sub-DAG of itself")
        yield from self.dag(str(node.source), node.folder, f"{name}+", rounds * (node.retries + 1))

    def _unreadable(self, error: InputError, graph: Graph, node: Node) -> Finding:
        folder = self._submitter.cwd / node.folder
        is_missing = isinstance(node.source, str) and not (folder / node.source).exists()
        if is_missing and ("PRE" in node.scripts or graph.incoming[node.name]):
            message = f"{node.source} is not here, so {node.name} is not checked."
            return note(Code.ASSUMED, node.place, message, "A script or an earlier node must write it.")
        fix = error.fix or misplaced(node, self._submitter.cwd)
        return Finding(Code.UNREADABLE, _in_the_dag(error.place, node), error.cause, fix)

    def _node(self, graph: Graph, node: Node, settings: Settings, name: str, rounds: int) -> NodeRuns:
        sizes, each = [], []
        for one in tries_of(graph, node, settings, name, self._submitter):
            policy, size = self._policy(one)
            sizes.append(size)
            each.append(self._check_policy(one, policy))
        if node.kind == "PROVISIONER" and max(sizes) > 1:
            raise InputError(node.place, f"the PROVISIONER {name} queues {max(sizes)} jobs", "Queue one.")
        ever, before_ending = _worst(each)
        if max(sizes) >= settings.max_job_holds:
            before_ending = ever  # so many jobs are removed when all are held
        if node.retries and 1 < before_ending < math.inf:
            self.found.append(_multiplied(node, int(before_ending)))
        tries = rounds * (node.retries + 1)
        runs = max(sizes) * (ever + (tries - 1) * before_ending if tries > 1 else ever)
        return NodeRuns(name, max(sizes), tries, ever, runs)

    def _policy(self, one: _Try) -> tuple[object, int]:
        """A key that tells this try's policy from others, and its number of jobs."""
        try:
            description = one.read(self._site.config, self._sources)
            if ignored := description.statements.batches[1:]:
                self.found.append(_ignored_queue(ignored[0].queue.place, one.node))
            description = first_queue_only(description)
            tables = map(description.statements.macros_of, description.statements.batches)
            values = [
                (key, each.value(key))
                for each in tables
                for key in each.definitions
                if sampling.is_policy(key)
            ]
        except InputError as error:
            return (one.file, str(error)), 1  # the whole check says more about it
        return (one.file, *values), max(sum(description.cluster_sizes), 1)

    def _check_policy(self, one: _Try, policy: object) -> _Tries:
        file = one.file
        if policy in self._tries:
            return self._tries[policy]
        if len(self._tries) >= _MOST_CHECKED and file in self._worst_of:
            message = (
                f"Its nodes have many policies. Those after the first {_MOST_CHECKED} are taken to be alike."
            )
            self.found.append(note(Code.ASSUMED, Place(one.file), message))
            return self._worst_of[file]
        # The padding gives an inline description its lines in the DAG file.
        text = "\n" * _lines_before(one.node) + one.text
        result = check_file(
            Path(one.file), one.before, self._site, one.submitter, appended=one.after, text=text
        )
        for finding in (*result.findings, *result.notes):
            # A file alone can only guess at a RETRY, and VARS are often meant for other files.
            is_unused = (
                "was unused by" in finding.message and _in_the_dag(finding.place, one.node) != finding.place
            )
            if finding.code is not Code.RETRIES_MULTIPLY and not is_unused:
                self.found.append(finding._replace(place=_in_the_dag(finding.place, one.node)))
        self.policies += [each._replace(label=one.label) for each in result.policies]
        self._tries[policy] = tries = _most_tries(result.policies)
        self._worst_of[file] = _worst([tries, self._worst_of.get(file, tries)])
        return tries


def _unrunnable_scripts(graph: Graph, node: Node, cwd: Path) -> Iterator[Finding]:
    """Notes on a node's scripts that cannot run. They are no findings: the DAG may run elsewhere."""
    for when, script in node.scripts.items():
        path = cwd / node.folder / (program := script.words[0])
        if os.path.exists(path):
            if not os.access(path, os.X_OK):
                fix = f"Run: chmod +x {program}"
                yield note(Code.WARNING, script.place, f"{program} is not executable.", fix)
        elif when == "PRE" and node.kind != "FINAL" and not graph.incoming[node.name]:
            fix = "A script is found from its node's folder, and not through PATH."
            yield note(Code.WARNING, script.place, f"{program} is not here.", fix)


def _worst(each: list[_Tries]) -> _Tries:
    return _Tries(*map(max, zip(_Tries(), *each, strict=True)))


def _most_tries(policies: list[PolicyResult]) -> _Tries:
    """The most tries of any of these policies. Eviction is left out, since no policy limits it."""
    plays = (play for policy in policies for play in policy.plays)
    return _worst([_tries_in(play) for play in plays if play.scenario.name is not ScenarioName.EVICTION])


def _tries_in(play: Play) -> _Tries:
    own = math.inf if play.ending is Ending.LOOPING else play.attempts[-1].number if play.attempts else 0
    return _Tries(own, own if play.ending in (Ending.DONE, Ending.REMOVED) else 1)


def _lines_before(node: Node) -> int:
    """How far down its file the node's submit description starts."""
    return node.source.place.line if isinstance(node.source, Inline) else 0


def _ignored_queue(place: Place, node: Node) -> Finding:
    return Finding(
        Code.AFTER_QUEUE,
        place._replace(line=place.line + _lines_before(node)),
        "A DAG's node takes only its first queue statement, so this one queues nothing.",
        "Make it a node of its own, or write one statement: queue name from (...)",
    )


def _multiplied(node: Node, own: int) -> Finding:
    tries = node.retries + 1
    return Finding(
        Code.RETRIES_MULTIPLY,
        node.place,
        f"RETRY gives {node.name} {tries} tries, and in each its job can make {own}: {tries * own} runs.",
        "Retry in one place: drop the RETRY, or drop the job's own rule and remove a job that is held.",
    )


def _in_the_dag(place: Place | None, node: Node) -> Place:
    """The place to report: a line that the submit file got as its command line is the node's VARS."""
    if place is not None and place.source not in ("", "the command line"):
        return place
    return node.variables[0].place if node.variables else node.place

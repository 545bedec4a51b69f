"""condor_dag_checker: list the mistakes in DAG files, or their statistics, with no pool."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

from condorlet.classad import ClassAd, format_json, format_old
from condorlet.client.environment import pool_config, user_name
from condorlet.commands.options.flags import Arguments, Flag, Usage
from condorlet.errors import CondorletError, InputError, Place
from condorlet.lang.config import Config
from condorlet.lang.dag.graph import Graph, Inline, Node
from condorlet.lang.dag.options import Options
from condorlet.lang.dag.reader import MOST_FAULTS, Fault, read_dag
from condorlet.lang.dag.settings import Settings, dag_config, read_settings
from condorlet.lang.dag.statistics import statistics

USAGE = Usage(
    "condor_dag_checker",
    "[options] <dag-file>...",
    [
        Flag("checkjdl", "", "Read the nodes' submit descriptions, where they exist"),
        Flag("checkscr|ipts", "", "Check that the nodes' scripts exist"),
        Flag("checksub|dags", "", "Check the sub-DAGs' files, where they exist"),
        Flag("checkext|ernalfiles", "", "All three of those"),
        Flag("strict", "", "With those, a missing file is a mistake, and every job of a node is made"),
        Flag("join|nodes", "", "Put a node between several parents and several children (the default)"),
        Flag("nojoin|nodes", "", "Do not"),
        Flag("use|dagdir", "", "Read each DAG as if from its own folder"),
        Flag("stat|istics", "", "Print each DAG's size and shape in place of its mistakes"),
        Flag("json", "", "Print both, as JSON"),
    ],
    lacking="allow|illegalchars",
)

_CLEAN, _FOUND, _FAILED = 0, 1, 2
_DEEPEST = 100


def main(argv: list[str]) -> int:
    try:
        return _check(USAGE.parse([word.lower() if word.startswith("-") else word for word in argv]))
    except CondorletError as error:
        print(error, file=sys.stderr)
        return _FAILED


def _check(arguments: Arguments) -> int:
    if not arguments.words:
        raise USAGE.error("name a DAG file")
    if "json" in arguments and "statistics" in arguments:
        raise USAGE.error("-json and -statistics do not go together")
    config, results, status = pool_config(), [], _CLEAN
    for file in arguments.words:
        folder, name = os.path.split(file) if "usedagdir" in arguments else ("", file)
        ad, faults = _Checker(arguments, config).check(name, folder, None)
        if faults or "IsCyclic" in ad:
            status = _FOUND
        if "json" in arguments:
            results.append(format_json(_with_faults(ad, file, faults)))
        elif "statistics" in arguments:
            print(f"=== {file} statistics ===\n{format_old(ad)}")
        elif faults := faults + _cycle(ad, file):
            print(f"Detected {len(faults)} issue{'s' * (len(faults) > 1)} in {file}:")
            print("".join(f"\t* {_worded(fault, file)}\n" for fault in faults))
    if results:
        print("[", ",\n".join(results), "]", sep="\n")
    return status


class _Checker:
    """Checks one DAG, and as the flags ask, the files that it names."""

    def __init__(self, arguments: Arguments, pool: Config) -> None:
        self._arguments, self._pool, self._cwd = arguments, pool, Path.cwd()
        self._open: list[str] = []
        self._checked: set[tuple[str, str]] = set()

    def check(self, file: str, folder: str, place: Place | None) -> tuple[ClassAd, list[Fault]]:
        """The DAG's statistics and its faults. `place` is the line that names it as a sub-DAG."""
        faults: list[Fault] = []
        chosen = self._arguments.which("joinnodes", "nojoinnodes")
        joins = chosen == "joinnodes" if chosen else self._pool.boolean("DAGMAN_USE_JOIN_NODES", True)
        try:
            graph = read_dag([file], self._cwd, below=folder, joins=joins, faults=faults)
        except InputError as error:
            if len(faults) >= MOST_FAULTS:
                error = InputError(error.place, f"the check ends here, after {MOST_FAULTS} mistakes")
            faults.append(Fault(InputError(error.place or place, error.cause, error.fix)))
            return ClassAd({"TotalNodes": 0}), faults
        try:
            config = dag_config(self._without_commands(graph), Options((file,)), graph, self._cwd)
        except InputError as error:
            faults.append(Fault(error, "CONFIG"))
            config = self._pool
        settings = read_settings(config, self._pool, Options((file,)))
        self._open.append(os.path.realpath(os.path.join(folder, file)))
        for node in graph.nodes.values():
            faults += self._missing_scripts(node) if self._checks("checkscripts") else ()
            if node.kind == "SUBDAG":
                faults += self._subdag(node) if self._checks("checksubdags") else ()
            elif node.source and self._checks("checkjdl"):
                faults += self._description(graph, node, settings)
        self._open.pop()
        return statistics(graph), list({str(fault.error): fault for fault in faults}.values())

    def _without_commands(self, graph: Graph) -> Config:
        """The pool's config, such that the DAG's own CONFIG file runs no command."""
        if not graph.extras.config:
            return self._pool
        from condorlet.analysis.check.sources import InertSources

        return self._pool.with_sources(InertSources())

    def _checks(self, flag: str) -> bool:
        return bool(self._arguments.last(flag, "checkexternalfiles"))

    def _is_excused(self, node: Node) -> bool:
        """Whether the node's file is missing, and may be: the DAG might write it as it runs."""
        if isinstance(node.source, Inline) or "strict" in self._arguments:
            return False
        return not os.path.exists(os.path.join(node.folder, node.source))

    def _missing_scripts(self, node: Node) -> Iterator[Fault]:
        for script in node.scripts.values():
            if not os.path.exists(path := os.path.join(node.folder, script.words[0])):
                yield Fault(InputError(script.place, f"the script {path} does not exist"), "SCRIPT")

    def _subdag(self, node: Node) -> Iterator[Fault]:
        path = os.path.realpath(shown := os.path.join(node.folder, str(node.source)))
        if path in self._open:
            yield Fault(InputError(node.place, f"{shown} is a sub-DAG of itself"), node.kind)
        elif len(self._open) >= _DEEPEST:
            yield Fault(InputError(node.place, f"sub-DAGs are nested more than {_DEEPEST} deep"), node.kind)
        elif (
            not self._is_excused(node) and (key := (path, os.path.realpath(node.folder))) not in self._checked
        ):
            self._checked.add(key)
            ad, faults = self.check(str(node.source), node.folder, node.place)
            yield from (_under(node, fault.error) for fault in faults + _cycle(ad, shown))

    def _description(self, graph: Graph, node: Node, settings: Settings) -> Iterator[Fault]:
        from condorlet.analysis.check import Submitter
        from condorlet.analysis.check.dags import make_jobs
        from condorlet.runtime.clock import wall_time

        if not self._is_excused(node):
            submitter = Submitter(self._cwd, os.environ, user_name(), wall_time())
            try:
                make_jobs(graph, node, settings, self._pool, submitter, every="strict" in self._arguments)
            except InputError as error:
                yield _under(node, error)


def _under(node: Node, error: InputError) -> Fault:
    """A fault in the file that a node names, as a fault of the node's line."""
    inner = f"{error.place}>" if error.place and error.place != node.place else ""
    return Fault(InputError(node.place, inner + error.cause, error.fix), node.kind)


def _cycle(ad: ClassAd, file: str) -> list[Fault]:
    cycle = ad.string("DetectedCycle")
    return [Fault(InputError(Place(file), f"Cycle detected: {cycle}"))] if cycle else []


def _keyword(fault: Fault) -> str:
    return "" if fault.keyword == "REJECT" else fault.keyword


def _worded(fault: Fault, file: str) -> str:
    source, line = fault.error.place or Place(file)
    failure = f"Failed to parse {_keyword(fault)} command: " if _keyword(fault) else ""
    fix = f"\n\t  {fault.error.fix}" if fault.error.fix else ""
    return f"{source}:{line} {failure}{fault.error.cause}{fix}"


def _with_faults(ad: ClassAd, file: str, faults: list[Fault]) -> ClassAd:
    ad["DagFile"] = file
    errors = []
    for fault in faults:
        source, line = fault.error.place or Place(file)
        errors.append(ClassAd({"Reason": fault.error.cause, "SourceFile": source, "SourceLine": line}))
        if _keyword(fault):
            errors[-1]["DagCommand"] = fault.keyword
    if errors:
        ad.update({"NumErrors": len(errors), "Errors": [*errors]})
    return ad

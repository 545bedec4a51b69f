"""Reads DAG files into a graph.

Each file, with those that it includes, is a scope. Its nodes are declared first, so that a line may name a
node that comes later. A splice is a scope of its own, whose nodes join the graph as `splice+node`.
"""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple, cast

from condorlet.errors import InputError, Place
from condorlet.lang.dag.descriptions import Descriptions
from condorlet.lang.dag.graph import JOIN_NODE, Dependency, Extras, Graph, Node, Script, When
from condorlet.lang.dag.manager_statements import MANAGER_KEYWORDS
from condorlet.lang.dag.node_statements import ANY_KIND, NODE_KEYWORDS, ORDINARY, Spec, override
from condorlet.lang.dag.statements import Statement, canonical, statements
from condorlet.lang.macros import as_typed, logical_lines, read_text
from condorlet.lang.text import words

ALL_NODES = "ALL_NODES"

_RESERVED = ("PARENT", "CHILD", ALL_NODES)
_DEEPEST = 100
_MOST_FILES = 200_000
"""A bound on the files read, since a few that each splice the next twice would take years."""
MOST_FAULTS = 100
_LACKING = {
    "JOBSTATE_LOG": "Delete the line. The .nodes.log file has every job's events.",
    **dict.fromkeys(("CONNECT", "PIN_IN", "PIN_OUT"), "Join the splices with PARENT and CHILD."),
}
"""The keywords that are refused, each with the way out."""


class Fault(NamedTuple):
    """A mistake in a DAG's files, and the keyword of its statement if that is known."""

    error: InputError
    keyword: str = ""


def read_dag(
    files: Sequence[str],
    cwd: Path,
    *,
    use_dag_dir: bool = False,
    below: str = "",
    joins: bool = True,
    faults: list[Fault] | None = None,
) -> Graph:
    """Read DAG files. With several, nodes are called `0.name`, `1.name` and so on, as in HTCondor.

    `below` reads them as if from that folder, with all paths still given from `cwd`. `joins` is
    DAGMAN_USE_JOIN_NODES. With `faults`, the first MOST_FAULTS bad statements are listed there and skipped,
    and the graph may have a cycle.
    """
    builder = _GraphBuilder(cwd, joins, use_dag_dir, faults)
    scopes = []
    for number, file in enumerate(files):
        folder, name = os.path.split(file) if use_dag_dir else ("", file)
        folder = os.path.join(below, folder) if folder else below
        scopes.append(_Scope(builder, f"{number}." * (len(files) > 1), folder, is_splice=False))
        scopes[-1].read(name, None)
    descriptions = Descriptions(builder.extras.warnings)
    for scope in reversed(scopes):
        descriptions.merge(scope.descriptions)
    for scope in scopes:
        descriptions.merge(scope.spliced_descriptions)
    for spec in builder.specs.values():
        if spec["kind"] != "SUBDAG":
            spec["source"] = descriptions.by_name.get(spec["source"], spec["source"])
    nodes = {name: Node(**_frozen(spec)) for name, spec in builder.specs.items()}
    if not nodes:
        builder.extras.warnings.append(f"{files[0]}: this DAG has no nodes.")
    used = {node.category: node for node in nodes.values() if node.category}
    for category, (_, place) in builder.limits.items():
        if category not in used:
            builder.extras.warnings.append(f'{place}: no node is in the category "{category}".')
            builder.extras.doubt(2, place, f'no node is in the category "{category}"')
    for category, node in used.items():
        if category not in builder.limits:
            builder.extras.doubt(2, node.place, f'the category "{category}" of {node.name} has no MAXJOBS')
    builder.extras.warnings += _shared_files(nodes.values())
    return Graph(
        nodes,
        builder.dependencies,
        {name: most for name, (most, _) in builder.limits.items()},
        builder.extras,
        may_have_cycle=faults is not None,
    )


def _shared_files(nodes: Iterable[Node]) -> Iterator[str]:
    users: dict[str, Node] = {}
    for node in (node for node in nodes if node.kind == "SUBDAG" and not node.noop):
        first = users.setdefault(os.path.normpath(os.path.join(node.folder, str(node.source))), node)
        if first is not node:
            yield (
                f"{node.place}: {first.name} and {node.name} are both {node.source}, so they share its lock "
                "and rescue files, and one fails if they run at once.\n  Give each a file, or use SPLICE."
            )


def is_dag_file(path: Path) -> bool:
    """Whether a file is a DAG, by its name or, since tools name them freely, by its first statement."""
    if path.suffix.lower() == ".dag":
        return True
    if not path.is_file():  # a pipe can be read only once
        return False
    first = next(logical_lines(read_text(path), ""), None)
    found = first and re.match(r"([\w-]+)\s+[^\s=:]", as_typed(first)[0].text, re.ASCII)
    return bool(found and canonical(found[1]) in KEYWORDS and not re.match(r"(?i)include.*:", found.string))


def _frozen(spec: Spec) -> Spec:
    return {**spec, "variables": tuple(spec["variables"].values())}


class _GraphBuilder:
    """The graph so far, which every scope adds to."""

    def __init__(self, cwd: Path, joins: bool, use_dag_dir: bool, faults: list[Fault] | None) -> None:
        self.cwd = cwd
        self._faults = faults
        self.use_dag_dir = use_dag_dir
        self.join_numbers = itertools.count() if joins else None
        self.specs: dict[str, Spec] = {}
        self.dependencies: list[Dependency] = []
        self.limits: dict[str, tuple[int, Place]] = {}
        self.extras = Extras()
        self.only_nodes: dict[str, Place] = {}
        """The places of the FINAL and PROVISIONER nodes, by kind."""
        self.open_files: list[str] = []
        self.files_read = 0
        self.warned: set[str] = set()

    def report(self, error: InputError, keyword: str = "") -> None:
        """List the error if faults are being listed, or else raise it."""
        if self._faults is None or len(self._faults) >= MOST_FAULTS:
            raise error
        self._faults.append(Fault(error, keyword))


class _Ends(NamedTuple):
    """The nodes that a name stands for as a child, and as a parent."""

    first: tuple[str, ...]
    last: tuple[str, ...]


class _Scope:
    def __init__(self, builder: _GraphBuilder, prefix: str, folder: str, is_splice: bool) -> None:
        self._builder = builder
        self._extras = builder.extras
        self._prefix = prefix
        self._folder = folder
        self._is_splice = is_splice
        self._own: list[Spec] = []
        self._splices: dict[str, _Ends] = {}
        self._declared: dict[str, Place] = {}
        self.descriptions = Descriptions(builder.extras.warnings)
        self.spliced_descriptions = Descriptions(builder.extras.warnings)
        self._inner: dict[str, _Scope] = {}
        self._later: list[Statement] = []

    def read(self, file: str, place: Place | None) -> None:
        self._read_file(file, place)
        for name in sorted(self._inner):
            inner = self._inner.pop(name)
            inner.descriptions.merge(inner.spliced_descriptions)
            self.spliced_descriptions.merge(inner.descriptions)
        for statement in self._later:
            self._apply(statement)

    def _apply(self, statement: Statement) -> None:
        try:
            KEYWORDS[statement.keyword].read(self, statement)
            statement.end()
        except InputError as error:
            self._builder.report(error, statement.keyword)
        # A file gets one such warning, since its other lines are likely to be alike.
        if statement.warning and statement.place.source not in self._builder.warned:
            self._builder.warned.add(statement.place.source)
            self._extras.warnings.append(f"{statement.place}: {statement.warning}")

    def _read_file(self, file: str, place: Place | None) -> None:
        shown, chain = os.path.join(self._folder, file), self._builder.open_files
        path = os.path.realpath(self._builder.cwd / shown)
        if path in chain:
            raise InputError(place, f"{shown} includes or splices itself")
        if len(chain) >= _DEEPEST:
            raise InputError(place, f"includes and splices are nested more than {_DEEPEST} deep")
        self._builder.files_read += 1
        if self._builder.files_read > _MOST_FILES:
            raise InputError(place, f"this DAG includes and splices files more than {_MOST_FILES:,} times")
        chain.append(path)
        try:
            for statement in statements(read_text(Path(path), place, shown), shown):
                if (keyword := KEYWORDS.get(statement.keyword)) is None:
                    self._builder.report(_unknown_keyword(statement))
                    continue
                statement.usage = keyword.usage
                if keyword.declares:
                    self._apply(statement)
                else:
                    self._later.append(statement)
        finally:
            chain.pop()

    # Declarations

    def _new_name(self, statement: Statement) -> str:
        name = statement.word("a name")
        if canonical(name) in _RESERVED:
            raise statement.error(f'"{name}" is a keyword, so it cannot be a name', "Choose another.")
        if not re.fullmatch(r"[^\s+]+", name, re.ASCII):
            raise statement.error(
                f'"{name}" cannot be a name', 'Leave out spaces, and the "+" that marks a splice\'s nodes.'
            )
        # One would continue a rescue file's line, and the other be expanded when the job is matched.
        if name.endswith("\\") or "$$(" in name:
            raise statement.error(
                f'"{name}" cannot be a name', 'Leave out "$$(", and a backslash at its end.'
            )
        if earlier := self._declared.get(name):
            raise statement.error(f'"{name}" is already defined, at {earlier}', "Give each its own name.")
        self._declared[name] = statement.place
        return name

    def node(self, statement: Statement) -> None:
        kind = "JOB" if statement.keyword == "NODE" else statement.keyword
        if kind == "SUBDAG":
            statement.choice("EXTERNAL")
        if kind in ("FINAL", "PROVISIONER"):
            self._allow_one(kind, statement)
        name = self._prefix + self._new_name(statement)
        source = statement.inline or statement.path("a DAG file" if kind == "SUBDAG" else "a submit file")
        if kind not in ("SUBDAG", "FINAL") and isinstance(source, str) and source.endswith(".condor.sub"):
            fix = f"Write: SUBDAG EXTERNAL {name} {source.removesuffix('.condor.sub')}"
            raise statement.error(f"{statement.written} cannot name a DAG's .condor.sub file", fix)
        spec = self._add(name, kind, source, statement.place)
        while option := statement.option("DIR", "NOOP", *["DONE"] * (kind in ORDINARY)):
            if option == "DIR" and self._builder.use_dag_dir:
                raise statement.error("DIR cannot be used with -usedagdir", "Leave one of them out.")
            if option == "DIR":
                spec["folder"] = os.path.join(self._folder, statement.path("a folder after DIR"))
            else:
                spec[option.lower()] = True
        spec["is_declared_done"] = "done" in spec

    def _add(self, name: str, kind: str, source: object, place: Place) -> Spec:
        spec: Spec = {"name": name, "kind": kind, "source": source, "place": place}
        spec |= {"folder": self._folder, "variables": {}, "scripts": {}}
        self._builder.specs[name] = spec
        self._own.append(spec)
        return spec

    def _allow_one(self, kind: str, statement: Statement) -> None:
        if self._is_splice:
            raise statement.error(f"a splice cannot have a {kind} node", "Run the file as a SUBDAG EXTERNAL.")
        if earlier := self._builder.only_nodes.get(kind):
            raise statement.error(f"there is already a {kind} node, at {earlier}", "Keep one.")
        self._builder.only_nodes[kind] = statement.place

    def description(self, statement: Statement) -> None:
        name = statement.word("a name")
        if statement.inline is None:
            raise statement.error(f"{statement.written} needs a description between braces")
        self.descriptions.add(name, statement.inline, wins=True)

    def include(self, statement: Statement) -> None:
        self._read_file(statement.path("a file"), statement.place)

    def splice(self, statement: Statement) -> None:
        name, file, folder = self._new_name(statement), statement.path("a DAG file"), self._folder
        if statement.option("DIR"):
            folder = os.path.join(folder, statement.path("a folder after DIR"))
        builder, first = self._builder, len(self._builder.dependencies)
        self._inner[name] = inner = _Scope(builder, f"{self._prefix}{name}+", folder, is_splice=True)
        builder.extras.splices += 1
        inner.read(file, statement.place)
        children = {child for dependency in builder.dependencies[first:] for child in dependency.children}
        parents = {parent for dependency in builder.dependencies[first:] for parent in dependency.parents}
        ends = inner._ends()
        self._splices[name] = _Ends(
            tuple(each for each in ends.first if each not in children),
            tuple(each for each in ends.last if each not in parents),
        )

    def _ends(self) -> _Ends:
        """The scope's possible first and last nodes, before its own dependencies are counted."""
        own = [spec["name"] for spec in self._own if spec["kind"] != "SERVICE"]
        return _Ends(
            (*own, *(name for ends in self._splices.values() for name in ends.first)),
            (*own, *(name for ends in self._splices.values() for name in ends.last)),
        )

    # What is said of nodes

    def _find(self, name: str, statement: Statement) -> Spec:
        if spec := self._builder.specs.get(self._prefix + name):
            return spec
        if name in self._splices:
            raise statement.error(
                f'"{name}" is a splice, and {statement.written} takes a node',
                "Put the line in the spliced file, or make it a SUBDAG EXTERNAL.",
            )
        if name in self._declared:
            raise statement.error(f'there is no node "{name}"', f"Correct {self._declared[name]} first.")
        import difflib

        alike = [known for known in self._declared if known.lower() == name.lower()]
        close = alike or difflib.get_close_matches(name, self._declared, n=1)
        fix = f'Did you mean "{close[0]}"?' if close else f"Define it with: JOB {name} <submit file>"
        if name.startswith("#"):
            fix = "A comment needs a line of its own."
        raise statement.error(f'there is no node "{name}"', fix)

    def _chosen(self, statement: Statement, kinds: tuple[str, ...], takes_all: bool = True) -> list[Spec]:
        if statement.option(ALL_NODES):
            if not takes_all:
                raise statement.error(f"{statement.written} cannot take ALL_NODES")
            return [spec for spec in self._own if spec["kind"] in ORDINARY]
        statement.node = statement.word("a node's name")
        if (spec := self._find(statement.node, statement))["kind"] not in kinds:
            raise statement.error(
                f"a {spec['kind']} node cannot have {statement.written}", "Delete the line."
            )
        return [spec]

    def about_nodes(self, statement: Statement) -> None:
        read, _, kinds, takes_all = NODE_KEYWORDS[statement.keyword]
        read(statement, self._chosen(statement, kinds, takes_all), self._extras)

    def parent(self, statement: Statement) -> None:
        if is_weak := statement.keyword == "WEAK":
            statement.choice("PARENT")
        parents: list[str] = []
        children: list[str] = []
        while not statement.option("CHILD"):
            parents += self._dependency_ends(statement.word("the word CHILD"), statement).last
        while statement:
            children += self._dependency_ends(statement.word(""), statement).first
        if not (parents and children):
            raise statement.error(f"this line names no {'child' if parents else 'parent'} node")
        line = Dependency(
            tuple(dict.fromkeys(parents)), tuple(dict.fromkeys(children)), statement.place, is_weak
        )
        builder = self._builder
        if builder.join_numbers and len(line.parents) > 1 and len(line.children) > 1:
            if (join := f"{self._prefix}{JOIN_NODE}{next(builder.join_numbers)}") in builder.specs:
                raise statement.error(f'this line needs the name "{join}"', "Give that node another.")
            self._add(join, "JOB", "", statement.place)["noop"] = True
            builder.dependencies.append(line._replace(children=(join,)))
            line = line._replace(parents=(join,), is_weak=False)
        builder.dependencies.append(line)

    def _dependency_ends(self, name: str, statement: Statement) -> _Ends:
        if name in self._splices:
            return self._splices[name]
        spec = self._find(name, statement)
        if spec["kind"] not in ORDINARY:
            raise statement.error(
                f'"{name}" is a {spec["kind"]} node, which can have no parents or children',
                "Take it out of this line.",
            )
        return _Ends((spec["name"],), (spec["name"],))

    def script(self, statement: Statement) -> None:
        defer = debug = None
        while option := statement.option("DEFER", "DEBUG"):
            if option == "DEFER":
                defer = statement.integer("DEFER's exit code"), statement.integer("DEFER's seconds", 0)
            else:
                debug = statement.word("a file after DEBUG"), statement.choice("STDOUT", "STDERR", "ALL")
        when = cast(When, statement.choice("PRE", "POST", "HOLD"))
        specs, program = self._chosen(statement, ANY_KIND), statement.word("a program")
        # As in HTCondor, quotes mean nothing in a script's arguments.
        command = (program, *(words(statement.rest("")) if statement else ()))
        for spec in specs:
            spec["scripts"][when] = Script(command, statement.place, defer, debug)

    def category(self, statement: Statement) -> None:
        specs = self._chosen(statement, ORDINARY)
        override(statement, specs, self._extras, "category", self._category(statement), 3)

    def max_jobs(self, statement: Statement) -> None:
        """Read MAXJOBS. An outer file is read after its splices, so its limit wins."""
        category = self._category(statement)
        self._builder.limits[category] = statement.integer("the limit", 1), statement.place

    def _category(self, statement: Statement) -> str:
        name = statement.word("a category")
        return name if name.startswith("+") else self._prefix + name

    def about_manager(self, statement: Statement) -> None:
        if self._is_splice:
            statement.rest("a value")
            self._extras.warnings.append(
                f"{statement.place}: {statement.written} is ignored in a splice, as in HTCondor."
            )
        else:
            MANAGER_KEYWORDS[statement.keyword][0](statement, self._extras, self._folder)

    def reject(self, statement: Statement) -> None:
        raise statement.error("REJECT marks this DAG as one that must not run", "Delete the line to run it.")

    def lacking(self, statement: Statement) -> None:
        raise statement.error(f"condorlet does not have {statement.keyword}", _LACKING[statement.keyword])


class _Keyword(NamedTuple):
    read: Callable[[_Scope, Statement], None]
    usage: str
    declares: bool = False


def _nodes(keyword: str, rest: str) -> tuple[Callable[[_Scope, Statement], None], str, Literal[True]]:
    return (
        _Scope.node,
        f"{keyword} <name> {rest} [DIR <folder>] [NOOP]{' [DONE]' * (keyword not in ANY_KIND[2:])}",
        True,
    )


KEYWORDS = {
    **{
        word: _Keyword(*_nodes(word, "<submit file>"))
        for word in ("JOB", "NODE", "FINAL", "SERVICE", "PROVISIONER")
    },
    "SUBDAG": _Keyword(*_nodes("SUBDAG EXTERNAL", "<DAG file>")),
    "SUBMIT_DESCRIPTION": _Keyword(_Scope.description, "SUBMIT-DESCRIPTION <name> {", True),
    "INCLUDE": _Keyword(_Scope.include, "INCLUDE <file>", True),
    "SPLICE": _Keyword(_Scope.splice, "SPLICE <name> <DAG file> [DIR <folder>]", True),
    "PARENT": _Keyword(_Scope.parent, "PARENT <node>... CHILD <node>..."),
    "WEAK": _Keyword(_Scope.parent, "WEAK PARENT <node>... CHILD <node>..."),
    "SCRIPT": _Keyword(
        _Scope.script,
        "SCRIPT [DEFER <code> <seconds>] [DEBUG <file> <stream>] PRE|POST|HOLD <node> <program> [<word>...]",
    ),
    **{word: _Keyword(_Scope.about_nodes, each.usage) for word, each in NODE_KEYWORDS.items()},
    "CATEGORY": _Keyword(_Scope.category, "CATEGORY <node> <category>"),
    "MAXJOBS": _Keyword(_Scope.max_jobs, "MAXJOBS <category> <count>"),
    **{word: _Keyword(_Scope.about_manager, usage) for word, (_, usage) in MANAGER_KEYWORDS.items()},
    "REJECT": _Keyword(_Scope.reject, "", True),
    **dict.fromkeys(_LACKING, _Keyword(_Scope.lacking, "", True)),
}


def _unknown_keyword(statement: Statement) -> InputError:
    import difflib

    close = difflib.get_close_matches(statement.keyword, KEYWORDS, n=1)
    fix = f"Did you mean {KEYWORDS[close[0]].usage.partition(' ')[0] or close[0]}?" if close else ""
    if "=" in statement.written or statement.option("="):
        fix = "This looks like a submit file. A DAG names one: JOB <name> <submit file>"
    shown = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in statement.written[:60])
    return statement.error(f'"{shown}" is not a keyword of a DAG file', fix)

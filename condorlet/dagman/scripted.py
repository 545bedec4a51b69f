"""Scripted outcomes for a DAG: what each node's job and scripts do in place of running.

They are keyed by a node's name, or by the name and " PRE" or " POST". ALL_NODES stands for every node that
has no entry of its own, and a sub-DAG's node is called `subdag+node`, as a splice's is.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from condorlet.classad import ClassAd
from condorlet.dagman.submission import attribute_line
from condorlet.lang.dag.graph import Graph, Node, When
from condorlet.lang.dag.options import Options
from condorlet.lang.dag.reader import ALL_NODES, read_dag
from condorlet.model import outcomes
from condorlet.model.dag.progress import Progress
from condorlet.model.outcomes import NODES_ATTRIBUTE, BadOutcome, Exit, Outcome, Runs, Signal

_REAL = f"{ALL_NODES} REAL"
"""The key that has the scripts with no outcomes really run."""


class NodeScripts:
    """A DAG's scripted outcomes.

    A job with no entry exits with 0, as does a PRE script. A POST script with none fails if its job did.
    """

    def __init__(self, texts: Mapping[str, str]) -> None:
        self._texts = texts
        self.are_real = _REAL in texts
        """Whether a script that has no outcomes is run."""

    @classmethod
    def given(
        cls, scripts: Mapping[str, Sequence[Outcome]], graph: Graph, cwd: Path, *, run_scripts: bool = False
    ) -> "NodeScripts":
        """Raises BadOutcome for an entry that could never be played."""
        if not isinstance(scripts, Mapping):
            raise BadOutcome(f'A DAG takes outcomes by node, such as {{"fit": [Exit(1)]}}, not {scripts!r}.')
        texts = {_REAL: ""} if run_scripts else {}
        for key, script in scripts.items():
            _check_key(key, graph, cwd)
            outcomes.script(holder := ClassAd(), script)
            texts[key] = holder.string(outcomes.ATTRIBUTE)
            for outcome in script if " " in key else ():
                _played(outcome)
        return cls(texts)

    @classmethod
    def of(cls, manager: ClassAd) -> "NodeScripts":
        try:
            return cls(dict(json.loads(manager.string(NODES_ATTRIBUTE, "{}"))))
        except (ValueError, TypeError):
            raise BadOutcome(f"The job's {NODES_ATTRIBUTE} is no table of outcomes.") from None

    def line(self) -> str:
        """The line that carries these outcomes in the manager's submit description."""
        return attribute_line(NODES_ATTRIBUTE, json.dumps(self._texts, separators=(",", ":")))

    def within(self, subdag: Node) -> "NodeScripts":
        texts = {key: text for key, text in self._texts.items() if key.partition(" ")[0] == ALL_NODES}
        prefix = f"{subdag.name}+"
        return NodeScripts(
            texts | {k.removeprefix(prefix): v for k, v in self._texts.items() if k.startswith(prefix)}
        )

    def for_job(self, node: Node, state: Progress) -> list[Outcome]:
        """The outcomes for a node's next job. Each retry goes on from where the last job stopped."""
        script = self._find(node, "") or [Exit(0)]
        return script[min(state.turns[1], len(script) - 1) :]

    def has_outcomes(self, node: Node, when: When | None = None) -> bool:
        """Whether that script of the node, or else its job, has outcomes. If not, its result is assumed."""
        return bool(self._find(node, f" {when}" if when else ""))

    def for_script(self, node: Node, when: When, state: Progress) -> tuple[float, int]:
        """How many seconds the node's script takes, and its result."""
        if script := self._find(node, f" {when}"):
            return _played(script[min(state.turns[0 if when == "PRE" else 2], len(script) - 1)])
        return 0, max(state.job_return, 1) if when == "POST" and state.have_jobs_failed else 0

    def _find(self, node: Node, part: str) -> list[Outcome]:
        has_no_default = node.kind == "PROVISIONER" and not part
        text = self._texts.get(node.name + part) or (
            "" if has_no_default else self._texts.get(ALL_NODES + part)
        )
        return outcomes.script_of(ClassAd({outcomes.ATTRIBUTE: text})) if text else []


def with_outcomes(
    options: Options, scripts: Mapping[str, Sequence[Outcome]], cwd: Path, *, run_scripts: bool = False
) -> Options:
    """The options of a manager that runs no program, and plays these outcomes instead."""
    graph = read_dag(options.dags, cwd, use_dag_dir=options.use_dag_dir)
    return options.with_option(
        "append", NodeScripts.given(scripts, graph, cwd, run_scripts=run_scripts).line()
    )


def _played(outcome: Outcome) -> tuple[float, int]:
    seconds = 0.0
    while isinstance(outcome, Runs):
        if outcome.trap:
            raise BadOutcome("A PRE or POST script is killed outright, so it takes no Trap.")
        seconds, outcome = seconds + outcome.duration, outcome.then
    if isinstance(outcome, outcomes.Asks):
        raise BadOutcome("A PRE or POST script takes a list, not a function. Or pass run_scripts=True.")
    if not isinstance(outcome, Exit | Signal):
        raise BadOutcome(
            f"A PRE or POST script has no slot, so it takes Exit, Signal and Runs, not {outcome!r}."
        )
    return seconds, outcome.code if isinstance(outcome, Exit) else -outcome.number


def _check_key(key: object, graph: Graph, cwd: Path) -> None:
    name, space, when = key.partition(" ") if isinstance(key, str) else ("", "", "")
    if not name or (space and when not in ("PRE", "POST")):
        raise BadOutcome(f'{key!r} is no key for outcomes. Write "node", "node PRE" or "node POST".')
    if name == ALL_NODES:
        return
    if (node := graph.nodes.get(name)) is None:
        for subdag, rest in _subdags_in(name, graph):
            folder = cwd / subdag.folder
            if (folder / str(subdag.source)).exists():  # or else a node or a script is yet to write it
                inner = read_dag([str(subdag.source)], folder)
                try:
                    _check_key(rest + space + when, inner, folder)
                except BadOutcome as error:
                    raise BadOutcome(f"In {subdag.name}, which is {subdag.source}: {error}") from None
            return
        if (stem := name.rpartition(":"))[0] and stem[2] in ("PRE", "POST"):
            raise BadOutcome(f'The DAG has no node "{name}". For a script, write "{stem[0]} {stem[2]}".')
        known = ", ".join(list(graph.nodes)[:10]) + ", ..." * (len(graph.nodes) > 10)
        raise BadOutcome(f'The DAG has no node "{name}". It has: {known}.')
    if when and when not in node.scripts:
        raise BadOutcome(f"Node {name} has no {when} script.")
    if not when and (node.noop or node.kind == "SUBDAG"):
        kind = "a NOOP" if node.noop else f'a sub-DAG: script its own nodes, as "{name}+node"'
        raise BadOutcome(f"Node {name} has no job to script, since it is {kind}.")


def _subdags_in(name: str, graph: Graph) -> Iterator[tuple[Node, str]]:
    for at, character in enumerate(name):
        if character == "+" and (node := graph.nodes.get(name[:at])) and node.kind == "SUBDAG":
            yield node, name[at + 1 :]

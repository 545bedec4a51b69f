"""Why each node of a DAG ran, was retried or never ran, as its manager's journal has it."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from condorlet.classad import ClassAd
from condorlet.errors import InputError
from condorlet.lang.codes import JobStatus
from condorlet.lang.dag.graph import JOIN_NODE
from condorlet.lang.dag.options import read_arguments
from condorlet.lang.submit.arguments import job_arguments
from condorlet.lang.text import words
from condorlet.model.columns import aligned
from condorlet.model.dag.journal import read_journal
from condorlet.model.dag.progress import Progress, Stage, stage_words

TELLING_FIRST: tuple[Stage, ...] = ("failed", "queued", "post", "pre", "ready", "futile", "waiting", "done")


class NodeStory(NamedTuple):
    name: str
    """A sub-DAG's node is called `subdag+node`."""
    steps: list[tuple[float, Progress]]

    @property
    def latest(self) -> Progress:
        return self.steps[-1][1]

    @property
    def clusters(self) -> list[int]:
        """The node's cluster ids, one for each try that was submitted."""
        pairs = zip(self.steps, [*self.steps[1:], self.steps[-1]], strict=True)
        sent = (state.cluster for (_, state), (_, then) in pairs if not then.was_refused)
        return [cluster for cluster in dict.fromkeys(sent) if cluster]

    def lines(self) -> Iterator[str]:
        for when, state in self.steps:
            stamp = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(when))
            yield f"{stamp}  {stage_words(state.stage)}: {state.why}"


class DagStory(NamedTuple):
    name: str
    nodes: dict[str, NodeStory]
    exit_code: int | None
    """The manager's exit code; None until the DAG has ended."""
    has_manager: bool
    problem: str = ""
    """Why the DAG was cut short."""
    unreported: int = 0
    """How many more nodes it has."""

    def text(self, longest: int | None = None) -> str:
        """A table for people. With more than `longest` nodes, those that failed or are at work come first."""
        nodes = list(self.nodes.values())
        if longest is not None and len(nodes) > longest:
            nodes.sort(key=lambda node: (TELLING_FIRST.index(node.latest.stage), -node.latest.retry))
        rows = [("NODE", "STATUS", "RETRIES", "CLUSTERS", "WHY")]
        for node in nodes[:longest]:
            state, ids = node.latest, list(map(str, node.clusters))
            shown = " ".join(ids if len(ids) <= 4 else [*ids[:2], "...", ids[-1]]) or "-"
            rows.append((node.name, state.stage, str(state.retry), shown, " ".join(words(state.why))))
        if not nodes:
            return self.headline()
        lines = aligned(rows)
        if more := len(nodes) + self.unreported + 1 - len(rows):
            lines.append(f"... and {more:,} more.")
        return "\n".join([self.headline(), "", *lines])

    def headline(self) -> str:
        stages = Counter(node.latest.stage for node in self.nodes.values())
        counts = ", ".join(f"{stages[stage]:,} {stage}" for stage in TELLING_FIRST[::-1] if stages[stage])
        if self.exit_code is None and not self.has_manager:
            return f"The DAG {self.name} broke off, since its manager is gone. Its nodes were then: {counts}."
        verdict = {None: "has not ended", 0: "succeeded"}.get(self.exit_code, "failed")
        if self.problem and not self.nodes:
            return f"The DAG {self.name} {verdict}, since {self.problem}"
        cause = f" It was cut short: {self.problem}." * bool(self.problem)
        return f"The DAG {self.name} {verdict}. Its nodes: {counts or 'none'}.{cause}"

    def with_inner(self, inner: Mapping[str, "DagStory"]) -> "DagStory":
        """The story with the nodes of its sub-DAGs, which are given by the names of their own nodes."""
        nodes = {}
        for name, node in self.nodes.items():
            nodes[name] = node
            for each in inner[name].nodes.values() if name in inner else ():
                nodes[f"{name}+{each.name}"] = each._replace(name=f"{name}+{each.name}")
        return self._replace(nodes=nodes)


def has_manager(manager: ClassAd) -> bool:
    has_ended = manager.integer("JobStatus") in (JobStatus.REMOVED, JobStatus.COMPLETED)
    return not has_ended or "ShadowBday" in manager


def tell_dag(manager: ClassAd, ad_of: Callable[[int], ClassAd | None] = lambda _: None) -> DagStory | None:
    """A DAG's story; None if its journal is unreadable or another run's. `ad_of` finds sub-DAGs' ads."""
    try:
        options = read_arguments(job_arguments(manager))
        record = read_journal(Path(manager.string("Iwd"), options.file("journal")))
    except (OSError, InputError):
        return None
    if record is None or record.header.manager != manager.string("GlobalJobId"):
        return None
    nodes, inner, subdags = {}, {}, set(record.header.subdags)
    for name, steps in record.steps.items():
        if JOIN_NODE in name and not any(state.stage == "failed" for _, state in steps):
            continue
        nodes[name] = node = NodeStory(name, steps)
        job = ad_of(node.clusters[-1]) if name in subdags and node.clusters else None
        if job and (story := tell_dag(job, ad_of)):
            inner[name] = story
    return DagStory(
        " ".join(map(str, (Path(dag).name for dag in options.dags))),
        nodes,
        record.end and record.end.exit_code,
        has_manager(manager),
        record.halt.why if record.halt else "",
    ).with_inner(inner)

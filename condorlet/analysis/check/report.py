"""Prints a check's result: a table and findings for people, or JSON for programs."""

import math
from collections.abc import Iterator
from typing import Any

from condorlet.analysis.check.checking import NodeRuns, PolicyResult, Result
from condorlet.analysis.check.findings import Finding
from condorlet.analysis.check.plays.growth import outgrown, size_text
from condorlet.analysis.check.scenarios import Ending, Play
from condorlet.lang.durations import format_duration
from condorlet.lang.text import counted
from condorlet.model.columns import aligned

_HEADINGS = ("FATE", "ATTEMPT", "WAITS", "CPUS", "MEMORY", "DISK", "THEN", "THE JOB ENDS")
_RESOURCES = ("Cpus", "Memory", "Disk")
_GAP = "..."
_NODES_SHOWN = 20


def as_text(file: str, result: Result) -> str:
    parts = ["\n".join(_table(policy)) for policy in result.policies]
    parts += ["\n".join(_worst_case(result.nodes))] if result.nodes else []
    parts += ["\n".join(map(_finding_text, each)) for each in (result.findings, result.notes) if each]
    verdict = counted(len(result.findings), "finding") if result.findings else "clean"
    notes = f", {counted(len(result.notes), 'note')}" if result.notes else ""
    return "\n\n".join([*parts, f"{file}: {verdict}{notes}"])


def as_json(result: Result) -> dict[str, Any]:
    """The result as JSON values. Programs depend on this format: see docs/testing/check.md."""
    shape: dict[str, Any] = {
        "findings": [_finding_json(finding) for finding in result.findings],
        "notes": [_finding_json(finding) for finding in result.notes],
        "policies": [
            {"file": queue.source, "line": queue.line, "fates": [_play_json(play) for play in plays]}
            for queue, _, plays, _ in result.policies
        ],
    }
    if result.nodes is not None:
        shape["worst_case_runs"] = _limited(sum(node.runs for node in result.nodes))
        shape["nodes"] = [
            node._asdict() | {"attempts": _limited(node.attempts), "runs": _limited(node.runs)}
            for node in result.nodes
        ]
    return shape


def _limited(count: float) -> int | None:
    return int(count) if count < math.inf else None


def _worst_case(nodes: list[NodeRuns]) -> Iterator[str]:
    shown = nodes if len(nodes) <= _NODES_SHOWN else sorted(nodes, key=lambda node: -node.runs)[:_NODES_SHOWN]
    rows = [["NODE", "JOBS", "DAG TRIES", "ATTEMPTS A JOB", "RUNS AT WORST"]]
    rows += [
        [name, *(f"{n:,.0f}" if n < math.inf else "no limit" for n in counts)] for name, *counts in shown
    ]
    yield from aligned(rows)
    if more := len(nodes) - len(shown):
        yield f"... and {counted(more, 'node')} with no more runs than these."
    total = _limited(sum(node.runs for node in nodes))
    yield f"At worst the DAG makes {'runs without end' if total is None else counted(total, 'run')}."


def _finding_json(finding: Finding) -> dict[str, Any]:
    code, place, message, fix, _ = finding
    return {"code": code.value, "file": place.source, "line": place.line, "message": message, "fix": fix}


def _play_json(play: Play) -> dict[str, Any]:
    attempts = [
        {"number": attempt.number, "wait": round(attempt.waited)}
        | {name.lower(): attempt.requested.get(name, 0) for name in _RESOURCES}
        for attempt in play.attempts
    ]
    return {"fate": play.scenario.name.value, "ending": play.ending.value, "attempts": attempts}


def _finding_text(finding: Finding) -> str:
    label = f"note ({finding.code})" if finding.is_note else finding.code
    return f"{finding.place}: {label}: {finding.message}" + f"\n  {finding.fix}" * bool(finding.fix)


def _table(policy: PolicyResult) -> Iterator[str]:
    rows = [list(_HEADINGS)]
    for play in policy.plays:
        own = [["", *row, *[""] * (len(_HEADINGS) - 1 - len(row))] for row in _rows(play)]
        own[0][0], own[-1][-1] = play.scenario.label, play.ending.replace("-", " ")
        rows += own
    whose = policy.label or f"{counted(policy.jobs, 'job')} with this policy"
    yield f"{policy.queue}: {whose}"
    yield from aligned(rows)


def _rows(play: Play) -> Iterator[list[str]]:
    last = 0
    for attempt in play.attempts:
        if attempt.number > last + 1:
            yield [_GAP]
        last = attempt.number
        sizes = [size_text(name, attempt.requested.get(name, 0)) for name in _RESOURCES]
        codes = f" {attempt.code}/{attempt.subcode}" if attempt.ending == "held" else ""
        yield [str(last), format_duration(attempt.waited), *sizes, attempt.summary + codes]
    if play.is_aged:
        yield [_GAP]
    elif play.ending is Ending.UNMATCHABLE or outgrown(play) or not play.attempts:
        sizes = [
            size_text(name, size) if (size := play.ad.number(f"Request{name}")) else "?"
            for name in _RESOURCES
        ]
        wait = "for ever" if play.ending is Ending.UNMATCHABLE else "-"
        yield [str(last + 1), wait, *sizes, "never starts"]

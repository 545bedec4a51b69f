"""The results as JSON and CSV, for other programs."""

from __future__ import annotations

import csv
import io
from dataclasses import asdict, fields
from typing import Any

from condorlet.analysis.replay.costs import Cost, PolicyCost
from condorlet.analysis.replay.jobs import History
from condorlet.analysis.replay.replaying import Replay
from condorlet.analysis.replay.reports.text import recorded_gb_hours
from condorlet.analysis.replay.tuning import Ladder, Tuning


def replay_json(replay: Replay) -> dict[str, Any]:
    return {
        "history": _history(replay.history),
        "pool": asdict(replay.pool),
        "policies": list(map(_policy, replay.policies)),
        "notes": replay.notes,
    }


def replay_csv(replay: Replay) -> str:
    """A row for each policy, with no user or group; then its rows for each user and each group."""
    rows = [(policy, "", "", policy) for policy in replay.policies]
    shares: list[tuple[PolicyCost, str, str, Cost]] = []
    if any(policy.config for policy in replay.policies):
        for policy in replay.policies:
            shares += [(policy, user, "", cost) for user, cost in policy.users.items()]
            shares += [(policy, "", group, cost) for group, cost in policy.groups.items()]
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow(["policy", "file", "config", "user", "group", *(field.name for field in fields(Cost))])
    for policy, user, group, cost in (*rows, *shares):
        writer.writerow([policy.name, policy.file, policy.config, user, group, *_cost(cost).values()])
    return text.getvalue()


def tuning_json(tuning: Tuning) -> dict[str, Any]:
    def described(ladder: Ladder) -> dict[str, Any]:
        figures = {name: value for name, value in asdict(ladder).items() if name != "resource"}
        figures |= {
            "lines": ladder.lines(),
            "lines_for_older_pools": ladder.lines_for_older_pools(),
        }
        return {f"{ladder.resource}_{name}": value for name, value in figures.items()}

    result: dict[str, Any] = {}
    groups: dict[str, dict[str, Any]] = {}
    for fit in filter(None, (tuning.memory, tuning.disk)):
        totals = {
            "recorded_gb_hours": recorded_gb_hours(tuning, fit),
            "too_large": fit.too_large,
            "transforms": fit.transforms,
            "check": fit.check and asdict(fit.check),
            "replay": fit.proof and _policy(fit.proof),
        }
        totals |= {"grouped_gb_hours": fit.gb_hours, "grouped_attempts": fit.attempts} if fit.groups else {}
        result |= described(fit.ladder) | {f"{fit.ladder.resource}_{k}": v for k, v in totals.items()}
        for name, ladder in fit.groups.items():
            groups.setdefault(name, {}).update(described(ladder))
    recorded = tuning.recorded and _policy(tuning.recorded)
    return result | {
        "by": tuning.by,
        "groups": groups,
        "recorded": recorded,
        "history": _history(tuning.history),
    }


def _history(history: History) -> dict[str, Any]:
    return {
        "file": history.source,
        "jobs": len(history.jobs),
        "left_out": history.left_out.total(),
        "left_out_reasons": dict(history.left_out),
        "stopped_at_limit": history.at_limit,
        "notes": history.notes,
    }


def _policy(policy: PolicyCost) -> dict[str, Any]:
    return {
        "name": policy.name,
        "file": policy.file,
        "config": policy.config,
        **_cost(policy),
        "users": {name: _cost(cost) for name, cost in policy.users.items()},
        "groups": {name: _cost(cost) for name, cost in policy.groups.items()},
        "notes": policy.notes,
    }


def _cost(cost: Cost) -> dict[str, float]:
    return {field.name: round(getattr(cost, field.name), 6) + 0 for field in fields(Cost)}

"""A replay as one HTML page that needs no other file and runs no script."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import jinja2

from condorlet.analysis.replay.costs import PolicyCost
from condorlet.analysis.replay.replaying import Replay
from condorlet.analysis.replay.reports import text

_BARS = 96
_MOST_STEPS = 8
"""A policy with more sizes of slot than this is no ladder. Its commonest sizes are marked."""


class _Mark(NamedTuple):
    """A label on an axis, and its place there in percent."""

    place: float
    label: str


class _Scale(NamedTuple):
    """An axis of memory. It is logarithmic where the needs span more than a factor of 30."""

    least: float
    most: float

    def place(self, megabytes: float) -> float:
        if not self.least:
            return 100 * megabytes / self.most
        return 100 * math.log(max(megabytes / self.least, 1)) / math.log(self.most / self.least)

    def marks(self) -> list[_Mark]:
        if self.least:
            powers = range(round(math.log2(self.least)), int(math.log2(self.most)) + 1)
            sizes = [2.0**power for power in powers[:: math.ceil(len(powers) / 5)]]
        else:
            gap = 2.0 ** math.ceil(math.log2(self.most / 5))
            sizes = [gap * count for count in range(int(self.most // gap) + 1)]
        return [_Mark(self.place(size), _size(size)) for size in sizes]


def replay_html(replay: Replay) -> str:
    needs, policies = sorted(job.memory for job in replay.history.jobs), replay.policies
    most = 1.08 * max(128, needs[-1], *(size for policy in policies for size in _steps(policy)))
    least = 2 ** int(math.log2(max(needs[0], 16)))
    scale = _Scale(least if most > 30 * max(needs[len(needs) // 2], 16) else 0, most)
    bars = Counter(int(scale.place(need) * _BARS / 100) for need in needs)
    longest = max(max(policy.makespan_seconds for policy in policies), 1)
    uses = [use for policy in policies for use in policy.use]
    memory, cpus = (
        max([use.memory_gb for use in uses] or [0]) or 1,
        max([use.cpus for use in uses] or [0]) or 1,
    )
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return templates.get_template("replay.html").render(
        source=replay.history.source,
        about=[*text.about_history(replay.history), text.about_pool(replay)],
        table=text.policy_table(policies),
        shares=text.share_tables(replay),
        notes=[*replay.notes, *text.notes(policies)],
        # The square root keeps the few large jobs, which decide a ladder, in sight.
        bars=" ".join(
            f"M{100 * bar / _BARS:.2f},100v-{max(100 * math.sqrt(count / max(bars.values())), 2):.1f}"
            f"h{85 / _BARS:.2f}V100z"
            for bar, count in sorted(bars.items())
        ),
        sizes=scale.marks(),
        times=[_Mark(place, text.duration(longest * place / 100)) for place in (0, 25, 50, 75, 100)],
        most_memory=text.amount(memory),
        most_cpus=text.amount(cpus),
        policies=[
            {
                "name": policy.name,
                "steps": [
                    _Mark(scale.place(size), f"{_size(size)}: {policy.memory_slots[size]:,}")
                    for size in _steps(policy)
                ],
                "other_sizes": len(policy.memory_slots) - len(_steps(policy)),
                "allocated": _area(policy, [use.memory_gb / memory for use in policy.use], longest),
                "needed": _area(policy, [use.memory_gb_needed / memory for use in policy.use], longest),
                "cpus": _area(policy, [use.cpus / cpus for use in policy.use], longest),
            }
            for policy in policies
        ],
    )


def _steps(policy: PolicyCost) -> list[int]:
    return sorted(size for size, _ in Counter(policy.memory_slots).most_common(_MOST_STEPS))


def _size(megabytes: float) -> str:
    return f"{megabytes / 1024:g} GB" if megabytes >= 1024 and megabytes % 512 == 0 else f"{megabytes:g} MB"


def _area(policy: PolicyCost, heights: Sequence[float], longest: float) -> str:
    """The path of an area whose `heights`, from 0 to 1, are spread over the policy's makespan."""
    width = 100 * policy.makespan_seconds / longest / max(len(heights), 1)
    steps = (f"V{100 * (1 - height):.1f}H{width * count:.2f}" for count, height in enumerate(heights, 1))
    return f"M0,100{''.join(steps)}V100z"

"""Lays a job's story out along one axis of time. Places are percentages of its width."""

import itertools
from typing import NamedTuple

from condorlet.lang.durations import format_duration
from condorlet.model.story import Attempt, Story

_THINNEST = 0.4
"""The least width of a bar, so that a second's run beside a day's wait can still be seen."""
_STEPS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400)
_MOST_TICKS = 6


class Bar(NamedTuple):
    left: float
    width: float
    kind: str
    """idle, held, suspended, running, succeeded or failed."""
    title: str


class Lane(NamedTuple):
    """An attempt and the wait before it; or, with no attempt, the wait since the last."""

    attempt: Attempt | None
    bars: list[Bar]


class Timeline(NamedTuple):
    lanes: list[Lane]
    ticks: list[tuple[float, str]]


def lay_out(story: Story, now: float) -> Timeline:
    if not story.events:
        return Timeline([], [])
    is_over = story.status in ("completed", "removed")
    begin, end = story.events[0].time, story.events[-1].time if is_over else now
    span = max(end - begin, 1.0)
    lanes = [Lane(attempt, []) for attempt in (*story.attempts, None)]
    numbered = {attempt.number: index for index, attempt in enumerate(story.attempts)}
    lane, status, since = 0, story.events[0].status, begin
    changes = [(event.time, event.status, event.attempt) for event in story.events]
    for time, after, number in (*changes, (end, None, None)):
        if after == status:
            continue
        if status not in ("completed", "removed"):
            width = max(100 * (time - since) / span, _THINNEST)
            left = min(max(100 * (since - begin) / span, 0.0), 100 - width)
            kind = _how_it_ran(lanes[lane].attempt) if status == "running" else status
            title = f"{status} for {format_duration(time - since)}"
            lanes[lane].bars.append(Bar(round(left, 3), round(width, 3), kind, title))
        if after is None:
            break
        if number in numbered:
            lane = numbered[number] + (after not in ("running", "suspended"))
        status, since = after, time
    return Timeline([each for each in lanes if each.bars], _ticks(span))


def _how_it_ran(attempt: Attempt | None) -> str:
    if attempt is None or attempt.ending is None:
        return "running"
    return "succeeded" if attempt.succeeded else "failed"


def _ticks(span: float) -> list[tuple[float, str]]:
    steps = itertools.chain(_STEPS, (_STEPS[-1] * 2**power for power in itertools.count(1)))
    step = next(step for step in steps if span / step <= _MOST_TICKS)
    return [(round(100 * at / span, 3), format_duration(at)) for at in range(0, int(span) + 1, step)]

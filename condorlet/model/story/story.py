"""A job's story, and its text for people: a headline, a table of attempts, and the events."""

from __future__ import annotations

import dataclasses
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from condorlet.lang.durations import format_duration
from condorlet.lang.text import counted
from condorlet.model.columns import aligned
from condorlet.model.story.parts import Attempt, Event, Status

_COLUMNS = ("ATTEMPT", "NODE", "WAITED", "RAN", "CPUS", "MEMORY", "USED", "DISK", "USED", "ENDING")


@dataclass(frozen=True, kw_only=True)
class Story:
    job: str
    status: Status
    in_queue: bool
    failure: str | None
    """Why a job that is completed or removed did not succeed, as in "exited with code 1"."""
    attempts: list[Attempt]
    events: list[Event] = field(repr=False)

    def __str__(self) -> str:
        return self.text()

    def as_json(self) -> dict[str, Any]:
        """Plain values, ready for `json.dumps`."""
        return dataclasses.asdict(self)

    def text(self, longest: int | None = None) -> str:
        """The story for people. A list of more than `longest` attempts or events loses its middle."""
        return _text(self, longest)


def _text(story: Story, longest: int | None) -> str:
    count = len(story.attempts)
    tries = counted(count, "attempt") if count else "no attempt"
    state = story.failure or ("completed" if story.status == "completed" else f"is {story.status}")
    lines = [f"Job {story.job} ({tries}) {state}"]
    if story.attempts:
        heading, *rows = aligned([_COLUMNS, *map(_attempt_row, story.attempts)])
        lines += ["", heading, *_abridged([[row] for row in rows], longest, "attempts")]
    told = [list(_event_lines(event)) for event in story.events]
    return "\n".join([*lines, "", *_abridged(told, longest, "events")]).rstrip()


def _event_lines(event: Event) -> Iterator[str]:
    stamp = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(event.time))
    head = event.kind + (f" ({event.code}/{event.subcode})" if event.kind == "held" else "")
    yield f"{stamp}  {head}" + (f": {event.reason}" if event.reason else "")
    if (cause := event.cause) and cause.expression:
        indent = " " * (len(stamp) + 4)
        yield f"{indent}{cause.rule} = {cause.expression}    # {cause.source or cause.daemon}"
        if cause.values:
            yield f"{indent}with " + ", ".join(f"{name} = {text}" for name, text in cause.values.items())


def _attempt_row(attempt: Attempt) -> tuple[str, ...]:
    codes = f" ({attempt.code}/{attempt.subcode})" if attempt.ending == "held" else ""
    return (
        str(attempt.number),
        attempt.node,
        format_duration(attempt.waited),
        "-" if attempt.ended is None else format_duration(attempt.ended - attempt.started),
        str(attempt.cpus),
        f"{attempt.memory} MB",
        f"{attempt.usage.memory} MB" if attempt.usage.memory else "-",
        f"{attempt.disk} KB",
        f"{attempt.usage.disk} KB" if attempt.usage.disk else "-",
        attempt.summary + codes,
    )


def _abridged(entries: list[list[str]], longest: int | None, noun: str) -> list[str]:
    if longest is not None and (surplus := len(entries) - longest) > 0:
        kept = longest // 2
        entries = [*entries[:kept], [f"... {surplus:,} more {noun} ..."], *entries[kept + surplus :]]
    return [line for entry in entries for line in entry]

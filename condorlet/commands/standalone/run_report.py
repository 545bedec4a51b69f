"""What `condorlet run` prints: progress, each attempt, and the outcome, at a length that stays readable."""

from __future__ import annotations

import sys
import textwrap
import time
from collections import Counter
from typing import TYPE_CHECKING, Self

from condorlet.lang.text import counted

if TYPE_CHECKING:
    from rich.progress import Progress

    from condorlet.model.story import Attempt

_LISTED = 40
"""How many successful attempts get a line, and how many others. The summary counts them all."""
_GROUPS_SHOWN = 12
_JOBS_NAMED = 4
_WIDEST_NAME = 32
_PLAIN_PROGRESS_INTERVAL = 5.0


class Report:
    """Prints a run. On a terminal, progress is a live bar below the lines; elsewhere, a line now and then."""

    def __init__(self, jobs: int, node_names: list[str] | None = None) -> None:
        """A DAG has `node_names`, and its lines tell each node's try."""
        self._jobs = jobs
        self._is_dag = node_names is not None
        self._name_width = min(max([8, *map(len, node_names or ())]), _WIDEST_NAME)
        self._bar = _new_bar(jobs) if sys.stdout.isatty() else None
        self._progress = ""
        self._progress_due = 0.0
        self._attempts: Counter[tuple[str, int, str]] = Counter()
        self._by_success: Counter[bool] = Counter()
        self._finished = 0
        self._failed: dict[str, list[str]] = {}
        self._stuck: dict[str, list[str]] = {}

    def __enter__(self) -> Self:
        if self._bar:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop_bar()

    def note(self, text: str) -> None:
        self._print(_hanging(text))

    def progress(self, *, running: int, idle: int, held: int, done: int | None = None) -> None:
        """Show how many jobs are in each state. For a DAG, `done` is its manager's count of nodes."""
        self._finished = self._finished if done is None else done
        counts = {"running": running, "idle": idle, "held": held}
        parts = [f"{self._finished:,} of {self._jobs:,} done"]
        text = ", ".join(parts + [f"{number:,} {word}" for word, number in counts.items() if number])
        if self._bar:
            self._bar.update(self._bar.task_ids[0], completed=self._finished, description=text)
        elif text != self._progress and time.monotonic() > self._progress_due:
            self._print(text)
            self._progress, self._progress_due = text, time.monotonic() + _PLAIN_PROGRESS_INTERVAL

    def attempt(self, job: str, attempt: Attempt, node_try: str = "") -> None:
        if not self._attempts:
            self._print(self._lead("JOB", "TRY", "ATTEMPT") + _columns("NODE", "MEMORY", "ENDING"), "bold")
        self._attempts[attempt.node, attempt.memory, attempt.summary] += 1
        self._by_success[attempt.succeeded] += 1
        if self._by_success[attempt.succeeded] <= _LISTED:
            is_plain = attempt.ending in ("completed", "retried") or not attempt.reason
            ending = attempt.summary if is_plain else f"{attempt.summary}: {attempt.reason}"
            line = self._lead(job, node_try, str(attempt.number))
            line += _columns(attempt.node, f"{attempt.memory} MB", ending)
            self._print(line, "green" if attempt.succeeded else "yellow")
        elif self._by_success[attempt.succeeded] == _LISTED + 1:
            kind = "successful" if attempt.succeeded else "unsuccessful"
            self._print(f"Further {kind} attempts are only counted.")

    def _lead(self, job: str, node_try: str, attempt: str) -> str:
        return f"{job:<{self._name_width}} " + f"{node_try:>4}  " * self._is_dag + f"{attempt:>7}  "

    def finished(self, job: str, failure: str | None) -> None:
        self._finished += 1
        if failure is not None:
            self._failed.setdefault(failure, []).append(job)

    def stuck(self, job: str, reason: str) -> None:
        self._stuck.setdefault(reason, []).append(job)

    @property
    def has_unmatchable(self) -> bool:
        return any("will never start" in reason for reason in self._stuck)

    def conclude(self) -> bool:
        """Print the summary. Returns whether every job succeeded."""
        self._end_attempts()
        _explain(self._failed | self._stuck)
        failed, stuck = (sum(map(len, groups.values())) for groups in (self._failed, self._stuck))
        counts = {
            "failed": failed,
            "can make no progress": stuck,
            "in neither the queue nor the history": self._jobs - self._finished - stuck,
        }
        parts = [f"{self._finished - failed:,} of {counted(self._jobs, 'job')} succeeded"]
        self._print(
            "; ".join(parts + [f"{number:,} {words}" for words, number in counts.items() if number]) + "."
        )
        return not any(counts.values())

    def conclude_with(self, verdict: str) -> None:
        self._end_attempts()
        self._print(f"\n{verdict}")

    def _end_attempts(self) -> None:
        """Take the bar away, and sum the attempts up if there were too many to list."""
        self._stop_bar()
        if max(self._by_success.values(), default=0) <= _LISTED:
            return
        self._print(f"\n{'ATTEMPTS':>16}  {_columns('NODE', 'MEMORY', 'ENDING')}")
        commonest = self._attempts.most_common(2 * _GROUPS_SHOWN)
        for (node, memory, ending), number in sorted(commonest):
            self._print(f"{number:>16,}  {_columns(node, f'{memory} MB', ending)}")
        if others := self._attempts.total() - sum(number for _, number in commonest):
            self._print(f"{others:>16,}  others")

    def _print(self, line: str, style: str | None = None) -> None:
        if self._bar:
            self._bar.console.print(
                line, style=style, markup=False, emoji=False, highlight=False, soft_wrap=True
            )
        else:
            print(line, flush=True)

    def _stop_bar(self) -> None:
        if self._bar:
            self._bar.stop()
            self._bar = None


def _new_bar(jobs: int) -> Progress:
    from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    bar = Progress(
        SpinnerColumn(), BarColumn(), TimeElapsedColumn(), TextColumn("{task.description}"), transient=True
    )
    bar.add_task("starting", total=jobs)
    return bar


def _columns(node: str, memory: str, ending: str) -> str:
    return f"{node:<7} {memory:>9}  {ending}"


def _explain(jobs_by_reason: dict[str, list[str]]) -> None:
    groups = sorted(jobs_by_reason.items(), key=lambda group: -len(group[1]))
    for reason, jobs in groups[:_GROUPS_SHOWN]:
        others = f" and {len(jobs) - _JOBS_NAMED:,} more" if len(jobs) > _JOBS_NAMED else ""
        subject = (
            f"Job {jobs[0]}" if len(jobs) == 1 else f"Each of jobs {', '.join(jobs[:_JOBS_NAMED])}{others}"
        )
        print(_hanging(f"{subject} {reason}"), file=sys.stderr, flush=True)
    if rest := sum(len(jobs) for _, jobs in groups[_GROUPS_SHOWN:]):
        print(f"... and {counted(rest, 'job')} with other reasons.", file=sys.stderr, flush=True)


def _hanging(text: str) -> str:
    return textwrap.indent(text, "  ").lstrip()

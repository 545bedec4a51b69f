"""condor_watch_q: follow jobs through their user logs, or in a shared pool through the schedd."""

from __future__ import annotations

import contextlib
import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from rich.console import Console
from rich.live import Live
from rich.text import Text

from condorlet.client.connect import pool_client
from condorlet.client.environment import pool_time
from condorlet.client.followed_log import FollowedLog
from condorlet.commands.jobs.watching.state import ExitCondition, Jobs, WatchedJob
from condorlet.commands.jobs.watching.view import group_table, progress_bar, summary
from condorlet.commands.options.flags import Arguments, Flag, Usage, debug_flag
from condorlet.model.userlog.reader import UserLog

if TYPE_CHECKING:
    from condorlet.client.client import Client
    from condorlet.commands.jobs.watching.remote import QueueWatch

_PARTS = {
    "table": "the table",
    "progress": "the progress bar",
    "row-progress": "each row's progress bar",
    "summary": "the summary line",
    "updated-at": "the time of the last update",
    "color": "colours, as a terminal has by default",
    "refresh": "each update in place of the last, as a terminal has by default",
}

USAGE = Usage(
    "condor_watch_q",
    "[options]",
    [
        Flag("us|ers", "<owner>...", "Follow these owners' jobs; by default, those that condor_q shows"),
        Flag("cl|usters", "<cluster>...", "Follow these clusters"),
        Flag("l|arger-than", "<cluster>", "Follow this cluster and all later ones"),
        Flag("b|atches", "<name>...", "Follow these batches"),
        Flag("f|iles", "<log>...", "Follow every job in these user logs; needs no pool"),
        Flag(
            "e|xit", "<all|any|none,active|done|idle|held[,status]>", "Exit once this holds; may be repeated"
        ),
        Flag("g|roupby", "<batch|log|cluster>", "What a row stands for"),
        Flag("summary-t|ype", "<totals|percentages>", "What the summary line shows"),
        *(Flag(name, "", f"Show {what}") for name, what in _PARTS.items()),
        *(Flag(f"no-{name}", "", f"The opposite of -{name}") for name in _PARTS),
        Flag("no-abbreviate no-exit-on-key-press", "", "Accepted; these are always so"),
        Flag("col|lector pool", "<host[:port]>", "The pool whose head is there"),
        Flag("sc|hedd", "<schedd>", "Accepted if it names the pool's schedd"),
        Flag("int|erval", "<seconds>", "The time between updates; 2 by default"),
        debug_flag(),
    ],
    lacking="a|bbreviate exit-on-key-press display-exited no-display-exited exited-row-decay "
    "decay-start-at-read no-decay-start-at-read",
)

_PAUSE = 0.05
_REDRAW = 2.0
"""Seconds between updates."""


class _Watched(NamedTuple):
    """Where the jobs' states come from: user logs, or the queue of a shared pool."""

    logs: dict[str, Callable[[int], bool]]
    """Each log, and which clusters to follow in it."""
    batch_names: dict[int, str]
    queue: QueueWatch | None = None
    sizes: Mapping[int, int] = {}
    """TotalSubmitProcs by cluster."""


def main(argv: list[str]) -> int:
    arguments = USAGE.parse_flags(argv)
    conditions = [ExitCondition.parse(text) for text in arguments.values("exit")]
    grouping = _choice(arguments, "groupby", ("batch", "log", "cluster"))
    percentages = _choice(arguments, "summary-type", ("totals", "percentages")) == "percentages"
    interval = arguments.number("interval", minimum=0)
    watched = _watched(arguments)
    jobs = Jobs()
    jobs.sizes.update(watched.sizes)
    changed = watched.queue is not None and watched.queue.catch_up(jobs)
    if not (watched.logs or jobs.states()):
        print("WARNING: No jobs found, exiting...", file=sys.stderr)
        return 0

    with contextlib.ExitStack() as stack:
        connect = partial(pool_client, arguments.value("collector"))
        logs = [
            stack.enter_context(FollowedLog(path, connect, which)) for path, which in watched.logs.items()
        ]
        show, width = stack.enter_context(_screen(arguments))
        due = 0.0
        while True:
            changed |= _catch_up(jobs, logs, watched)
            met = next((each for each in conditions if each.holds(jobs.states())), None) if changed else None
            if met or time.monotonic() >= due:
                groups = _groups(jobs.in_order(), grouping, watched.batch_names)
                show(_frame(arguments, grouping.upper(), groups, percentages, width()))
                due = time.monotonic() + (_REDRAW if interval is None else interval)
            if met:
                break
            changed = False
            time.sleep(_PAUSE)
    print(f'Exiting with code {met.code} because of condition "{met.grouper} {met.status}" at {_now()}')
    return met.code


def _choice(arguments: Arguments, flag: str, choices: Sequence[str]) -> str:
    chosen = arguments.value(flag) or choices[0]
    if chosen not in choices:
        raise USAGE.error(f'-{flag} takes one of {", ".join(choices)}, not "{chosen}"')
    return chosen


def _wants(arguments: Arguments, part: str, default: bool = True) -> bool:
    given = arguments.which(part, f"no-{part}")
    return given == part if given else default


def _watched(arguments: Arguments) -> _Watched:
    files = [os.path.abspath(path) for path in arguments.values("files")]
    asks_schedd = not files or arguments.last("users", "clusters", "larger-than", "batches")
    watched = _in_queue(arguments) if asks_schedd else _Watched({}, {})
    watched.logs.update(dict.fromkeys(files, lambda _: True))
    return watched


def _in_queue(arguments: Arguments) -> _Watched:
    from condorlet.commands.options.constraints import any_of, equals
    from condorlet.commands.options.selection import check_name, only_own

    if wrong := [text for text in arguments.values("clusters") if not (text.isascii() and text.isdigit())]:
        raise USAGE.error(f'"{wrong[0]}" is not a cluster')
    terms = [f"ClusterId == {cluster}" for cluster in arguments.values("clusters")]
    terms += [equals("Owner", owner) for owner in arguments.values("users")]
    terms += [equals("JobBatchName", name) for name in arguments.values("batches")]
    if (least := arguments.integer("larger-than")) is not None:
        terms.append(f"ClusterId >= {least}")
    client = pool_client(arguments.value("collector"))
    for name in arguments.values("schedd"):
        check_name(client, "schedd", name)
    if not client.is_shared:
        return _logs_of(client, any_of(terms), arguments)
    from condorlet.commands.jobs.watching.remote import QueueWatch

    if not terms and (owner := only_own(client)):
        terms.append(equals("Owner", owner))
    queue = QueueWatch(client, any_of(terms))
    return _Watched({}, queue.batch_names, queue)


def _logs_of(client: Client, constraint: str, arguments: Arguments) -> _Watched:
    from condorlet.client.requests import job_query

    projection = ["ClusterId", "UserLog", "Iwd", "JobBatchName", "TotalSubmitProcs"]
    clusters: dict[str, set[int]] = {}
    batch_names, sizes = {}, {}
    for job in client.query(job_query(projection, constraint=constraint)):
        log = job.string("UserLog") and os.path.abspath(
            os.path.join(job.string("Iwd"), job.string("UserLog"))
        )
        clusters.setdefault(log, set()).add(job.integer("ClusterId"))
        batch_names[job.integer("ClusterId")] = job.string("JobBatchName")
        sizes[job.integer("ClusterId")] = job.integer("TotalSubmitProcs")
    for cluster in sorted(clusters.pop("", ())):
        print(
            f"WARNING: Cluster {cluster} does not have a job event log file "
            "(set log=<path> in the submit description)",
            file=sys.stderr,
        )
    # Clusters that are submitted later are followed too, unless particular ones were asked for.
    open_ended = "larger-than" in arguments or not arguments.last("clusters", "batches")
    newest = max(batch_names, default=0)

    def follows(found: set[int]) -> Callable[[int], bool]:
        return lambda cluster: cluster in found or (open_ended and cluster > newest)

    return _Watched({log: follows(found) for log, found in clusters.items()}, batch_names, sizes=sizes)


def _catch_up(jobs: Jobs, logs: Sequence[UserLog], watched: _Watched) -> bool:
    """Update the jobs from the queue and the logs. Returns whether anything may have changed."""
    changed = watched.queue is not None and watched.queue.catch_up(jobs)
    for log in logs:
        for event in log.new_events():
            if watched.logs[log.path](event.cluster):
                jobs.note(event, log.path)
                changed = True
    return changed


def _groups(
    jobs: Sequence[WatchedJob], grouping: str, batch_names: Mapping[int, str]
) -> dict[str, list[WatchedJob]]:
    here = os.path.join(os.getcwd(), "")
    groups: dict[str, list[WatchedJob]] = {}
    for job in jobs:
        if grouping == "log":
            name = f"./{job.log.removeprefix(here)}" if job.log.startswith(here) else job.log
        elif grouping == "cluster":
            name = str(job.cluster)
        else:
            name = batch_names.get(job.cluster) or f"ID: {job.cluster}"
        groups.setdefault(name, []).append(job)
    return groups


def _frame(
    arguments: Arguments, heading: str, groups: Mapping[str, list[WatchedJob]], percentages: bool, width: int
) -> Text:
    jobs = [job for members in groups.values() for job in members]
    bars_to = width if _wants(arguments, "row-progress") else 0
    parts = {
        "table": Text("\n").join(group_table(heading, groups, bars_to)),
        "progress": progress_bar(jobs, width),
        "summary": summary(jobs, percentages),
        "updated-at": Text(f"Updated at {_now()}"),
    }
    return Text("\n\n").join(text for name, text in parts.items() if _wants(arguments, name))


@contextlib.contextmanager
def _screen(arguments: Arguments) -> Iterator[tuple[Callable[[Text], None], Callable[[], int]]]:
    """Yield a function that shows a frame, and one that gives the width that a frame may have."""
    terminal = sys.stdout.isatty()
    colour, refresh = _wants(arguments, "color", terminal), _wants(arguments, "refresh", terminal)
    console = Console(force_terminal=colour or refresh, color_system="standard" if colour else None)

    def width() -> int:
        return min(console.width, 120) - 1

    if refresh:
        with Live(console=console, auto_refresh=False) as live:
            yield lambda frame: live.update(frame, refresh=True), width
    else:
        yield lambda frame: console.print(frame, "...", sep="\n", soft_wrap=True, highlight=False), width


def _now() -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(pool_time()))

"""What condor_watch_q draws: a table of groups of jobs, progress bars, and a summary line."""

from collections import Counter
from collections.abc import Mapping, Sequence

from rich.text import Text

from condorlet.commands.jobs.watching.state import ACTIVE, State, WatchedJob
from condorlet.commands.output.batches import id_range

_COLOURS = {
    State.DONE: "green",
    State.REMOVED: "magenta",
    State.IDLE: "yellow",
    State.RUN: "cyan",
    State.HELD: "red",
    State.SUSPENDED: "magenta",
}
_MARKS = {
    State.DONE: "#",
    State.RUN: "=",
    State.IDLE: "-",
    State.HELD: "!",
    State.SUSPENDED: "!",
    State.REMOVED: "!",
}
_ONLY_IF_SEEN = (State.REMOVED, State.HELD, State.SUSPENDED)
_SHORTEST_BAR = 12


def group_table(heading: str, groups: Mapping[str, Sequence[WatchedJob]], bars_to: int) -> list[Text]:
    """A row for each group of jobs. Its progress bar reaches the column `bars_to`, if there is room."""
    seen = {job.state for jobs in groups.values() for job in jobs}
    states = [*(state for state in _ONLY_IF_SEEN if state in seen), State.IDLE, State.RUN, State.DONE]
    name_width = max(map(len, [heading, *groups]))
    ids = {name: _active_ids(jobs) for name, jobs in groups.items()}
    ids_width = max(map(len, ["JOB_IDS", *ids.values()]))
    labels = [*(state.name for state in states), "TOTAL"]
    widest_count = len(str(max(map(_total, groups.values()), default=0)))
    widths = [max(len(label), widest_count) + 2 for label in labels]

    lines = [Text(f"{heading:<{name_width}} {''.join(map(str.rjust, labels, widths))}  JOB_IDS")]
    for name, jobs in groups.items():
        count = Counter(job.state for job in jobs)
        line = Text(name.ljust(name_width))
        for state, width in zip(states, widths, strict=False):
            line.append(str(count[state] or "-").rjust(width), _COLOURS[state] if count[state] else "")
        line.append(f"{_total(jobs):{widths[-1]}}   {ids[name]:<{ids_width}} ")
        if bars_to - len(line) >= _SHORTEST_BAR:
            line.append(progress_bar(jobs, bars_to - len(line)))
        line.rstrip()
        lines.append(line)
    return lines


def _total(jobs: Sequence[WatchedJob]) -> int:
    return len(jobs) + sum(job.unmaterialized for job in jobs)


def _active_ids(jobs: Sequence[WatchedJob]) -> str:
    ids = [(job.cluster, job.proc) for job in jobs if job.state in ACTIVE]
    return id_range(ids[0], ids[-1]) if ids else ""


def progress_bar(jobs: Sequence[WatchedJob], width: int) -> Text:
    count = Counter(job.state for job in jobs)
    room, total = max(width - 2, 1), _total(jobs)
    bar = Text("[")
    so_far = drawn = 0
    for state, mark in _MARKS.items():
        so_far += count[state]
        reach = so_far * room // max(total, 1)
        bar.append(mark * (reach - drawn), _COLOURS[state])
        drawn = reach
    return bar.append(" " * (room - drawn) + "]")


def summary(jobs: Sequence[WatchedJob], percentages: bool) -> Text:
    count = Counter(job.state for job in jobs)

    def part(state: State) -> Text:
        amount = f"{count[state] / _total(jobs):.0%}" if percentages else count[state]
        return Text(f"{amount} {state.value}", _COLOURS[state])

    parts = [part(state) for state in State if count[state]]
    return Text.assemble(f"Total: {_total(jobs)} jobs", "; " if parts else "", Text(", ").join(parts))

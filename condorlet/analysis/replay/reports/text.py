"""The results as text for a terminal. The page shows the same tables."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from condorlet.analysis.replay.costs import MOST_ROUNDS, Cost, PolicyCost
from condorlet.analysis.replay.jobs import History
from condorlet.analysis.replay.replaying import Replay
from condorlet.analysis.replay.tuning import Fit, Ladder, Tuning

_WIDTH = 110


class Table(NamedTuple):
    """The first `labels` columns are text, and the others numbers. A heading may have two lines."""

    headings: list[str]
    rows: list[list[str]]
    labels: int = 1


def amount(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:.1f}" if number >= 1 else f"{abs(number):.2f}"


def duration(seconds: float) -> str:
    for unit, length, least in (("d", 86400, 2), ("h", 3600, 1), ("m", 60, 1)):
        if seconds >= least * length:
            return f"{seconds / length:.1f}{unit}"
    return f"{abs(seconds):.0f}s"


def _count(number: int, noun: str = "job") -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


_COLUMNS: dict[str, Callable[[Cost], str]] = {
    "completed": lambda cost: f"{cost.completed:,}",
    "held": lambda cost: f"{cost.held:,}",
    "removed": lambda cost: f"{cost.removed:,}",
    "unmatch-\nable": lambda cost: f"{cost.unmatchable:,}",
    "refused": lambda cost: f"{cost.refused:,}",
    "endless": lambda cost: f"{cost.endless:,}",
    "attempts": lambda cost: f"{cost.attempts:,}",
    "memory\nGB h": lambda cost: amount(cost.memory_gb_hours),
    "memory\nwasted": lambda cost: amount(cost.memory_gb_hours_wasted),
    "CPU\nhours": lambda cost: amount(cost.cpu_hours),
    "CPU\nwasted": lambda cost: amount(cost.cpu_hours_wasted),
    "disk\nGB h": lambda cost: amount(cost.disk_gb_hours),
    "disk\nwasted": lambda cost: amount(cost.disk_gb_hours_wasted),
    "mean\nwait": lambda cost: duration(cost.wait_mean_seconds),
    "95%\nwait": lambda cost: duration(cost.wait_p95_seconds),
    "makespan": lambda cost: duration(cost.makespan_seconds),
}


def _table(
    labels: list[str], rows: Sequence[tuple[list[str], Cost]], policies: Sequence[PolicyCost]
) -> Table:
    is_shown = {name: any(getattr(cost, name) for _, cost in rows) for name in ("refused", "endless")}
    is_shown |= dict.fromkeys(("disk\nGB h", "disk\nwasted"), any(each.sizes_disk for each in policies))
    columns = {name: cell for name, cell in _COLUMNS.items() if is_shown.get(name, True)}
    cells = [[*names, *(cell(cost) for cell in columns.values())] for names, cost in rows]
    return Table([*labels, *columns], cells, len(labels))


def policy_table(policies: Sequence[PolicyCost]) -> Table:
    return _table(["policy"], [([policy.name], policy) for policy in policies], policies)


def share_tables(replay: Replay) -> dict[str, Table]:
    """The tables by user and by group, where there is more than one to tell apart."""
    tables = {}
    for label in ("user", "group"):
        shares = [(policy.name, getattr(policy, f"{label}s")) for policy in replay.policies]
        names = sorted({name for _, costs in shares for name in costs})
        if len(names) > (label == "user"):
            rows = [
                ([name, policy], costs[name]) for name in names for policy, costs in shares if name in costs
            ]
            tables[label] = _table([label, "policy"], rows, replay.policies)
    return tables


def about_history(history: History) -> list[str]:
    lines = [f"{_count(len(history.jobs))} from {history.source}."]
    if history.left_out:
        reasons = "; ".join(f"{count:,} {reason}" for reason, count in history.left_out.most_common())
        lines.append(f"{history.left_out.total():,} left out: {reasons}.")
    if history.at_limit:
        lines.append(
            f"{history.at_limit:,} stopped at the limit of the slot, so the true need is unknown. "
            "It is taken to be just over that limit, or the peak if that is more."
        )
    return [*lines, *history.notes]


def about_pool(replay: Replay) -> str:
    pool = replay.pool
    return f"The pool has {_count(pool.nodes, 'node')}, with {pool.cpus:,} CPUs and {pool.memory_gb:,.0f} GB."


def notes(policies: Sequence[PolicyCost]) -> list[str]:
    lines = [
        note if note.startswith(each.name) else f"{each.name}: {note}"
        for each in policies
        for note in each.notes
    ]
    if any(policy.endless for policy in policies):
        lines.append(
            f"An endless job went round {MOST_ROUNDS} times with no larger slot, or stayed suspended."
        )
    return lines


def replay_text(replay: Replay) -> str:
    parts = [
        _wrapped([*about_history(replay.history), about_pool(replay)]),
        _laid_out(policy_table(replay.policies)),
    ]
    if any(policy.config for policy in replay.policies):
        parts += map(_laid_out, share_tables(replay).values())
    parts.append(_wrapped([*replay.notes, *notes(replay.policies)]))
    return "\n\n".join(filter(None, parts))


def tuning_text(tuning: Tuning) -> str:
    parts = [_wrapped(about_history(tuning.history))]
    fits = [fit for fit in (tuning.memory, tuning.disk) if fit]
    for fit in fits:
        resource = fit.ladder.resource
        named = {f"{tuning.by} = {name}": ladder for name, ladder in fit.groups.items()} or {"": fit.ladder}
        for name, ladder in named.items():
            parts += _to_paste(ladder, name)
        parts += [_laid_out(_savings(tuning, fit)), _wrapped(list(_findings(tuning, fit, resource)))]
    if proofs := [cost for cost in (tuning.recorded, *(fit.proof for fit in fits)) if cost]:
        parts += [_laid_out(policy_table(proofs)), _wrapped(notes(proofs))]
    return "\n\n".join(filter(None, parts))


def recorded_gb_hours(tuning: Tuning, fit: Fit) -> float | None:
    """None if there was no replay, or if the history records no such request."""
    if tuning.recorded is None or fit.ladder.resource not in tuning.history.requested:
        return None
    return tuning.recorded.memory_gb_hours if fit is tuning.memory else tuning.recorded.disk_gb_hours


def _to_paste(ladder: Ladder, group: str) -> Iterator[str]:
    whose = f"the {_count(ladder.jobs)} with {printable(group)}" if group else "the submit file"
    yield f"# {ladder.resource.capitalize()}, for {whose}:\n{ladder.lines()}"
    if len(ladder.steps) > 1 and not group:
        older = ladder.lines_for_older_pools()
        yield f"# Or, for a pool too old for retry_request_{ladder.resource}:\n{older}"


def _savings(tuning: Tuning, fit: Fit) -> Table:
    ladder = fit.ladder
    others = {
        "recorded requests": recorded_gb_hours(tuning, fit),
        f"best flat request, {ladder.flat}MB": ladder.flat_gb_hours,
        "one ladder for all the jobs": ladder.gb_hours if fit.groups else None,
    }
    rows = [
        [name, amount(gb_hours), f"{1 - fit.gb_hours / gb_hours:.1%}" if gb_hours else ""]
        for name, gb_hours in others.items()
        if gb_hours is not None
    ]
    own = ["these ladders" if fit.groups else "this ladder", amount(fit.gb_hours), ""]
    return Table([ladder.resource, "GB hours", "saved"], [own, *rows])


def _findings(tuning: Tuning, fit: Fit, resource: str) -> Iterator[str]:
    if any(len(ladder.steps) > 1 for ladder in fit.groups.values()):
        yield f"For a pool too old for retry_request_{resource}, --json has each ladder's lines."
    for name in fit.transforms:
        yield (
            f"The site's JOB_TRANSFORM_{name} changes the {resource} that these lines ask for. "
            "The fit does not allow for that, so only a replay gives their cost on that site."
        )
    if fit.too_large:
        yield (
            f"No slot has enough {resource} for {_count(fit.too_large)}, which the fit leaves out. "
            f"Failing on each step adds {amount(fit.too_large_gb_hours)} GB hours."
        )
    if proof := fit.proof:
        gb_hours = proof.memory_gb_hours if fit is tuning.memory else proof.disk_gb_hours
        expected = fit.gb_hours + fit.too_large_gb_hours
        verb = "agrees" if abs(gb_hours - expected) <= 0.001 * max(expected, 1) else "differs"
        yield (
            f"A replay {verb}: {amount(gb_hours)} GB hours, with {proof.completed:,} of "
            f"{_count(proof.jobs)} completed in {_count(proof.attempts, 'attempt')}."
        )
        if verb == "differs" and not fit.transforms:
            yield "Unlike the replay, the fit ignores which slots are free, preemption and the jobs' rules."
        if fit is tuning.disk:
            yield "To try the disk ladder by itself, its replay gives each job enough memory."
    recorded = tuning.recorded
    if recorded and fit is tuning.memory and (unfinished := recorded.jobs - recorded.completed):
        yield f"The recorded requests leave {_count(unfinished)} unfinished, which makes them look cheap."
    if check := fit.check:
        steps = "" if fit.groups else f" ({', '.join(f'{size}MB' for size in check.steps)})"
        held = f"{_count(check.outgrown)} would outgrow the last step" if check.outgrown else "Every job fits"
        yield (
            f"A fit to the earlier half{steps} takes {amount(check.gb_hours)} GB hours on the later half, "
            f"where the best fit takes {amount(check.best_gb_hours)} and the best flat request "
            f"{amount(check.flat_gb_hours)}. {held}."
        )


def _laid_out(table: Table) -> str:
    headings = [heading.split("\n") for heading in table.headings]
    depth = max(map(len, headings))
    rows = [*zip(*([""] * (depth - len(lines)) + lines for lines in headings), strict=True)]
    rows += [tuple(map(printable, row)) for row in table.rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(
            cell.ljust(width) if index < table.labels else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in rows
    )


def _wrapped(lines: Sequence[str]) -> str:
    return "\n".join(
        textwrap.fill(
            printable(line), _WIDTH, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
        )
        for line in lines
    )


def printable(text: str) -> str:
    """Text from a history, on one line and with nothing that a terminal would act on."""
    return "".join(each if each.isprintable() else " " if each.isspace() else "?" for each in text)

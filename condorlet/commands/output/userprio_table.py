"""condor_userprio's table, laid out as HTCondor's."""

import time
from collections.abc import Callable, Collection, Iterator, Sequence
from enum import Enum
from typing import NamedTuple

from condorlet.classad import ClassAd
from condorlet.commands.output.tables import duration

DETAILS = ("most", "all", "priority", "usage", "quotas")
"""The flags that choose columns."""

_SURPLUS = {"no": "no", "byquota": "ByQuota", "regroup": "Regroup"}


class Arrangement(Enum):
    """How the rows of users and groups are ordered."""

    USERS = "users"
    FLAT = "flat"
    HIERARCHICAL = "hierarchical"
    GROUPS_FIRST = "grouporder"


class _Column(NamedTuple):
    """A column of the table, and the flags that show it."""

    top: str
    bottom: str
    """The two lines of the heading, which set the column's width."""
    details: str
    rows: str
    """Which rows have it: "groups", "users" or "both"."""
    cell: Callable[[ClassAd, float], str]
    totalled: bool = False


def _number(name: str, digits: int = 2) -> Callable[[ClassAd, float], str]:
    return lambda ad, _: f"{ad.number(name):.{digits}f}"


def _moment(name: str) -> Callable[[ClassAd, float], str]:
    def cell(ad: ClassAd, _: float) -> str:
        try:
            return (
                time.strftime("%m/%d/%Y %H:%M", time.localtime(ad.number(name))).lstrip("0")
                if ad.number(name)
                else ""
            )
        except (OverflowError, OSError, ValueError):
            return "???"

    return cell


def _hours(ad: ClassAd, _: float) -> str:
    return f"{ad.number('WeightedAccumulatedUsage') / 3600:.2f}"


def _surplus(ad: ClassAd, _: float) -> str:
    return f"{'yes' if ad.string('Name') == '<none>' else _SURPLUS.get(ad.string('SurplusPolicy'), ''):<7}"


def _real_priority(ad: ClassAd, _: float) -> str:
    return f"{ad.number('Priority') / ad.number('PriorityFactor', 1):.2f}" if "Priority" in ad else ""


def _since_use(ad: ClassAd, now: float) -> str:
    if not (last := ad.integer("LastUsageTime")):
        return ""
    return "<now>" if now - last < 1 else duration(now - last)[:-3]


def _floor(ad: ClassAd, _: float) -> str:
    return f"{ad.number('Floor'):.2f}" if ad.number("Floor") > 0 else ""


def _ceiling(ad: ClassAd, _: float) -> str:
    return f"{ad.number('Ceiling'):.2f}" if ad.number("Ceiling", -1) >= 0 else ""


_COLUMNS = (
    _Column("Effective", "  Quota  ", "quotas", "groups", _number("EffectiveQuota")),
    _Column(" Config  ", "  Quota  ", "quotas most", "groups", _number("ConfigQuota")),
    _Column("  Use  ", "Surplus", "quotas most", "groups", _surplus),
    _Column(" Subtree ", "  Quota  ", "quotas", "groups", _number("SubtreeQuota")),
    _Column(" Effective  ", "  Priority  ", "priority most", "users", _number("Priority")),
    _Column("  Real  ", "Priority", "priority", "both", _real_priority),
    _Column("Priority ", " Factor  ", "priority most", "both", _number("PriorityFactor")),
    _Column("Wghted", "In Use", "usage most", "both", _number("WeightedResourcesUsed", 0), True),
    _Column("Total Usage ", "(wghted-hrs)", "usage most", "both", _hours, True),
    _Column("     Usage      ", "   Start Time   ", "usage", "both", _moment("BeginUsageTime")),
    _Column("      Last      ", "   Usage Time   ", "usage", "both", _moment("LastUsageTime"), True),
    _Column("Time Since", "Last Usage", "most", "both", _since_use, True),
    _Column(" Weighted ", "Requested ", "quotas most", "groups", _number("Requested", 0)),
    _Column("Submitter", "  Floor  ", "most", "users", _floor),
    _Column("Submitter", " Ceiling ", "most", "users", _ceiling),
)


def account_table(
    ads: Sequence[ClassAd], details: Collection[str], arrangement: Arrangement, since: float, now: float
) -> Iterator[str]:
    """The table's lines. Accounts that hold nothing and were last active before `since` are left out."""
    only_quotas = set(details) == {"quotas"}
    if set(details) == {"priority"}:
        arrangement = Arrangement.USERS
    columns = [
        column
        for column in _COLUMNS
        if "all" in details or any(detail in details for detail in column.details.split())
        if column.rows != "groups" or arrangement is not Arrangement.USERS or only_quotas
    ]
    users = [ad for ad in ads if not _is_group(ad) and ad.number("LastUsageTime") >= int(since)]
    with_users = {ad.string("AccountingGroup") for ad in users}
    groups = [
        ad
        for ad in ads
        if _is_group(ad) and arrangement is not Arrangement.USERS
        if only_quotas or ad.number("LastUsageTime") >= int(since) or ad.string("Name") in with_users
    ]
    if arrangement is Arrangement.HIERARCHICAL:
        wanted = {name for ad in groups for name in _lineage(ad)}
        groups = [ad for ad in ads if _is_group(ad) and ad.string("Name").lower() in wanted]
    rows = _arranged(groups, [] if only_quotas else users, arrangement)
    footer = f"Number of users: {len(users)}"
    width = max([len(footer), *(len(ad.string("Name")) for _, ad in rows)])

    def line(name: str, cells: Sequence[str]) -> str:
        padded = (f"{cell:>{len(column.top)}}" for cell, column in zip(cells, columns, strict=True))
        return " ".join([f"{name:<{width}}", *padded])

    indented = arrangement is Arrangement.HIERARCHICAL
    rule = line("-" * width, ["-" * len(column.top) for column in columns])
    yield line("Group" if indented or only_quotas else "", [column.top for column in columns])
    yield line(
        "Name" if only_quotas else "  " * indented + "User Name", [column.bottom for column in columns]
    )
    yield rule
    for name, ad in rows:
        kind = "groups" if _is_group(ad) else "users"
        yield line(
            name, [column.cell(ad, now) if column.rows in (kind, "both") else "" for column in columns]
        )
    yield rule
    total = ClassAd({"LastUsageTime": int(since)})
    for name in ("WeightedResourcesUsed", "WeightedAccumulatedUsage"):
        total[name] = sum(ad.number(name) for ad in users)
    yield line(footer, [column.cell(total, now) if column.totalled else "" for column in columns])


def _is_group(ad: ClassAd) -> bool:
    return ad.boolean("IsAccountingGroup")


def _lineage(group: ClassAd) -> list[str]:
    """The lower-case names of a group's ancestors, from the topmost down, and its own."""
    parts = group.string("Name").lower().split(".")
    return [".".join(parts[: depth + 1]) for depth in range(len(parts))]


def _arranged(
    groups: list[ClassAd], users: list[ClassAd], arrangement: Arrangement
) -> list[tuple[str, ClassAd]]:
    """The rows in order: groups after their parents and in the order of service, users by priority."""
    keys = {ad.string("Name").lower(): ad.number("GroupSortKey") for ad in groups}
    groups = sorted(groups, key=lambda ad: [(keys.get(name, 0.0), name) for name in _lineage(ad)])
    users = sorted(users, key=lambda ad: (ad.number("Priority"), ad.string("Name")))
    if arrangement in (Arrangement.USERS, Arrangement.GROUPS_FIRST):
        return [(ad.string("Name"), ad) for ad in groups + users]
    rows = []
    for group in groups:
        name = group.string("Name")
        rows.append((name, group))
        for user in (ad for ad in users if ad.string("AccountingGroup") == name):
            full = user.string("Name")
            short = full[len(name) + 1 :] if full.lower().startswith(f"{name.lower()}.") else full
            rows.append((f"  {short}" if arrangement is Arrangement.HIERARCHICAL else full, user))
    shown = {group.string("Name") for group in groups}
    return rows + [(ad.string("Name"), ad) for ad in users if ad.string("AccountingGroup") not in shown]

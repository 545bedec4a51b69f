"""condor_userprio: show users' and groups' priorities, usage and quotas, or edit one user's record."""

import time
from collections.abc import Iterator
from typing import Any

from condorlet.classad import ClassAd, decode, is_true, unparse
from condorlet.client.client import Client
from condorlet.client.requests import require_utf8
from condorlet.commands.options.constraints import expression
from condorlet.commands.options.flags import Arguments, Flag, FlagUse, Usage, debug_flag
from condorlet.commands.options.selection import POOL_FLAG, check_name, named_pool
from condorlet.commands.output.formats import FORMAT_FLAGS, chosen_format
from condorlet.commands.output.tables import date, duration, print_lines
from condorlet.commands.output.userprio_table import DETAILS, Arrangement, account_table
from condorlet.proto import services
from condorlet.proto.negotiator_pb2 import AccountEdit, AccountsRequest

_LEASES = {"factor": "priority-factor", "floor": "floor", "ceiling": "ceiling"}
_CANCELLERS = {f"cancel{field}lease": (field, lease) for field, lease in _LEASES.items()}

USAGE = Usage(
    "condor_userprio",
    "[an edit | display options [<user>...]]",
    [
        Flag("resetu|sage", "<user>", "Reset this user's accumulated usage"),
        Flag("reseta|ll", "", "Reset everyone's accumulated usage"),
        Flag("del|ete", "<user>", "Remove this user's record"),
        Flag("setp|rio", "<user> <value>", "Set the real priority"),
        Flag("setf|actor", "<user> <value>", "Set the priority factor"),
        Flag("setfl|oor", "<user> <value>", "Serve this user first, up to this much"),
        Flag("setc|eiling", "<user> <value>", "Let this user hold no more than this; -1 for no limit"),
        Flag("duration", "<seconds>", "Make the new factor, floor or ceiling a lease, which ends by itself"),
        *(Flag(flag, "<user>", f"End the {lease} lease now") for flag, (_, lease) in _CANCELLERS.items()),
        Flag("seta|ccum", "<user> <value>", "Set the accumulated usage, in weighted seconds"),
        Flag("setb|egin", "<user> <value>", "Set the time of first use"),
        Flag("setl|ast", "<user> <value>", "Set the time of last use"),
        Flag("get|reslist", "<user>", "List the slots that this user holds"),
        Flag("all", "", "Every column"),
        Flag("allu|sers", "", "Also those who have used nothing in the last day"),
        Flag("act|ivefrom", "<month> <day> <year>", "Those who have used something since this date"),
        Flag("pri|ority", "", "The priority columns"),
        Flag("u|sage", "", "The usage columns"),
        Flag("q|uotas", "", "The groups' quota columns"),
        Flag("mo|st", "", "The most useful columns, as by default"),
        Flag("fl|at", "", "Do not indent users under their groups"),
        Flag("hi|erarchical", "", "Indent users under their groups"),
        Flag("groupo|rder", "", "Groups first, then users"),
        Flag("groupr|ollup", "", "A group's usage includes its subgroups'"),
        Flag("con|straint", "<expression>", "Only the records for which this is true"),
        Flag("mod|ular", "", "With -long, an ad for each record, as by default"),
        Flag("neg|otiator col|lector", "", "No effect: the records always come from the negotiator"),
        *FORMAT_FLAGS,
        Flag("n|ame", "<negotiator>", "Accepted if it names the pool's negotiator"),
        POOL_FLAG._replace(spellings="po|ol"),
        debug_flag("deb|ug"),
    ],
    lacking="in|putfile leg|acy groupid order sortkey surplus",
)

_SETTERS = {
    "setprio": ("priority", "The priority of {} was set to {:f}"),
    "setfactor": ("factor", "The priority factor of {} was set to {:f}"),
    "setfloor": ("floor", "The floor of {} was set to {:.0f}"),
    "setceiling": ("ceiling", "The ceiling of {} was set to {:.0f}"),
    "setaccum": ("usage", "The Accumulated Usage of {} was set to {:f}"),
    "setbegin": ("first_used", "The Begin Usage Time of {} was set to {:.0f}"),
    "setlast": ("last_used", "The Last Usage Time of {} was set to {:.0f}"),
}
_CLEARERS = {
    "resetusage": ("reset_usage", "The accumulated usage of {} was reset"),
    "resetall": ("reset_all_usage", "The accumulated usage was reset for all users"),
    "delete": ("delete", "The accountant record named {} was deleted"),
}
_DAY = 86400


def main(argv: list[str]) -> int:
    arguments = USAGE.parse(argv)
    edits = [use for use in arguments.given if use.name in _SETTERS | _CLEARERS | _CANCELLERS]
    if edits and (len(edits) > 1 or arguments.words):
        raise USAGE.error("it makes one edit at a time")
    if "duration" in arguments and not (edits and edits[0].name.removeprefix("set") in _LEASES):
        raise USAGE.error("-duration goes with -setfactor, -setfloor or -setceiling")
    if edits:
        edit, done = _edit(edits[0], arguments)
        client = _pool(arguments)
        client.retry(lambda: _negotiator(client).edit_account(edit))
        print(done)
    elif (user := arguments.value("getreslist")) is not None:
        print_lines(_slots_of(_pool(arguments), require_utf8(user)))
    else:
        _show(arguments)
    return 0


def _pool(arguments: Arguments) -> Client:
    client = named_pool(arguments)
    for name in arguments.values("name"):
        check_name(client, "negotiator", name)
    return client


def _negotiator(client: Client) -> services.BlockingNegotiator:
    return client.connect(services.BlockingNegotiator, "negotiator")


def _edit(use: FlagUse, arguments: Arguments) -> tuple[AccountEdit, str]:
    """The request, and what to say once it is done."""
    name = require_utf8(use.values[0]) if use.values else ""
    if use.values and "@" not in name:
        raise USAGE.error(f'it needs the full name of the submitter, such as "{name}@<UID_DOMAIN>"')
    if use.name in _CANCELLERS:
        field, lease = _CANCELLERS[use.name]
        return AccountEdit(name=name, cancel_lease=field), f"Cancelled {lease} lease for {name}"
    value: Any = {}
    if use.name in _SETTERS:
        value = arguments.number(use.name, minimum={"setfactor": 1, "setceiling": -1}.get(use.name, 0))
    field, done = (_SETTERS | _CLEARERS)[use.name]
    if seconds := arguments.integer("duration", minimum=1):
        number = "{:f}" if field == "factor" else "{:.0f}"
        done = f"Set {_LEASES[field]} lease on {{}} to {number} for {seconds} seconds"
    return AccountEdit(name=name, lease_seconds=seconds, **{field: value}), done.format(name, value)


def _show(arguments: Arguments) -> None:
    ad_format = chosen_format(arguments, ["Name"])
    constraints = [expression(text, "-constraint") for text in arguments.values("constraint")]
    since = _active_from(arguments)
    client = _pool(arguments)
    request = AccountsRequest(roll_up="grouprollup" in arguments)
    pages = list(client.stream(lambda: _negotiator(client).accounts(request)))
    now, everyone = pages[0].now, [decode(ad.json) for page in pages for ad in page.ads]
    names = {word.lower() for word in arguments.words}
    ads = [
        ad
        for ad in everyone
        if not names or names & {ad.string("Name").lower(), ad.string("Name").lower().rpartition("@")[0]}
        if all(is_true(constraint.evaluate(ad, None, now)) for constraint in constraints)
    ]
    if ad_format is not None:
        ad_format.print(ads, now)
        return
    if since is None:
        since = 0 if "allusers" in arguments or names else now - _DAY
    details = {use.name for use in arguments.given if use.name in DETAILS} or {"most"}
    has_groups = sum(ad.boolean("IsAccountingGroup") for ad in everyone) > 1
    print(f"Last Priority Update: {date(now)}")
    print_lines(account_table(ads, details, _arrangement(arguments, has_groups), since, now))


def _arrangement(arguments: Arguments, has_groups: bool) -> Arrangement:
    if not has_groups:
        return Arrangement.USERS
    return Arrangement(arguments.which("flat", "hierarchical", "grouporder") or "hierarchical")


def _active_from(arguments: Arguments) -> float | None:
    if (use := arguments.last("activefrom")) is None:
        return None
    try:
        return time.mktime(time.strptime(" ".join(use.values), "%m %d %Y"))
    except (ValueError, OverflowError):
        raise USAGE.error(
            f'-activefrom needs a date such as 3 25 2024, not "{" ".join(use.values)}"'
        ) from None


def _slots_of(client: Client, user: str) -> Iterator[str]:
    constraint = f"(AccountingGroup ?: RemoteUser) == {unparse(user)}"
    slots: list[ClassAd] = list(client.ads("Machine", constraint, ["Name", "EnteredCurrentState"]))
    yield "Resource Name                    Start Time   Match Time"
    yield "-------------                    ----------   ----------"
    for slot in slots:
        began = slot.integer("EnteredCurrentState")
        yield f"{slot.string('Name'):<31} {date(began)} {duration(client.now - began)}"
    yield "-------------                   ------------  ------------"
    yield f"Number of Resources Used: {len(slots)}"

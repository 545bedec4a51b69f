"""condor_status: the slots, and the other ads that the collector holds."""

import math
import re
from collections.abc import Sequence

from condorlet.classad import ClassAd, Expr, as_number
from condorlet.client.client import Client
from condorlet.client.requests import require_utf8
from condorlet.commands.options.constraints import all_of, any_of, equals, expression
from condorlet.commands.options.flags import VERSION_FLAG, Arguments, Flag, Usage, debug_flag
from condorlet.commands.options.selection import POOL_FLAG, named_pool
from condorlet.commands.output.formats import (
    FORMAT_FLAGS,
    PRINT_FORMAT_FLAG,
    AdFormat,
    chosen_format,
    projection_for,
)
from condorlet.commands.output.slot_tables import VIEWS, View
from condorlet.commands.output.tables import WIDE_FLAG, line_limit, print_lines
from condorlet.errors import CondorletError

USAGE = Usage(
    "condor_status",
    "[options] [<node> | <slot>]...",
    [
        Flag("con|straint", "<expression>", "Only the ads for which this is true"),
        Flag("av|ail", "", "The slots that are free"),
        Flag("cl|aimed", "", "The slots that are claimed, with their users"),
        Flag("gpu|s", "", "The slots that have GPUs"),
        Flag("stat|e", "", "Show how long each slot has been in its state"),
        Flag("se|rver", "", "Show each slot's memory and disk"),
        Flag("com|pact", "", "A line for each node"),
        Flag("sl|ot", "", "The slots (the default)"),
        Flag("star|td", "", "The nodes' daemons"),
        Flag("sc|hedd", "", "The schedd"),
        Flag("r|un", "", "The schedd, if it has running jobs"),
        Flag("sub|mitters", "", "The users and groups that have jobs"),
        Flag("n|egotiator", "", "The negotiator"),
        Flag("col|lector", "", "The collector"),
        Flag("an|y", "", "Ads of every type"),
        Flag("subs|ystem", "<type>", "The ads that have this MyType"),
        Flag("dir|ect", "<daemon>", "Only the ads of the daemon with this name or address"),
        Flag("so|rt", "<expression>", "Order by this value; give it again for ties"),
        Flag("li|mit", "<count>", "At most this many ads"),
        Flag("t|otals", "", "Only the summary"),
        WIDE_FLAG,
        *FORMAT_FLAGS,
        PRINT_FORMAT_FLAG,
        Flag("nat|ural", "", "Accepted; slot2 always comes before slot10"),
        Flag("e|xpert", "", "Accepted; messages are always short"),
        POOL_FLAG,
        VERSION_FLAG,
        debug_flag("deb|ug"),
    ],
    lacking="abs|ent annex-name annex-slots ckptsrvr cod data defrag java vm lic|ense m|aster "
    "ads grid broken generic stor|age stati|stics targ|et merge diag|nose healthy aaf",
)

_IDENTITY = ["Name", "Machine", "MyType"]
_SUBSYSTEMS = ("schedd", "startd", "negotiator", "collector")


def main(argv: list[str]) -> int:
    arguments = USAGE.parse(argv)
    view = _view(arguments)
    ad_format = chosen_format(arguments, _IDENTITY[:1])
    order = [expression(text, "-sort") for text in arguments.values("sort")]
    count = max(arguments.integer("limit") or 0, 0) or None
    limit = line_limit(arguments)
    terms = arguments.values("constraint")
    if (path := arguments.value("print-format")) is not None:
        from condorlet.commands.print_format.language import read_print_format
        from condorlet.commands.print_format.printing import records

        form = read_print_format(path, width_truncates=False)
        terms += filter(None, [form.constraint])
        ad_format = ad_format or AdFormat(
            form.projection(_IDENTITY), lambda ads, now: records(form, ads, now, limit) if ads else ()
        )
    constraint = _constraint(arguments, terms, whole_ads=ad_format is not None)
    shown, sorted_by = (
        ad_format.projection if ad_format else view.projection,
        projection_for(order, _IDENTITY),
    )
    projection = [*shown, *sorted_by, *_IDENTITY] if shown and sorted_by else []

    client = named_pool(arguments)
    if (daemon := arguments.value("direct")) is not None:
        constraint = all_of(filter(None, [constraint, _of_daemon(client, view.my_type, daemon)]))
    found = list(client.ads(view.my_type, constraint, list(dict.fromkeys(projection))))
    ads = in_order(found, order, client.now)[:count]
    if ad_format:
        ad_format.print(ads, client.now)
    elif ads:
        if "totals" not in arguments:
            print_lines(view.table(ads, client.now), limit)
        if view.summary:
            print_lines(view.summary.lines(ads))
    return 0


def _view(arguments: Arguments) -> View:
    if subsystem := arguments.value("subsystem"):
        if subsystem.lower() in _SUBSYSTEMS:
            return VIEWS[subsystem.lower()]
        return VIEWS["any"]._replace(my_type=require_utf8(subsystem))
    names = [use.name for use in arguments.given if use.name in VIEWS]
    if clash := [name for name in names if VIEWS[name].my_type != VIEWS[names[0]].my_type]:
        raise USAGE.error(f"-{names[0]} and -{clash[0]} ask for different types of ad")
    # -avail and -slot only choose slots, so they leave the columns to another flag.
    shaping = [name for name in names if name not in ("avail", "slot")]
    return VIEWS["compact" if "compact" in names else shaping[-1] if shaping else "slot"]


def _constraint(arguments: Arguments, given: list[str], whole_ads: bool) -> str:
    terms = given + [view.constraint for name, view in VIEWS.items() if view.constraint and name in arguments]
    if arguments.words:
        terms.append(any_of(equals(key, name) for name in arguments.words for key in ("Name", "Machine")))
    if whole_ads and "compact" in arguments:
        terms.append("DynamicSlot =!= true")
    return all_of(terms)


def _of_daemon(client: Client, my_type: str, daemon: str) -> str:
    """The constraint for one daemon's ads. It sends each change at once, so the collector's copies serve."""
    named = any_of(equals(key, require_utf8(daemon)) for key in ("Name", "Machine", "MyAddress"))
    addresses = {ad.string("MyAddress") for ad in client.ads(my_type, named, ["MyAddress"])}
    if not addresses:
        raise CondorletError(f"Failed to locate {daemon}.\n  `condor_status -any` lists the names.")
    return any_of(equals("MyAddress", address) for address in sorted(addresses))


def in_order(ads: Sequence[ClassAd], order: Sequence[Expr], now: float) -> list[ClassAd]:
    """The ads sorted by the expressions' values, then by machine and name, with slot2 before slot10."""

    def key(ad: ClassAd) -> list[object]:
        values = [_comparable(expr, ad, now) for expr in order]
        return [*values, _natural(ad.string("Machine")), _natural(ad.string("Name")), ad.string("MyType")]

    return sorted(ads, key=key)


def _comparable(expr: Expr, ad: ClassAd, now: float) -> tuple[int, object]:
    value = expr.evaluate(ad, None, now)
    if isinstance(value, str):
        return 2, _natural(value)
    number = as_number(value)
    return (0, 0) if number is None or math.isnan(number) else (1, number)


def _natural(text: str) -> list[tuple[str, int]]:
    return [(word, int(digits or -1)) for word, digits in re.findall(r"([^0-9]*)([0-9]{0,18})", text.lower())]

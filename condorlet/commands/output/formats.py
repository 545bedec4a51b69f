"""The formats that condor_q, condor_status and condor_history share: -long, -json, -af and the like."""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from condorlet import classad
from condorlet.classad import ClassAd, Expr
from condorlet.client.requests import require_utf8
from condorlet.commands.options.flags import Arguments, Flag
from condorlet.commands.output.tables import write

FORMAT_FLAGS = (
    Flag("l|ong", "", "Whole ads; the form is long, new, json, jsonl or xml", options="<form>"),
    Flag("js|on", "", "Whole ads as one JSON list"),
    Flag("jsonl", "", "Whole ads as JSON, one to a line"),
    Flag("x|ml", "", "Whole ads as XML"),
    Flag("at|tributes", "<name,...>", "Only these attributes of whole ads"),
    Flag(
        "auto|format af",
        "<expression>...",
        "These values, a line for each ad: j job id, l labels, h headings, V quoted, r unevaluated, "
        "',' commas, t tabs, n a line each, g gap between ads",
        options="jlhVr,tng",
    ),
    Flag("f|ormat", "<format> <expression>", "This value through a printf format"),
)
PRINT_FORMAT_FLAG = Flag(
    "pr|int-format", "<file>", "The table that this file describes; - for standard input"
)

_XML_HEAD = '<?xml version="1.0"?>\n<!DOCTYPE classads SYSTEM "classads.dtd">\n<classads>\n'


class AdFormat(NamedTuple):
    """A way to print ads other than as a table."""

    projection: list[str]
    """The attributes to ask for; empty for all."""
    text: Callable[[Iterable[ClassAd], float], Iterable[str]]

    def print(self, ads: Iterable[ClassAd], now: float) -> None:
        write(self.text(ads, now))


def chosen_format(arguments: Arguments, identity: Sequence[str]) -> AdFormat | None:
    """The format that the flags ask for, or None for the table. `identity` names an ad's key attributes."""
    fields = _fields_format(arguments, identity) if arguments.last("autoformat", "format") else None
    whole = arguments.last("long", "json", "jsonl", "xml")
    if whole is None:
        return fields
    name = whole.options.lower() or whole.name
    if name not in _WHOLE_FORMATS:
        raise arguments.usage.error(
            f'-long has no form "{whole.options}". It has: {", ".join(_WHOLE_FORMATS)}'
        )
    names = [require_utf8(n) for text in arguments.values("attributes") for n in re.findall(r"[^,\s]+", text)]
    if fields and fields.projection:
        names += [*fields.projection, *identity]
    return AdFormat(names, lambda ads, _: _WHOLE_FORMATS[name](_only(names, ads) if names else ads))


def projection_for(expressions: Iterable[Expr], identity: Sequence[str]) -> list[str]:
    """The attributes that the expressions read; empty, for all, if there is no telling."""
    found = [classad.references(expr) for expr in expressions]
    if any(each.opaque for each in found):
        return []
    return sorted({require_utf8(name) for each in found for name in each.my}) or list(identity)


def _fields_format(arguments: Arguments, identity: Sequence[str]) -> AdFormat:
    from condorlet.commands.output import fields

    chosen: list[fields.Field] = []
    separators = fields.Separators()
    for use in arguments.given:
        if use.name == "autoformat":
            chosen += fields.autoformat_fields(use.values, use.options)
            separators = fields.separators(use.options)
        elif use.name == "format":
            chosen.append(fields.format_field(*use.values))
    projection = projection_for((expr for field in chosen for expr in field.reads), identity)
    return AdFormat(projection, lambda ads, now: fields.records(chosen, separators, ads, now))


def _only(names: Sequence[str], ads: Iterable[ClassAd]) -> Iterator[ClassAd]:
    """The ads with only these attributes. A daemon also sends those that they refer to."""
    wanted = {name.lower() for name in names}
    return (ClassAd({name: item for name, item in ad.items() if name.lower() in wanted}) for ad in ads)


def _listed(opening: str, texts: Iterable[str], closing: str) -> Iterator[str]:
    """The texts as a list in brackets. For no ads there is no output at all, as in HTCondor."""
    before = opening
    for text in texts:
        yield f"{before}\n{text}\n"
        before = ","
    if before != opening:
        yield f"{closing}\n"


def _json_line(ad: ClassAd) -> str:
    # No newline in the text is part of a string: those are escaped.
    return re.sub(r"\n *", "", classad.format_json(ad)) + "\n"


def _new_line(ad: ClassAd) -> str:
    return " ".join(line.strip() for line in classad.format_new(ad).rstrip().split("\n"))


_WHOLE_FORMATS: dict[str, Callable[[Iterable[ClassAd]], Iterable[str]]] = {
    "long": lambda ads: (classad.format_old(ad) + "\n" for ad in ads),
    "new": lambda ads: _listed("{", map(_new_line, ads), "}"),
    "json": lambda ads: _listed("[", map(classad.format_json, ads), "]"),
    "jsonl": lambda ads: map(_json_line, ads),
    "xml": lambda ads: itertools.chain([_XML_HEAD], map(classad.format_xml, ads), ["</classads>\n"]),
}


def peek(ads: Iterator[ClassAd]) -> tuple[bool, Iterator[ClassAd]]:
    """Whether there are any ads, and all of them. It reads the first page, which sets `client.now`."""
    first = list(itertools.islice(ads, 1))
    return bool(first), itertools.chain(first, ads)

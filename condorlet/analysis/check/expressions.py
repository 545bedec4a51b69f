"""Questions about the form of an expression, which the checks share."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from condorlet.analysis.check import attributes
from condorlet.analysis.check.attributes import Kind
from condorlet.classad import ClassAd, Expr, Value, as_number, literal, references
from condorlet.classad.tree import (
    SIDES,
    Chain,
    Elvis,
    FunctionCall,
    ListOf,
    Literal,
    Record,
    Reference,
    Select,
    Unary,
    is_choice,
    is_name,
    unbracketed,
)

EQUAL, UNEQUAL, ORDERED = ("==", "=?="), ("!=", "=!="), ("<", "<=", ">", ">=")
ARITHMETIC = ("+", "-", "*", "/", "%")

_RESULTS = {
    name: kind
    for kind, names in (
        (Kind.NUMBER, "time int real floor ceiling round pow quantize max min sum avg size strcmp stricmp"),
        (Kind.STRING, "string strcat join substr tolower toupper"),
        (Kind.BOOLEAN, "isundefined iserror isstring isinteger member regexp stringlistmember"),
        (Kind.LIST, "split splitslotname splitusername"),
    )
    for name in names.split()
}
_DEEPEST_REFERENCE = 4
_FAR = 1_000_000
_LONGEST_SHOWN = 100


class Comparison(NamedTuple):
    """A comparison of two expressions, with any brackets around its sides removed."""

    left: Expr
    operator: str
    right: Expr
    whole: Expr

    def both_ways(self) -> tuple[tuple[Expr, Expr], tuple[Expr, Expr]]:
        return (self.left, self.right), (self.right, self.left)


def as_comparison(node: Expr) -> Comparison | None:
    node = unbracketed(node)
    if isinstance(node, Chain) and len(node.operands) == 2 and node.operators[0] in EQUAL + UNEQUAL + ORDERED:
        left, right = map(unbracketed, node.operands)
        return Comparison(left, node.operators[0], right, node)
    return None


def comparisons(expr: Expr) -> Iterator[Comparison]:
    return filter(None, (as_comparison(node) for node in expr.walk() if isinstance(node, Chain)))


def is_chain(node: Expr, *operators: str) -> bool:
    return isinstance(node, Chain) and node.operators[0] in operators


def is_call(node: Expr, *keys: str) -> bool:
    return isinstance(node, FunctionCall) and node.key in keys


def key_of(node: Expr) -> str:
    """The lower-case name if the node is just an attribute, with or without a side or a `?:` default."""
    node = unbracketed(node)
    if isinstance(node, Elvis):
        return key_of(node.preferred)
    return node.key if is_name(node) else ""


def names_in(expr: Expr) -> Iterator[Reference | Select]:
    """The attributes that an expression names, less those in nested ads, which have their own scope."""
    pending = [expr]
    while pending:
        node = pending.pop()
        if is_name(node) and (node.side or node.key not in SIDES):
            yield node
        elif not isinstance(node, Record):
            pending.extend(reversed(node.children))


def reads(item: Value | Expr, job: ClassAd) -> frozenset[str]:
    read = references(item, job)
    return read.my | read.target


def counts_tries(item: Value | Expr, job: ClassAd) -> bool:
    return not reads(item, job).isdisjoint(attributes.COUNTERS | attributes.TALLIES)


def measures_time(item: Value | Expr, job: ClassAd) -> bool:
    return references(item, job).volatile or not reads(item, job).isdisjoint(attributes.DURATIONS)


def constant(node: Expr, job: ClassAd) -> int | float | None:
    """The number that an expression always is, if it reads only the user's own attributes; else None."""
    if references(node, job).volatile or any(map(attributes.is_job_attribute, reads(node, job))):
        return None
    value = node.evaluate(job)
    return None if isinstance(value, bool) else as_number(value)


def branches(node: Expr) -> Iterator[Expr]:
    """The expressions that the node chooses among; itself if it makes no choice."""
    node = unbracketed(node)
    if is_choice(node) or isinstance(node, Elvis):
        for branch in node.children[-2:]:
            yield from branches(branch)
    else:
        yield node


def kind_of(node: Expr, job: ClassAd, depth: int = 0) -> Kind | None:
    """The kind of value that an expression gives; None if that cannot be told."""
    kinds = {_plain_kind(branch, job, depth) for branch in branches(node)}
    return kinds.pop() if len(kinds) == 1 else None


def _plain_kind(node: Expr, job: ClassAd, depth: int) -> Kind | None:
    if key := key_of(node):
        if key in attributes.KINDS or key not in job or depth == _DEEPEST_REFERENCE:
            return attributes.KINDS.get(key)
        return kind_of(literal(job[key]), job, depth + 1)
    match node:
        case Literal(bool()) | Unary("!"):
            return Kind.BOOLEAN
        case Literal(int() | float()) | Unary():
            return Kind.NUMBER
        case Literal(str()):
            return Kind.STRING
        case ListOf():
            return Kind.LIST
        case FunctionCall():
            return _RESULTS.get(node.key)
        case Chain() if node.operators[0] in ("&&", "||", *EQUAL, *UNEQUAL, *ORDERED):
            return Kind.BOOLEAN
        case Chain() if node.operators[0] in ARITHMETIC:
            return Kind.NUMBER
    return None


def with_count(job: ClassAd, count: int) -> ClassAd:
    """The job as it would be with every counter at this count."""
    tally = ClassAd(dict.fromkeys(attributes.REASONS, count))
    return ClassAd(dict.fromkeys(attributes.COUNTERS, count) | dict.fromkeys(attributes.TALLIES, tally), job)


def count_limit(comparison: Comparison, job: ClassAd) -> float | None:
    """The number of tries at which the comparison turns."""
    if not counts_tries(comparison.whole, job) or measures_time(comparison.whole, job):
        return None
    return crossing(comparison, lambda count: (with_count(job, count), 0))


def time_limit(comparison: Comparison, job: ClassAd) -> float | None:
    """The seconds after which the comparison turns, on the job's first run."""
    if comparison.operator not in ORDERED or not measures_time(comparison.whole, job):
        return None
    start: Mapping[str, int] = dict.fromkeys(attributes.DATES | attributes.ALLOWANCES, 0)
    first_run = ClassAd(start, with_count(job, 1))
    return crossing(comparison, lambda t: (ClassAd(dict.fromkeys(attributes.DURATIONS, t), first_run), t))


def crossing(comparison: Comparison, state_at: Callable[[int], tuple[ClassAd, int]]) -> float | None:
    """Where a comparison's sides meet, if their difference is linear. `state_at` gives an ad and a time."""
    gaps = []
    # The far point is a whole number of days and of GiB, so that dividing by a unit loses nothing.
    far = _FAR * 86400 * 1024
    for point in (0, far):
        ad, now = state_at(point)
        left, right = (as_number(side.evaluate(ad, ad, now)) for side in (comparison.left, comparison.right))
        if left is None or right is None:
            return None
        gaps.append(left - right)
    if gaps[0] == gaps[1]:
        return None
    point_met = gaps[0] * far / (gaps[0] - gaps[1])
    return round(point_met, 3) if abs(point_met) < 2**62 else None


def shown(item: Expr | str) -> str:
    text = str(item)
    return text if len(text) <= _LONGEST_SHOWN else text[: _LONGEST_SHOWN - 3] + "..."

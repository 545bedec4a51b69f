"""What some attributes of an ad, or some knobs, read when they are evaluated."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from condorlet.classad import ClassAd, Expr, ParseError, References, literal, parse, references
from condorlet.classad.tree import SIDES, FunctionCall, Reference, Subscript

_MOST_COMPUTED = 100
"""A bound on the texts followed, since text given to eval() may call eval() again without end."""


class Reads:
    """The names that some attributes read: in their `own` ad, themselves included, and in the `other` ad."""

    def __init__(self, ad: ClassAd, names: Iterable[str]) -> None:
        self.own = set(names)
        self.other: set[str] = set()
        self.volatile = self.opaque = False
        for value in [ad.get(name) for name in self.own]:
            if isinstance(value, Expr):
                found = references(value, ad)
                self.own |= found.my
                self.other |= found.target
                self.volatile |= found.volatile or found.opaque
                self.opaque |= found.opaque


class KnobReads:
    """What some knobs read, given that they are evaluated in a slot with a job as the target."""

    def __init__(self, *knobs: Expr | None) -> None:
        written = [knob for knob in knobs if knob is not None]
        found = [*map(references, written), *_computed(written, None)]
        self.slot = {name for each in found for name in each.my}
        self.job = {name for each in found for name in each.target}
        self.opaque = any(each.opaque for each in found)
        self.volatile = self.opaque or any(each.volatile for each in found)


def computed_job_names(slot: ClassAd) -> set[str]:
    """The job attributes that a slot names in text for eval() or TARGET[], where it makes that text alone."""
    written = [value for _, value in slot.items() if isinstance(value, Expr)]
    return {name for found in _computed(written, slot) for name in found.target}


def _computed(written: Iterable[Expr], ad: ClassAd | None) -> Iterator[References]:
    pending = [expr for expr in written if references(expr).opaque]
    seen: set[Expr] = set()
    while pending and len(seen) < _MOST_COMPUTED:
        for node in pending.pop().walk():
            if (meant := _meaning(node, ad)) is not None and meant not in seen:
                seen.add(meant)
                pending.append(meant)
                yield references(meant, ad)


def _meaning(node: Expr, ad: ClassAd | None) -> Expr | None:
    match node:
        case FunctionCall(key="eval", arguments=(source,)) if isinstance(text := source.evaluate(ad), str):
            try:
                return parse(text)
            except ParseError:
                return None
        case Subscript(Reference(key=side), index) if side in SIDES:
            return (
                Subscript(node.base, literal(name)) if isinstance(name := index.evaluate(ad), str) else None
            )
    return None

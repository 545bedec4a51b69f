"""What one ad alone says about an expression: the part that it can work out, and the names left open."""

from condorlet.classad import UNDEFINED, ClassAd, Expr, literal
from condorlet.classad.tree import (
    Brackets,
    Chain,
    Conditional,
    Elvis,
    FunctionCall,
    ListOf,
    Literal,
    Record,
    Reference,
    Select,
    Subscript,
    Unary,
    is_constant,
    is_name,
)


def flattened(node: Expr, ad: ClassAd, now: float) -> Expr:
    """An expression with the same value in any match, in which what the ad decides is a constant."""
    if isinstance(node, Literal | Record):
        return node
    if isinstance(node, Reference | Select):
        value = node.evaluate(ad, None, now)
        is_open = value is UNDEFINED and not (isinstance(node, Reference) and ad.get(node.name) is UNDEFINED)
        return node if is_open else literal(value)
    parts = tuple(flattened(child, ad, now) for child in node.children)
    if isinstance(node, Chain):
        rest = _chain(parts, node.operators, now)
    elif isinstance(node, Conditional) and isinstance(truth := _constant(parts[0]), bool):
        return parts[1] if truth else parts[2]
    else:
        rest = _rebuilt(node, parts)
    if not isinstance(rest, ListOf) and all(map(is_constant, parts)):
        return literal(rest.evaluate(None, None, now))
    return rest


def _constant(node: Expr) -> object:
    return node.value if isinstance(node, Literal) else None


def _chain(operands: tuple[Expr, ...], operators: tuple[str, ...], now: float) -> Expr:
    if operators[0] in ("&&", "||"):
        decisive = operators[0] == "||"
        kept = tuple(each for each in operands if _constant(each) is not (not decisive))
        if kept and _constant(kept[0]) is decisive:
            return kept[0]
        if len(kept) == 1 and not is_constant(kept[0]):
            return kept[0]
        if len(kept) > 1:
            return Chain(kept, operators[: len(kept) - 1])
    while len(operands) > 2 and is_constant(operands[0]) and is_constant(operands[1]):
        first = literal(Chain(operands[:2], operators[:1]).evaluate(None, None, now))
        operands, operators = (first, *operands[2:]), operators[1:]
    return Chain(operands, operators)


def _rebuilt(node: Expr, parts: tuple[Expr, ...]) -> Expr:
    match node:
        case FunctionCall():
            return FunctionCall(node.name, parts)
        case Unary():
            return Unary(node.operator, *parts)
        case ListOf():
            return ListOf(parts)
    assert isinstance(node, Brackets | Conditional | Elvis | Subscript)
    return type(node)(*parts)


def names_read(expr: Expr, ad: ClassAd) -> tuple[list[str], list[str]]:
    """The names that the ad has and those that it lacks, as written, followed through its expressions."""
    inside: dict[str, str] = {}
    outside: dict[str, str] = {}
    pending: list[tuple[Expr, frozenset[str]]] = [(expr, frozenset())]
    while pending:
        node, nested = pending.pop()
        if isinstance(node, Select) and node.side == "target":
            outside.setdefault(str(node).lower(), str(node))
        elif isinstance(node, Reference) and node.key in nested:
            continue
        elif is_name(node):
            item = ad.get(node.name)
            if isinstance(item, Expr) and node.key not in inside:
                pending.append((item, frozenset()))
            (outside if item is None else inside).setdefault(node.key, node.name)
        else:
            if isinstance(node, Record):
                nested |= {name.lower() for name in node.names}
            pending.extend((child, nested) for child in reversed(node.children))
    return sorted(inside.values(), key=str.lower), sorted(outside.values(), key=str.lower)

"""The syntax tree. Nodes are immutable, hashable and equal by structure.

A run of operators of one precedence, such as `a || b || c` or `a + b - c`, is one flat Chain, so a tree
is only as deep as its text is nested. Brackets are kept, because HTCondor prints them as written.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, ClassVar, Final, TypeGuard

from condorlet.classad.values import Value, fold

if TYPE_CHECKING:
    from condorlet.classad.ad import ClassAd

    Compiled = Callable[[ClassAd, ClassAd, float, int], Value]
    """A compiled expression. It takes my, target, the time, and the most steps that it may cost."""

PRECEDENCE: Final = {
    operator: level
    for level, operators in enumerate(
        ("||", "&&", "|", "^", "&", "== != =?= =!=", "< <= > >=", "<< >> >>>", "+ -", "* / %"), start=1
    )
    for operator in operators.split()
}
WORD_OPERATORS: Final = {"is": "=?=", "isnt": "=!="}
SIDES: Final = {"my": "my", "self": "my", "target": "target", "other": "target"}
WHOLE_ADS: Final = frozenset({*SIDES, "parent", "root", "toplevel"})
"""The names that stand for an ad itself."""


class _Engine:
    """What expressions and ads call in the layers above them. The package's `__init__` fills it in."""

    evaluate: Callable[..., Value]
    unparse: Callable[[Value | Expr], str]


ENGINE: Final = _Engine()


class Expr:
    """Any expression. `size` counts its nodes and `depth` its levels; `children` are in written order."""

    __slots__ = (
        "_compiled",
        "_compiled_test",
        "_hash",
        "_references",
        "_stored",
        "_test_uses",
        "_text",
        "_uses",
        "children",
        "depth",
        "size",
    )
    __match_args__: ClassVar[tuple[str, ...]] = ()

    def __init__(self, children: tuple[Expr, ...] = ()) -> None:
        size, depth = 1, 0
        for child in children:
            size += child.size
            if child.depth > depth:
                depth = child.depth
        self.children = children
        self.size: int = size
        self.depth: int = depth + 1
        # What other modules of this package have worked out about the node, kept for next time.
        self._compiled: Compiled | None = None
        self._compiled_test: Compiled | None = None
        self._uses = self._test_uses = 0
        self._hash: int | None = None
        self._text: str | None = None
        self._stored: str | None = None
        self._references: Any = None

    def evaluate(self, my: ClassAd | None = None, target: ClassAd | None = None, now: float = 0) -> Value:
        """The value in `my`, matched against `target`, at pool time `now`. Never raises."""
        return ENGINE.evaluate(self, my, target, now)

    def walk(self) -> Iterator[Expr]:
        """This node and all below it, in written order."""
        pending = [self]
        while pending:
            node = pending.pop()
            yield node
            pending.extend(reversed(node.children))

    def _label(self) -> object:
        """What tells this node from another of its class with the same children."""
        return None

    def _outline(self) -> list[object]:
        return [(type(node), node._label(), len(node.children)) for node in self.walk()]

    def __eq__(self, other: object) -> bool:
        if self is other:
            return True
        if not isinstance(other, Expr):
            return NotImplemented
        return hash(self) == hash(other) and self._outline() == other._outline()

    def __hash__(self) -> int:
        if self._hash is None:
            self._hash = hash(tuple(self._outline()))
        return self._hash

    def __str__(self) -> str:
        return ENGINE.unparse(self)

    def __repr__(self) -> str:
        return f"parse({str(self)!r})"

    def __reduce__(self) -> tuple[type[Expr], tuple[object, ...]]:
        return type(self), tuple(getattr(self, field) for field in self.__match_args__)


class Literal(Expr):
    """A constant other than a list or an ad."""

    __slots__ = __match_args__ = ("value",)

    def __init__(self, value: Value) -> None:
        Expr.__init__(self)
        self.value = value

    def _label(self) -> object:
        return repr(self.value)


class Reference(Expr):
    """A reference to an attribute: `name`, or `.name` if absolute. `key` is the name in lower case."""

    __slots__ = ("absolute", "key", "name")
    __match_args__ = ("name", "absolute")
    side = ""

    def __init__(self, name: str, absolute: bool = False) -> None:
        Expr.__init__(self)
        self.name = name
        self.key = fold(name)
        self.absolute = absolute

    def _label(self) -> object:
        return self.key, self.absolute


class Select(Expr):
    """A selection, `base.name`. `side` is "my" for `MY.name`, "target" for `TARGET.name`, or else empty."""

    __slots__ = ("base", "key", "name", "side")
    __match_args__ = ("base", "name")

    def __init__(self, base: Expr, name: str) -> None:
        Expr.__init__(self, (base,))
        self.base = base
        self.name = name
        self.key = fold(name)
        self.side = SIDES.get(base.key, "") if isinstance(base, Reference) and not base.absolute else ""

    def _label(self) -> object:
        return self.key


class Subscript(Expr):
    """A subscript: `base[index]`."""

    __slots__ = __match_args__ = ("base", "index")

    def __init__(self, base: Expr, index: Expr) -> None:
        Expr.__init__(self, (base, index))
        self.base = base
        self.index = index


class Unary(Expr):
    """One of `-`, `+`, `!` and `~`, and its operand."""

    __slots__ = __match_args__ = ("operator", "operand")

    def __init__(self, operator: str, operand: Expr) -> None:
        Expr.__init__(self, (operand,))
        self.operator = operator
        self.operand = operand

    def _label(self) -> object:
        return self.operator


class Chain(Expr):
    """Operands with operators of one precedence between them, applied from the left."""

    __slots__ = __match_args__ = ("operands", "operators")

    def __init__(self, operands: tuple[Expr, ...], operators: tuple[str, ...]) -> None:
        Expr.__init__(self, operands)
        self.operands = operands
        self.operators = operators

    def _label(self) -> object:
        return self.operators


class Conditional(Expr):
    """A conditional: `condition ? then : otherwise`."""

    __slots__ = __match_args__ = ("condition", "then", "otherwise")

    def __init__(self, condition: Expr, then: Expr, otherwise: Expr) -> None:
        Expr.__init__(self, (condition, then, otherwise))
        self.condition = condition
        self.then = then
        self.otherwise = otherwise


class Elvis(Expr):
    """A default value: `preferred ?: fallback`, which binds tighter than any other operator."""

    __slots__ = __match_args__ = ("preferred", "fallback")

    def __init__(self, preferred: Expr, fallback: Expr) -> None:
        Expr.__init__(self, (preferred, fallback))
        self.preferred = preferred
        self.fallback = fallback


class Brackets(Expr):
    """An expression in brackets: `(inner)`."""

    __slots__ = __match_args__ = ("inner",)

    def __init__(self, inner: Expr) -> None:
        Expr.__init__(self, (inner,))
        self.inner = inner


class FunctionCall(Expr):
    """A function call: `name(arguments)`. `key` is the name in lower case."""

    __slots__ = ("arguments", "key", "name")
    __match_args__ = ("name", "arguments")

    def __init__(self, name: str, arguments: tuple[Expr, ...]) -> None:
        Expr.__init__(self, arguments)
        self.name = name
        self.key = fold(name)
        self.arguments = arguments

    def _label(self) -> object:
        return self.key


class ListOf(Expr):
    """A list: `{ items }`."""

    __slots__ = __match_args__ = ("items",)

    def __init__(self, items: tuple[Expr, ...]) -> None:
        Expr.__init__(self, items)
        self.items = items


class Record(Expr):
    """A nested ad: `[ name = value; ... ]`."""

    __slots__ = __match_args__ = ("names", "values")

    def __init__(self, names: tuple[str, ...], values: tuple[Expr, ...]) -> None:
        Expr.__init__(self, values)
        self.names = names
        self.values = values

    def _label(self) -> object:
        return tuple(map(fold, self.names))

    def items(self) -> list[tuple[str, Expr]]:
        return list(zip(self.names, self.values, strict=True))


def is_name(node: Expr) -> TypeGuard[Reference | Select]:
    """Whether the node is an attribute's name, with or without `MY.` or `TARGET.`."""
    return isinstance(node, Reference) or (isinstance(node, Select) and bool(node.side))


def is_constant(expr: Expr) -> bool:
    """Whether the expression is a literal, or a list or an ad of nothing else."""
    return all(isinstance(node, (Literal, ListOf, Record)) for node in expr.walk())


def is_choice(node: Expr) -> bool:
    """Whether the node's three children are a condition and two branches."""
    if isinstance(node, FunctionCall):
        return node.key == "ifthenelse" and len(node.arguments) == 3
    return isinstance(node, Conditional)


def unbracketed(expr: Expr) -> Expr:
    while isinstance(expr, Brackets):
        expr = expr.inner
    return expr


def conjuncts(expr: Expr) -> list[Expr]:
    """The top-level `&&` terms, through brackets, each without brackets of its own."""
    terms = []
    pending = [expr]
    while pending:
        node = unbracketed(pending.pop())
        if isinstance(node, Chain) and node.operators[0] == "&&":
            pending.extend(reversed(node.operands))
        else:
            terms.append(node)
    return terms

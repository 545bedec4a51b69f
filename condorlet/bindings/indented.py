"""What `str()` gives for an ad or an expression: the new syntax, with ads and lists spread over lines."""

from condorlet.classad import Expr, Value
from condorlet.classad.printer import IndentedDialect


def indented(item: Value | Expr) -> str:
    return IndentedDialect().text(item)

"""Evaluates an expression with the evaluator at first, and with compiled code once it is used often."""

from __future__ import annotations

from typing import TYPE_CHECKING, Final

from condorlet.classad.ad import ClassAd
from condorlet.classad.evaluator import NO_AD, NO_TARGET, interpret
from condorlet.classad.limits import LIMIT_ERRORS, MAX_STEPS
from condorlet.classad.state import EvalState
from condorlet.classad.tree import Expr
from condorlet.classad.values import Value, is_true

if TYPE_CHECKING:
    from condorlet.classad.tree import Compiled

_COMPILE_AT_USE: Final = 12
_COMPILED_STEPS: Final = MAX_STEPS // 2


def evaluate(
    item: Value | Expr, my: ClassAd | None, target: ClassAd | None, now: float, key: str = ""
) -> Value:
    """The value of an expression, or of what `my` stores under `key`."""
    if my is None:
        my = NO_AD
    if isinstance(item, Expr):
        opposite = NO_TARGET if target is None else target
        try:
            if compiled := item._compiled or count_use(item, my, opposite):
                return compiled(my, opposite, now, _COMPILED_STEPS)
        except LIMIT_ERRORS:
            pass
        except Exception:
            _discard_compiled(item)
    return interpret(item, key, my, target, EvalState(now))


def count_use(expr: Expr, my: ClassAd, target: ClassAd) -> Compiled | None:
    """Count one use of an expression that has no compiled code, and compile it once it is used often."""
    expr._uses += 1
    if expr._uses == _COMPILE_AT_USE:
        from condorlet.classad.compiler import compile_expr

        expr._compiled = compile_expr(expr, my, target, count_use)
    return expr._compiled


def _discard_compiled(expr: Expr) -> None:
    """Stop using an expression's compiled code, so that a fault in it does not stop all matching."""
    import logging

    logging.getLogger(__name__).exception("compiled code has failed, so its expression is interpreted")
    expr._compiled = expr._compiled_test = None
    expr._uses = expr._test_uses = _COMPILE_AT_USE


def symmetric_match(a: ClassAd, b: ClassAd, now: float = 0) -> bool:
    """Whether each ad's Requirements is true with the other as its target."""
    return accepts(a, b, now) and accepts(b, a, now)


def accepts(my: ClassAd, target: ClassAd, now: float = 0) -> bool:
    """Whether the first ad's Requirements is true with the second as its target."""
    item = my._values.get("requirements")
    if item is None and my.parent is not None:
        item = my.parent._values.get("requirements")
    if isinstance(item, Expr):
        try:
            if test := item._compiled_test or _count_test_use(item, my, target):
                return test(my, target, now, _COMPILED_STEPS) is True
        except LIMIT_ERRORS:
            pass
        except Exception:
            _discard_compiled(item)
        return is_true(interpret(item, "requirements", my, target, EvalState(now)))
    return is_true(my.evaluate("Requirements", target, now))


def _count_test_use(expr: Expr, my: ClassAd, target: ClassAd) -> Compiled | None:
    """As `count_use`, for the code with which `accepts` asks only whether an expression is true."""
    expr._test_uses += 1
    if expr._test_uses == _COMPILE_AT_USE:
        from condorlet.classad.compiler import compile_expr

        expr._compiled_test = compile_expr(expr, my, target, count_use, only_if_true=True)
    return expr._compiled_test

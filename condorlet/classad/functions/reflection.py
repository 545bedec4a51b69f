"""Functions that look at expressions themselves, or choose where to evaluate them."""

from __future__ import annotations

from condorlet.classad.ad import ClassAd, literal
from condorlet.classad.evaluator import value_of
from condorlet.classad.functions import builtin
from condorlet.classad.functions.patterns import matches_any
from condorlet.classad.functions.strings import source_text, to_string
from condorlet.classad.lexer import ParseError
from condorlet.classad.parser import parse_new
from condorlet.classad.run import Run
from condorlet.classad.tree import Expr, Reference, Select
from condorlet.classad.values import ERROR, UNDEFINED, Value


@builtin("debug", "expressions")
def _debug(my: ClassAd, target: ClassAd | None, run: Run, expr: Expr) -> Value:
    return value_of(expr, "", my, target, run)


@builtin("eval", "expressions")
def _eval(my: ClassAd, target: ClassAd | None, run: Run, source: Expr) -> Value:
    text = to_string(run, value_of(source, "", my, target, run))
    if not isinstance(text, str):
        return ERROR
    run.spend(10 + 4 * len(text))
    try:
        return value_of(parse_new(text), "", my, target, run)
    except ParseError:
        return ERROR


@builtin("unparse", "expressions")
def _unparse(my: ClassAd, target: ClassAd | None, run: Run, name: Expr) -> Value:
    if not isinstance(name, (Reference, Select)):
        return ERROR
    item = my._find(name.key) if isinstance(name, Reference) else None
    return "" if item is None else source_text(run, item)


def _unresolved_names(run: Run, item: Value | Expr, ad: ClassAd) -> list[str]:
    """The names that the ad lacks among those that the item reads, in it or through its attributes."""
    names: dict[str, str] = {}
    followed = set()
    pending = [literal(item)]
    while pending:
        node = pending.pop()
        run.spend(2)
        if isinstance(node, Reference) or (isinstance(node, Select) and node.side):
            stored = ad._find(node.key)
            if stored is None:
                names.setdefault(node.key, node.name)
            elif node.key not in followed:
                followed.add(node.key)
                pending.append(literal(stored))
        else:
            pending.extend(reversed(node.children))
    return [names[key] for key in sorted(names) if key != "currenttime"]


@builtin("unresolved", "expressions")
def _unresolved(
    my: ClassAd, target: ClassAd | None, run: Run, name: Expr, pattern: Expr | None = None
) -> Value:
    if not isinstance(name, (Reference, Select)):
        return ERROR
    item = my._find(name.key) if isinstance(name, Reference) else None
    if item is None:
        return UNDEFINED
    names = _unresolved_names(run, item, my)
    run.pay_for_text(sum(map(len, names)))
    if pattern is None:
        return ",".join(names)
    wanted = value_of(pattern, "", my, target, run)
    return matches_any(run, wanted, "i", names) if isinstance(wanted, str) else ERROR


@builtin("evalInEachContext", "expressions")
def _in_each_context(my: ClassAd, target: ClassAd | None, run: Run, expr: Expr, ads: Expr) -> Value:
    contexts = value_of(ads, "", my, target, run)
    if not isinstance(contexts, list):
        return UNDEFINED if contexts is UNDEFINED else ERROR
    # An attribute's name stands for its expression, so that `RequireGPUs` is asked of each GPU in turn.
    if isinstance(expr, Reference) or (isinstance(expr, Select) and expr.side):
        home = target if isinstance(expr, Select) and expr.side == "target" else my
        stored = None if home is None else home._find(expr.key)
        expr = expr if stored is None else literal(stored)
    results: list[Value] = []
    for context in contexts:
        if isinstance(context, ClassAd):
            outer = context._outer[1] if context._outer else None
            results.append(value_of(expr, "", context, outer, run))
        else:
            results.append(UNDEFINED if context is UNDEFINED else ERROR)
    return results


@builtin("countMatches", "expressions")
def _count_matches(my: ClassAd, target: ClassAd | None, run: Run, expr: Expr, ads: Expr) -> Value:
    results = _in_each_context(my, target, run, expr, ads)
    if isinstance(results, list):
        return sum(result is True for result in results)
    return 0 if results is UNDEFINED else ERROR

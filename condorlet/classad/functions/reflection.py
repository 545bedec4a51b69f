"""Functions that look at expressions themselves, or choose where to evaluate them."""

from __future__ import annotations

from condorlet.classad.ad import ClassAd
from condorlet.classad.evaluator import locate, outermost, value_of
from condorlet.classad.functions import builtin
from condorlet.classad.functions.patterns import matches_any
from condorlet.classad.functions.search import compile_pattern
from condorlet.classad.functions.strings import source_text, to_string
from condorlet.classad.lexer import ParseError
from condorlet.classad.parser import parse_new
from condorlet.classad.printer import IndentedDialect
from condorlet.classad.state import EvalState
from condorlet.classad.tree import Expr, FunctionCall, Reference, Select, is_name
from condorlet.classad.values import ERROR, UNDEFINED, Value, is_true

_Binding = tuple["Value | Expr", ClassAd, ClassAd | None]


@builtin("debug", "expressions")
def _debug(my: ClassAd, target: ClassAd | None, state: EvalState, expr: Expr) -> Value:
    return value_of(expr, "", my, target, state)


@builtin("eval", "expressions")
def _eval(my: ClassAd, target: ClassAd | None, state: EvalState, source: Expr) -> Value:
    text = to_string(state, value_of(source, "", my, target, state))
    if not isinstance(text, str):
        return ERROR
    state.charge(10 + 4 * len(text))
    try:
        return value_of(parse_new(text), "", my, target, state)
    except ParseError:
        return ERROR


@builtin("unparse", "expressions")
def _unparse(my: ClassAd, target: ClassAd | None, state: EvalState, name: Expr) -> Value:
    if not isinstance(name, (Reference, Select)):
        return ERROR
    item = my._find(name.key) if isinstance(name, Reference) else None
    return "" if item is None else source_text(state, item, IndentedDialect())


def _binding(
    name: Reference | Select, my: ClassAd, target: ClassAd | None, state: EvalState
) -> _Binding | None:
    """The expression that a name stands for, with the ad that holds it and that ad's target."""
    if name.side != "target" and (found := locate(name.key, my, target, state))[0] is not None:
        return found
    if name.side == "target" and target is None:
        my, target = outermost(my, target)
    if name.side != "my" and target is not None and (item := target._find(name.key)) is not None:
        return item, target, my
    return None


def _unresolved_names(state: EvalState, start: _Binding) -> list[str]:
    """The names that no ad defines, among those that an expression reads directly or through others."""
    names: dict[str, str] = {}
    followed = set()
    pending = [start]
    while pending:
        node, my, target = pending.pop()
        state.charge(2)
        if not isinstance(node, Expr):
            continue
        if not is_name(node):
            pending += [(child, my, target) for child in reversed(node.children)]
        elif (binding := _binding(node, my, target, state)) is None:
            names.setdefault(node.key, node.name)
        elif (id(binding[1]), node.key) not in followed:
            followed.add((id(binding[1]), node.key))
            pending.append(binding)
    return [names[key] for key in sorted(names) if key != "currenttime"]


@builtin("unresolved", "expressions")
def _unresolved(
    my: ClassAd, target: ClassAd | None, state: EvalState, name: Expr, pattern: Expr | None = None
) -> Value:
    if not is_name(name):
        return ERROR
    binding = _binding(name, my, target, state)
    if binding is None:
        return UNDEFINED
    names = _unresolved_names(state, binding)
    state.charge_for_text(sum(map(len, names)))
    if pattern is None:
        return ",".join(names)
    wanted = value_of(pattern, "", my, target, state)
    if not isinstance(wanted, str) or compile_pattern(state, wanted, "i") is None:
        return ERROR
    return matches_any(state, wanted, "i", names) if wanted else False


@builtin("evalInEachContext", "expressions")
def _in_each_context(my: ClassAd, target: ClassAd | None, state: EvalState, expr: Expr, ads: Expr) -> Value:
    # A name stands for its expression, so that `RequireGPUs` is asked of each GPU in turn.
    binding = _binding(expr, my, target, state) if is_name(expr) else None
    if binding is None and is_name(expr) and isinstance(ads, (Reference, Select, FunctionCall)):
        return UNDEFINED  # After looking for the name in vain, HTCondor cannot find the list either.
    item = expr if binding is None else binding[0]
    contexts = value_of(ads, "", my, target, state)
    if not isinstance(contexts, list):
        return UNDEFINED if contexts is UNDEFINED else ERROR
    results: list[Value] = []
    for context in contexts:
        if isinstance(context, ClassAd):
            opposite = context._outer[1] if context._outer else None
            results.append(value_of(item, "", context, opposite, state))
        else:
            results.append(UNDEFINED if context is UNDEFINED else ERROR)
    return results


@builtin("countMatches", "expressions")
def _count_matches(my: ClassAd, target: ClassAd | None, state: EvalState, expr: Expr, ads: Expr) -> Value:
    results = _in_each_context(my, target, state, expr, ads)
    if isinstance(results, list):
        return sum(map(is_true, results))
    return 0 if results is UNDEFINED else ERROR

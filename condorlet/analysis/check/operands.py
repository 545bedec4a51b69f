"""Finds operators and functions that are given the wrong kind of value."""

from collections.abc import Iterator

from condorlet.analysis.check import attributes, expressions
from condorlet.analysis.check.attributes import Kind
from condorlet.analysis.check.checked_job import ROLES, CheckedJob, Role, Rule
from condorlet.analysis.check.expressions import ARITHMETIC, Comparison, is_call, is_chain, kind_of, shown
from condorlet.analysis.check.findings import Code, Finding
from condorlet.classad import UNDEFINED, ClassAd, Expr, functions
from condorlet.classad.tree import Conditional, Elvis, FunctionCall, ListOf, Literal, unbracketed

_LIST_AT = {"max": 0, "min": 0, "sum": 0, "avg": 0, "member": 1}
_TAKE_NO_TEXT = ("isundefined", "iserror", "pow", "quantize")
_TAKE_NAMES = ("eval", "strcat", "join", "ifthenelse")
_STATUSES = "1 is idle, 2 running, 3 removed, 4 completed and 5 held"
_FUNCTIONS = "ifThenElse isUndefined ceiling floor round quantize strcat regexp stringListMember member time"


def check(checked: CheckedJob) -> Iterator[Finding]:
    job = checked.admitted
    for rule in checked.rules:
        yield from _whole(rule, job)
        for node in rule.expr.walk():
            if isinstance(node, FunctionCall):
                yield from _call(node, rule, job)
            if is_chain(node, *ARITHMETIC, "&&", "||") or is_call(node, *_TAKE_NO_TEXT):
                for operand in node.children:
                    if isinstance(text := unbracketed(operand), Literal) and isinstance(text.value, str):
                        yield _text_for_value(text.value, node, rule, job)
            yield from _quoted_arguments(node, rule)
        for comparison in expressions.comparisons(rule.expr):
            yield from _comparison(comparison, rule, job)


def _whole(rule: Rule, job: ClassAd) -> Iterator[Finding]:
    if rule.role is Role.DETAIL or rule.command not in ROLES:
        return
    kind = kind_of(rule.expr, job)
    if any(isinstance(b, Literal) and isinstance(b.value, str) for b in expressions.branches(rule.expr)):
        fix = "Remove the quotes." + " An expression has no units." * (
            kind is not Kind.STRING or "(" in rule.text
        )
        yield Finding(Code.WRONG_TYPE, rule.place, f"{rule.name} is in quotes, so it is only text.", fix)
    elif rule.role is Role.CONDITION and rule.command != "retry_until" and kind is Kind.NUMBER:
        is_truth = all(expressions.constant(b, job) in (0, 1) for b in expressions.branches(rule.expr))
        is_exit_code = expressions.key_of(rule.expr).startswith("exit")
        if not (is_truth or is_exit_code or isinstance(unbracketed(rule.expr), Conditional)):
            message = f"{rule.name} is a number, and any number but 0 is true."
            fix = "Write a comparison, such as time() - EnteredCurrentStatus > 3600."
            yield Finding(Code.WRONG_TYPE, rule.place, message, fix)


def _quoted_arguments(node: Expr, rule: Rule) -> Iterator[Finding]:
    if isinstance(node, ListOf | Elvis) or (isinstance(node, FunctionCall) and node.key not in _TAKE_NAMES):
        is_pattern_first = isinstance(node, FunctionCall) and "regexp" in node.key
        for operand in node.children[is_pattern_first:]:
            if isinstance(operand, Literal) and operand.value in attributes.HISTORY.values():
                yield _quoted_name(str(operand.value), node, rule)


def _argument_counts(key: str) -> range | None:
    if key == "ifthenelse":  # the evaluator's own, like "?"
        return range(3, 4)
    function = functions.find(key)
    return range(function.least, function.most + 1) if function else None


def _call(call: FunctionCall, rule: Rule, job: ClassAd) -> Iterator[Finding]:
    given, counts = len(call.arguments), _argument_counts(call.key)
    if counts is None:
        meant = {"now": "time", "if": "ifThenElse", "isdefined": "!isUndefined"}.get(call.key)
        meant = meant or attributes.closest(call.name, _FUNCTIONS.split(), 0.7)
        message = f"In {rule.name}, there is no function {call.name}(), so the result is an error."
        yield Finding(
            Code.UNKNOWN_NAME, rule.place, message, f"Write {meant}()." if meant else "Check its name."
        )
        return
    at = _LIST_AT.get(call.key)
    if (
        at is not None
        and given > at
        and (given > at + 1 or kind_of(call.arguments[at], job) not in (Kind.LIST, None))
    ):
        words = list(map(str, call.arguments))
        listed = ", ".join([*words[:at], "{" + ", ".join(words[at:]) + "}"])
        message = f"In {rule.name}, {call.name}() takes a list, so {shown(call)} is an error."
        yield Finding(Code.WRONG_ARGUMENTS, rule.place, message, f"Write {call.name}({listed}).")
    elif given not in counts:
        wanted = counts[0] if given < counts[0] else counts[-1]
        message = f"In {rule.name}, {shown(call)} is an error: it has {given} arguments."
        yield Finding(Code.WRONG_ARGUMENTS, rule.place, message, f"Give {call.name}() {wanted}.")


def _is_attribute(text: str, job: ClassAd) -> bool:
    key = text.lower().removeprefix("my.").removeprefix("target.")
    return key in job or key in attributes.OF_MACHINES or attributes.is_job_attribute(key)


def _quoted_name(text: str, where: Expr, rule: Rule) -> Finding:
    message = (
        f'In {rule.name}, "{text}" is in quotes, so {shown(where)} reads those letters and not the attribute.'
    )
    return Finding(Code.QUOTED_NAME, rule.place, message, f"Write {text} with no quotes.")


def _text_for_value(text: str, where: Expr, rule: Rule, job: ClassAd) -> Finding:
    if _is_attribute(text, job):
        return _quoted_name(text, where, rule)
    message = f'In {rule.name}, "{shown(text)}" is text, which makes no sense in {shown(where)}.'
    return Finding(Code.WRONG_TYPE, rule.place, message, "Remove the quotes.")


def _comparison(comparison: Comparison, rule: Rule, job: ClassAd) -> Iterator[Finding]:
    whole = shown(comparison.whole)
    for side, other in comparison.both_ways():
        if isinstance(side, Literal) and side.value is UNDEFINED and comparison.operator in ("==", "!="):
            message = f"In {rule.name}, {whole} is never true or false, only undefined."
            fix = (
                f"Write {'=?=' if comparison.operator == '==' else '=!='} in place of {comparison.operator}."
            )
            yield Finding(Code.WRONG_TYPE, rule.place, message, fix)
        if kind_of(side, job) is not Kind.STRING:
            continue
        text = side.value if isinstance(side, Literal) and isinstance(side.value, str) else ""
        other_kind = kind_of(other, job)
        is_mismatch = other_kind in (Kind.NUMBER, Kind.BOOLEAN)
        # "GPUs" or "Owner" may well be the value of some attribute, but "LastRemoteHost" hardly.
        is_only_a_name = text.lower() in attributes.HISTORY or text.lower().startswith("machineattr")
        is_only_a_name |= text.lower() == "machine" and "remotehost" in str(other).lower()
        if _is_attribute(text, job) and (is_mismatch or is_only_a_name or isinstance(other, Literal)):
            yield _quoted_name(text, comparison.whole, rule)
        elif is_mismatch and other_kind:
            fix = "Remove the quotes." if text else f"Put {shown(other)} in quotes."
            if expressions.key_of(other).endswith("jobstatus"):
                fix = f"Write the status as a number: {_STATUSES}."
            elif expressions.key_of(side).endswith("reason"):
                fix = f"Write {side}Code."
            message = f"In {rule.name}, {whole} compares text with {other_kind.value}."
            yield Finding(Code.WRONG_TYPE, rule.place, message, fix)

"""Finds operators that group otherwise than their writer meant."""

import re
from collections.abc import Iterator

from condorlet.analysis.check import expressions
from condorlet.analysis.check.attributes import Kind
from condorlet.analysis.check.checked_job import CheckedJob, Role, Rule
from condorlet.analysis.check.expressions import ARITHMETIC, as_comparison, is_chain, kind_of, shown
from condorlet.analysis.check.findings import Code, Finding
from condorlet.classad import ClassAd, Expr
from condorlet.classad.tree import Brackets, Chain, Conditional, Elvis, Literal, Unary, is_choice, unbracketed

_FAMILY = re.compile(r"(?:last)?(holdreason|exit)\w*")


def check(checked: CheckedJob) -> Iterator[Finding]:
    for rule in checked.rules:
        yield from _ternaries(rule, checked.admitted)
        yield from _defaults(rule)
        yield from _limits(rule, checked.admitted)


def _ternaries(rule: Rule, job: ClassAd) -> Iterator[Finding]:
    tests = list(_tests(rule.expr)) if rule.role in (Role.CONDITION, Role.REQUIREMENTS) else []
    for node in rule.expr.walk():
        if not (isinstance(node, Conditional) and isinstance(node.condition, Chain)):
            continue
        if any(test is node for test in tests) and any(
            _is_amount(b, job) for b in expressions.branches(node)
        ):
            effect = "so the rule is a number, and any number but 0 is true"
        elif _has_stray_test(node.condition, job):
            effect = "so that is only the test, and no part of the result"
        else:
            continue
        yield Finding(
            Code.TERNARY_PRECEDENCE,
            rule.place,
            f'In {rule.name}, "?" takes all of {shown(node.condition)} as its condition, {effect}.',
            "Put brackets round the choice, (test ? a : b), or write ifThenElse(test, a, b).",
        )


def _tests(node: Expr) -> Iterator[Expr]:
    """The parts of a condition whose truth counts, and not their value."""
    yield (node := unbracketed(node))
    if is_chain(node, "&&", "||") or is_choice(node) or (isinstance(node, Unary) and node.operator == "!"):
        for child in node.children:
            yield from _tests(child)


def _is_amount(node: Expr, job: ClassAd) -> bool:
    return kind_of(node, job) is Kind.NUMBER and not (isinstance(node, Literal) and node.value in (0, 1))


def _has_stray_test(condition: Chain, job: ClassAd) -> bool:
    """Whether a condition is like `1000 + (test)`, `age > (test)` or `1024 * NumJobStarts == 0`."""
    if is_chain(condition, "&&", "||"):
        last = condition.operands[-1]
        return isinstance(last, Chain) and _has_stray_test(last, job)
    ends_in_test = kind_of(condition.operands[-1], job) is Kind.BOOLEAN
    if is_chain(condition, *ARITHMETIC, *expressions.ORDERED) and ends_in_test:
        return True
    left = condition.operands[0]
    if not (is_chain(left, *ARITHMETIC) and isinstance(left.children[0], Literal)):
        return False
    # No count of tries makes the sides meet.
    comparison = as_comparison(condition)
    limit = expressions.count_limit(comparison, job) if comparison else None
    return limit is not None and limit < 1 and (expressions.constant(left.children[0], job) or 0) > 1


def _defaults(rule: Rule) -> Iterator[Finding]:
    for node in rule.expr.walk():
        followed = node.children[:-1] if isinstance(node, Chain) else node.children[:1]
        if not isinstance(node, Chain | Conditional):
            continue
        for operand in followed:
            while isinstance(operand, Chain | Unary):
                operand = operand.children[-1]
            if isinstance(operand, Elvis):
                yield Finding(
                    Code.ELVIS_PRECEDENCE,
                    rule.place,
                    f"In {rule.name}, {shown(node)} depends on the version: in HTCondor 25 the default is "
                    f'{shown(operand.fallback)}, but in 23 it is all that follows the "?:".',
                    f"Write ({shown(operand)}), in brackets.",
                )


def _limits(rule: Rule, job: ClassAd) -> Iterator[Finding]:
    # Among the reasons to leave the queue, success is rightly the one with no limit.
    exempt = unbracketed(rule.expr) if rule.command in ("on_exit_remove", "retry_until") else None
    for node in _unlimited(rule.expr, job):
        if not is_chain(node, "||") or node is exempt:
            continue
        *before, last = node.children
        first, *after = node.children
        for group, others, is_last in ((last, before, True), (first, after, False)):
            if not is_chain(group, "&&"):
                continue
            terms = group.children if is_last else group.children[::-1]
            if bare := _left_out(terms[0], terms[1:], others, rule, job):
                either = " || ".join(map(str, [*others, terms[0]] if is_last else [terms[0], *others]))
                limit = " && ".join(map(str, terms[1:]))
                yield Finding(
                    Code.ONE_SIDED_LIMIT,
                    rule.place,
                    f'In {rule.name}, "&&" binds tighter than "||", so {shown(limit)} does not apply '
                    f"to {shown(bare)}.",
                    f"Write ({either}) && {limit}. If one side is meant, put brackets round that side.",
                )


def _unlimited(node: Expr, job: ClassAd) -> Iterator[Expr]:
    """The parts of a rule, less those in brackets that are joined to a limit on the tries or the age."""
    yield node
    for child in node.children:
        limits = (
            term
            for term in (node.children if is_chain(node, "&&") else ())
            if term is not child and as_comparison(term)
        )
        if not any(expressions.counts_tries(t, job) or "qdate" in expressions.reads(t, job) for t in limits):
            yield from _unlimited(child, job)


def _left_out(
    near: Expr, rest: tuple[Expr, ...], others: list[Expr], rule: Rule, job: ClassAd
) -> Expr | None:
    """An alternative that is the peer of `near`, yet escapes the terms that `near` is joined with."""
    is_limited = any(_is_limit(term, job) for term in rest)
    subjects = _subjects(near)
    narrows = is_limited or any(_subjects(term) - subjects for term in rest)
    for other in others:
        # A full alternative, such as (c && d), shows that its writer knows how the operators group.
        if is_chain(unbracketed(other), "&&") and (isinstance(other, Brackets) or not is_limited):
            continue
        if _is_limit(other, job):
            continue
        is_peer = bool(subjects) and _subjects(other) == subjects
        is_bound = any(each.operator in expressions.ORDERED for each in expressions.comparisons(other))
        if (is_peer and narrows) or (is_limited and not is_bound and not rule.command.startswith("request")):
            return other
    return None


def _is_limit(node: Expr, job: ClassAd) -> bool:
    return expressions.counts_tries(node, job) or expressions.measures_time(node, job)


def _subjects(node: Expr) -> set[str]:
    return {_FAMILY.sub(r"\1", name.key) for name in expressions.names_in(node)}

"""Finds rules that wait for a hold code, a status or an exit code that never comes."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from condorlet.analysis.check import expressions
from condorlet.analysis.check.checked_job import CheckedJob, Rule
from condorlet.analysis.check.expressions import (
    EQUAL,
    UNEQUAL,
    as_comparison,
    constant,
    is_chain,
    key_of,
    shown,
)
from condorlet.analysis.check.findings import Code, Finding
from condorlet.classad import ClassAd, Expr, conjuncts
from condorlet.classad.tree import FunctionCall, ListOf, Unary, unbracketed
from condorlet.lang.codes import JobStatus, Overuse, Reason

_PREFIXES = ("holdreason", "lastholdreason", "vacatereason")
# Later versions of HTCondor add codes, so each range has room to spare.
_REASON_CODES = (range(70), range(1000, 1100))
_OVERUSE_SUBCODES = {0, 101, Overuse.MEMORY, 103, Overuse.DISK}
_OWN_SUBCODES = ("PeriodicHoldSubCode", "OnExitHoldSubCode")
_RANGES = {
    "jobstatus": (range(1, len(JobStatus) + 1), "1 is idle, 2 running, 3 removed, 4 completed and 5 held."),
    "exitcode": (
        range(256),
        "An exit code is from 0 to 255. For a signal, test ExitBySignal and ExitSignal.",
    ),
    "exitsignal": (range(65), "Write the signal's own number, such as 9; 128 more is a shell's exit code."),
}
_OVERUSE = "Over memory is HoldReasonCode == 34 && HoldReasonSubCode == 102; over disk has subcode 104."


class _Test(NamedTuple):
    """A test that an attribute has one of some values, or none of them."""

    key: str
    values: frozenset[float]
    is_wanted: bool


def check(checked: CheckedJob) -> Iterator[Finding]:
    for rule in checked.rules:
        if not rule.is_assumed:
            yield from _visit(rule.expr, {}, rule, checked)


def awaited(expr: Expr, key: str, job: ClassAd) -> set[float]:
    """The values that the expression tests an attribute for."""
    tests = filter(None, (_as_test(node, job) for node in expr.walk()))
    return {value for test in tests if test.key == key and test.is_wanted for value in test.values}


def _as_test(node: Expr, job: ClassAd) -> _Test | None:
    node = unbracketed(node)
    if (comparison := as_comparison(node)) and comparison.operator in EQUAL + UNEQUAL:
        for side, other in comparison.both_ways():
            if key_of(side) and (value := constant(other, job)) is not None:
                return _Test(key_of(side), frozenset([value]), comparison.operator in EQUAL)
    match node:
        case FunctionCall(_, (item, ListOf(items))) if node.key == "member" and key_of(item):
            values = [constant(each, job) for each in items]
            return _Test(key_of(item), frozenset(v for v in values if v is not None), True)
    if is_chain(node, "||"):
        tests = [_as_test(child, job) for child in node.children]
        wanted = [test for test in tests if test and test.is_wanted]
        if len(wanted) == len(tests) and len({test.key for test in wanted}) == 1:
            return _Test(wanted[0].key, frozenset().union(*(test.values for test in wanted)), True)
    return None


def _visit(
    node: Expr, given: Mapping[str, frozenset[float]], rule: Rule, checked: CheckedJob
) -> Iterator[Finding]:
    """The findings in part of a rule. `given` has the values that the terms joined to it by && allow."""
    job = checked.admitted
    if test := _as_test(node, job):
        for value in sorted(test.values):
            if fault := _fault(test, value, given, rule, checked):
                message = f"In {rule.name}, {shown(unbracketed(node))} waits in vain: {fault[0]}."
                yield Finding(Code.IMPOSSIBLE_CODE, rule.place, message, fault[1])
        return
    children = list(node.children)
    if is_chain(node, "&&"):
        children, given = conjuncts(node), dict(given)
        for term in children:
            if (test := _as_test(term, job)) and test.is_wanted:
                given[test.key] = given.get(test.key, test.values) & test.values
    elif isinstance(node, Unary) and node.operator == "!":
        rule = rule._replace(command="")  # what it would fire on is now what it leaves alone
    for child in children:
        yield from _visit(child, given, rule, checked)


def _fault(
    test: _Test, value: float, given: Mapping[str, frozenset[float]], rule: Rule, checked: CheckedJob
) -> tuple[str, str] | None:
    """Why the attribute never has this value, and the fix."""
    key, prefix = test.key, test.key.removesuffix("code").removesuffix("sub")
    if test.is_wanted and given.get(key) == frozenset():
        return "another term wants another value of it at the same time", 'Join the two with "||".'
    # Exit codes on Windows take 32 bits.
    if key in _RANGES and value not in _RANGES[key][0] and abs(value) < 1 << 16:
        return f"it is never {value}", _RANGES[key][1]
    if prefix not in _PREFIXES or prefix == key:
        return None
    if key.endswith("subcode"):
        return _subcode_fault(test, value, given.get(f"{prefix}code"), rule, checked)
    if value in (Overuse.MEMORY, Overuse.DISK):
        return f"{value} is a subcode, and no code", _OVERUSE
    if not any(value in codes for codes in _REASON_CODES):
        is_own = value in (_own_subcodes(checked) or ())
        return f"there is no code {value}", f"Write HoldReasonSubCode == {value}." if is_own else _OVERUSE
    is_released = test.is_wanted and rule.command == "periodic_release"
    if is_released and key == "holdreasoncode" and value == Reason.UserRequest:
        return "policy never releases a hold that a user made", "A hold by the job's own rules has code 3."
    return None


def _subcode_fault(
    test: _Test, value: float, codes: frozenset[float] | None, rule: Rule, checked: CheckedJob
) -> tuple[str, str] | None:
    job = checked.admitted
    is_old_memory_hold = test.is_wanted and value == 0 and Reason.JobOutOfResources in (codes or ())
    if is_old_memory_hold and Overuse.MEMORY not in awaited(rule.expr, test.key, job):
        fix = "Accept subcode 102 as well, or test only the code, which also covers disk (34/104)."
        return (
            "a current pool holds a job that is over memory with 34/102, and only older ones with 34/0",
            fix,
        )
    # A site's rule is for other jobs too. And one for memory often allows for the holds of other pools.
    codes_awaited = awaited(rule.expr, test.key.replace("subcode", "code"), job)
    is_general = rule.is_the_sites or (
        value == Reason.JobOutOfResources and codes is not None and Reason.JobOutOfResources in codes_awaited
    )
    own = None if is_general else _own_subcodes(checked)
    if codes == frozenset([Reason.JobOutOfResources.value]) and value not in _OVERUSE_SUBCODES:
        return f"code 34 never has subcode {value}", _OVERUSE
    if codes == frozenset([Reason.JobPolicy.value]) and own is not None and value not in own:
        fix = f"Set periodic_hold_subcode or on_exit_hold_subcode to {value}."
        return f"none of the job's rules holds it with subcode {value}", fix
    if codes is None and value == Reason.JobOutOfResources and own is not None and value not in own:
        return "34 is a code, and no subcode", _OVERUSE
    return None


def _own_subcodes(checked: CheckedJob) -> set[float] | None:
    """The hold subcodes of the job's own rules; None if they are computed when the job is held."""
    job = checked.admitted
    choices = [b for name in _OWN_SUBCODES if name in job for b in expressions.branches(checked.expr(name))]
    values = [constant(choice, job) for choice in choices]
    return None if None in values else {0, *filter(None, values)}

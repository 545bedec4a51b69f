"""Finds amounts written in the wrong unit. Memory is in MiB, disk in KiB and time in seconds."""

import re
from collections.abc import Iterator

from condorlet.analysis.check import attributes, expressions
from condorlet.analysis.check.checked_job import CheckedJob, Role, Rule
from condorlet.analysis.check.expressions import Comparison, constant, is_call, is_chain, key_of, shown
from condorlet.analysis.check.findings import Code, Finding
from condorlet.classad import ClassAd, Expr, as_number
from condorlet.classad.tree import Chain, ListOf, Literal, unbracketed

_LITTLE_MEMORY = 64
"""In MiB. No slot is this small, and it is a usual number of GiB."""
_LEAST_CREDIBLE_MEMORY = 10
_USUAL_GIB = (12, 16, 24, 32, 48, 64)
"""Other plain numbers from the least credible up may be a small script's honest request."""
_MUCH_MEMORY = 2_000_000
"""In MiB. Hardly a machine has this much, and it is a usual number of KiB."""
_LITTLE_DISK = 65_536
"""In KiB. A smaller request is a usual number of MiB."""
_LEAST_CREDIBLE_DISK = 10_000
"""In KiB. Older files do give plain sizes from here up, and mean them."""
_SECONDS = {"sec": 1, "min": 60, "h": 3600, "day": 86400, "week": 604800}
_STATED = re.compile(
    r"(?<![\w.])(\d{1,9}(?:\.\d+)?)[ -]?(?:(sec)(?:ond)?|(min)(?:ute)?|(h)(?:ou)?r?|(day)|(week))s?\b", re.I
)
_IN_NAME = re.compile(r"(?:(?<=.)(min)(?:ute)?s|(min)utes?|(h)(?:ou)?rs?|(day)s)(?:_|$)", re.I)
_CLAUSE_END = re.compile(r"[;,:#()]\s|[#()]|[.!?](?!\d)")
_OF_DELAY = re.compile(r"(?i)\b(wait|retr[yi]|releas|back[ -]?off|delay|paus|again)")
_OF_LIMIT = re.compile(
    r"(?i)\b(give up|limit|max|cap\b|kill|stop|hold|remov|vacat|evict|abort|allow|time[ -]?out|at most|up to"
    r"|(longer|more) than|exceed)"
)
_OF_RUN_TIME = re.compile(r"(?i)\b(takes?|took|lasts?|runs?|ran|running|needs?)\b")
_KEEP_THE_UNIT = ("max", "min", "int", "ceiling", "floor", "round")
_LIMITS = ("periodic_hold", "periodic_remove", "periodic_vacate")


def check(checked: CheckedJob) -> Iterator[Finding]:
    for rule in checked.rules:
        if rule.is_assumed:
            continue
        if rule.role in (Role.MEMORY, Role.DISK):
            yield from _request(rule, checked.admitted)
        if rule.role is not Role.RANK:
            for comparison in expressions.comparisons(rule.expr):
                yield from _size_limit(rule, comparison, checked.admitted)
        yield from _times(rule, checked)


def _request(rule: Rule, job: ClassAd) -> Iterator[Finding]:
    is_memory = rule.role is Role.MEMORY
    code, unit = (Code.MEMORY_UNITS, "MiB") if is_memory else (Code.DISK_UNITS, "KiB")
    for key, factor in _sizes(rule.expr, job):
        if (other := _unit(key)) != unit and _is_unconverted(factor):
            name, conversion = _spelling(key), "/ 1024" if is_memory else "* 1024"
            message = f"{rule.name} is in {unit}, but {name} is in {other}."
            yield Finding(code, rule.place, message, f"Write {name} {conversion}.")
    is_plain = bool(re.fullmatch(r"[\d.]+", rule.text))
    if isinstance(rule.expr, Literal) and not is_plain:
        return
    for amount in _amounts(rule.expr, job):
        number = rule.text if is_plain else f"{amount:.10g}"
        if is_memory and 0 < amount <= _LITTLE_MEMORY:
            plain_fix = f"Write {number}GB, or {number}MB if that is what you mean."
            fix = f"An expression has no units: for GiB, write {number} * 1024."
        elif is_memory and amount >= _MUCH_MEMORY:
            plain_fix = "Give the unit, as in 8GB."
            fix = "Write the expression in MiB: 8 GiB is 8 * 1024."
        elif not is_memory and 0 < amount < _LITTLE_DISK:
            plain_fix = f"Write {number}GB or {number}MB, or {number}KB if that is what you mean."
            fix = "An expression has no units: multiply MiB by 1024, and GiB by 1024 * 1024."
        else:
            continue
        message = f"{rule.name} is in {unit}, so this asks for {number} {unit}."
        is_small_script = _LEAST_CREDIBLE_MEMORY <= amount <= _LITTLE_MEMORY and amount not in _USUAL_GIB
        is_credible = is_plain and (is_small_script if is_memory else amount >= _LEAST_CREDIBLE_DISK)
        yield Finding(code, rule.place, message, plain_fix if is_plain else fix, is_note=is_credible)
        return


def _amounts(expr: Expr, job: ClassAd) -> Iterator[float]:
    """What a request comes to before anything has been measured."""
    fresh = ClassAd(parent=job)
    for name in ("DiskUsage", "ImageSize", "ExecutableSize", "TransferInputSizeMB"):
        fresh.discard(name)  # these come from files, which may be absent here
    first = as_number(expr.evaluate(fresh))
    fixed = (constant(branch, job) for branch in expressions.branches(expr))
    return (amount for amount in (first, *fixed) if amount is not None)


def _unit(key: str) -> str:
    return "MiB" if key in attributes.MEBIBYTES else "KiB"


def _spelling(key: str) -> str:
    return (attributes.MEBIBYTES | attributes.KIBIBYTES)[key]


def _is_unconverted(factor: float) -> bool:
    return 1 / 50 < abs(factor) < 50


def _sizes(node: Expr, job: ClassAd, factor: float = 1) -> Iterator[tuple[str, float]]:
    """The sizes that make up the node's value, each with what it is multiplied by."""
    for branch in expressions.branches(node):
        if (key := key_of(branch)) in attributes.MEBIBYTES or key in attributes.KIBIBYTES:
            yield key, factor
        elif isinstance(branch, Chain) and is_chain(branch, "*", "/"):
            yield from _scaled(branch, job, factor)
        elif is_chain(branch, "+", "-") or isinstance(branch, ListOf) or is_call(branch, *_KEEP_THE_UNIT):
            for child in branch.children:
                yield from _sizes(child, job, factor)


def _scaled(product: Chain, job: ClassAd, factor: float) -> Iterator[tuple[str, float]]:
    variable = []
    for operator, operand in zip(("*", *product.operators), product.operands, strict=True):
        if number := constant(operand, expressions.with_count(job, 1)):
            factor = factor * number if operator == "*" else factor / number
        elif operator != "*":
            return
        else:
            variable.append(operand)
    for operand in variable:
        yield from _sizes(operand, job, factor)


def _size_limit(rule: Rule, comparison: Comparison, job: ClassAd) -> Iterator[Finding]:
    if comparison.operator not in expressions.ORDERED:
        return
    left, right = (list(_sizes(side, job)) for side in (comparison.left, comparison.right))
    for key, factor in left:
        for other, other_factor in right:
            if _unit(key) != _unit(other) and _is_unconverted(factor / (other_factor or 1)):
                in_kib, in_mib = map(_spelling, (key, other) if _unit(key) == "KiB" else (other, key))
                message = f"In {rule.name}, {in_kib} is in KiB, but {in_mib} is in MiB."
                yield Finding(_code_of(in_kib), rule.place, message, f"Compare it with {in_mib} * 1024.")
    if len(left + right) != 1:
        return
    ((key, _),) = left + right
    limit = expressions.crossing(comparison, lambda size: (ClassAd({key: size}, job), 0))
    if limit is None or limit <= 1:
        return
    is_odd = limit < _LITTLE_MEMORY / 2 or (limit >= _MUCH_MEMORY and key not in attributes.OF_MACHINES)
    if _unit(key) == "KiB" and limit < _LITTLE_DISK:
        fix = "Multiply MiB by 1024, and GiB by 1024 * 1024."
    elif _unit(key) == "MiB" and "memory" in key and is_odd:
        fix = "Write the limit in MiB: 8 GiB is 8 * 1024."
    else:
        return
    unit = _unit(key)
    message = f"{_spelling(key)} is in {unit}, so {shown(comparison.whole)} turns at {limit:.10g} {unit}."
    yield Finding(_code_of(key), rule.place, message, fix)


def _code_of(name: str) -> Code:
    return Code.DISK_UNITS if "disk" in name.lower() else Code.MEMORY_UNITS


def _time_limits(rule: Rule, job: ClassAd) -> list[tuple[Expr, float]]:
    if rule.role is Role.SECONDS:
        found = [(rule.expr, constant(rule.expr, job))]
    else:
        found = [(c.whole, expressions.time_limit(c, job)) for c in expressions.comparisons(rule.expr)]
    return [(expr, seconds) for expr, seconds in found if seconds and seconds > 1]


def _times(rule: Rule, checked: CheckedJob) -> Iterator[Finding]:
    for expr, seconds in _time_limits(rule, checked.admitted):
        comments = _comments(rule, checked)
        if seconds in _stated(rule, checked, comments):
            continue
        stated = _stated(rule, checked, [clause for clause in comments if _speaks_of(clause, rule)])
        # One comment may speak of several rules.
        met = {seconds for other in checked.rules for _, seconds in _time_limits(other, checked.admitted)}
        meant = next(
            (each for each in stated if each / seconds in _SECONDS.values() and each not in met), None
        )
        if meant is None and (rule.role is Role.SECONDS or rule.command in _LIMITS):
            meant = _likely_meant(expr, seconds)
        if meant is None:
            continue
        unit, noun = (3600, "hours") if meant >= 3600 else (60, "minutes")
        said = f"{seconds:.10g} seconds" if seconds % 60 else f"{seconds / 60:.10g} minutes"
        yield Finding(
            Code.TIME_UNITS,
            rule.place,
            f"Times are in seconds, so in {rule.name} the limit is {said}, "
            f"where {meant / unit:.10g} {noun} seems to be meant.",
            f'Write {meant / unit:.10g} * {unit}. If the short time is right, put "# {said}" above the line.',
        )


def _own_attributes(rule: Rule, checked: CheckedJob) -> list[Rule]:
    read = expressions.reads(rule.expr, checked.admitted)
    return [other for other in checked.rules if other.role is Role.CUSTOM and other.name[1:].lower() in read]


def _comments(rule: Rule, checked: CheckedJob) -> list[str]:
    """The clauses of the comments above the rule, and above what went into it."""
    places = [rule.place, *(each.place for each in rule.macros)]
    places += [other.place for other in _own_attributes(rule, checked)]
    return [clause for place in places for clause in _CLAUSE_END.split(checked.comments_above(place))]


def _speaks_of(clause: str, rule: Rule) -> bool:
    """Whether a duration in a comment's clause is plainly the rule's own, and not the job's run time."""
    if _STATED.fullmatch(clause.strip()):
        return True
    if rule.command == "periodic_release":
        return bool(_OF_DELAY.search(clause)) and not _OF_RUN_TIME.search(clause)
    return bool(_OF_LIMIT.search(clause)) and not _OF_DELAY.search(clause)


def _stated(rule: Rule, checked: CheckedJob, comments: list[str]) -> Iterator[float]:
    """The durations that the writer gives in words: in these comments, in the hold's reason or in a name."""
    own, reason = _own_attributes(rule, checked), checked.rule(f"{rule.command}_reason")
    words = "; ".join([*comments, reason.text if reason else ""])
    for number, *units in _STATED.findall(words):
        yield float(number) * _SECONDS["".join(units).lower()]
    named = [(macro.name, macro.value) for macro in rule.macros] + [(other.name, other.text) for other in own]
    for name, text in named:
        found = _IN_NAME.search(name)
        if found and re.fullmatch(r"\d{1,9}(\.\d+)?", text):
            unit = _SECONDS["".join(filter(None, found.groups())).lower()]
            # HOUR = 3600 defines the unit, and is no number of hours.
            if float(text) % unit or (unit == _SECONDS["min"] and name.lower().endswith("s")):
                yield float(text) * unit


def _likely_meant(expr: Expr, seconds: float) -> float | None:
    """The seconds that were probably meant. Hours come in dozens, so 72 * 60 is hardly 72 minutes."""
    for node in expr.walk():
        factors = [n.value for n in map(unbracketed, node.children) if isinstance(n, Literal)]
        if is_chain(node, "*") and 24 in factors and factors.count(60) == 1 and seconds % 86400:
            return seconds * 60
    for count, unit in ((seconds, 3600), (seconds / 60, 60)):
        if 24 <= count <= 336 and count % 12 == 0 and count % 5:
            return seconds * unit
    return None

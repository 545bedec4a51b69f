"""Looks for a description of a machine on which some clauses all hold.

It follows each clause's `&&`, `||`, `!` and conditions down to single tests, and tries guesses on those. The
evaluator has the last word, so a description that is found is right. One that exists may be missed.
"""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from condorlet.analysis.check import attributes
from condorlet.analysis.check.attributes import Kind
from condorlet.analysis.fit.description import GPUS, SIZE_KNOBS, Description, Variable
from condorlet.analysis.fit.guesses import guesses
from condorlet.classad import ClassAd, Expr, Value, as_number, references
from condorlet.classad.tree import WHOLE_ADS, Chain, Literal, Select, Unary, is_choice, is_name, unbracketed

_MOST_TRIALS = 30_000
_MOST_WAYS = 8
"""How many values that pass one test are offered to the tests after it."""
_MOST_PAIRED = 12
_MOST_DEVICES = 1024
_DEEPEST = 40
_TYPES = {Kind.NUMBER: (int, float), Kind.STRING: (str,)}


class Goal(NamedTuple):
    """An expression that must be true, or else false, for a job on a slot."""

    expr: Expr
    job: ClassAd
    slot: ClassAd
    resources: Mapping[str, str]
    """The resources that the job asks for, by lower-case name."""
    device: str = ""
    """The resource against whose devices it is evaluated, in place of the slot."""
    wanted: bool = True

    def names(self) -> dict[Variable, str]:
        """What it reads of the machine."""
        found = {}
        for node in _nodes(self.expr, self.job):
            if is_name(node) and _is_the_machines(node, node.key, self.job):
                variable = Variable.of(node.name, self.resources)
                name = node.name[len(node.name) - len(variable.key) :]
                if self.device:
                    variable, name = Variable(self.device, node.key), node.name
                found[variable] = attributes.OF_MACHINES.get(variable.key, name)
        return found

    def machine(self, description: Description) -> ClassAd:
        return ClassAd(description.properties(self.device)) if self.device else description.ad(self.slot)

    def is_met(self, description: Description, now: float) -> bool:
        value = as_number(self.expr.evaluate(self.job, self.machine(description), now))
        return value is not None and bool(value) == self.wanted


def _nodes(expr: Expr, job: ClassAd) -> Iterator[Expr]:
    """The nodes of the expression, and of the job's attributes that it reads."""
    items = (job.get(key) for key in sorted(references(expr, job).my))
    for each in (expr, *(item for item in items if isinstance(item, Expr))):
        yield from each.walk()


def _is_the_machines(node: Expr, key: str, job: ClassAd) -> bool:
    if isinstance(node, Select):
        return node.side == "target"
    if key in job or key in WHOLE_ADS:
        return False
    return key in attributes.OF_MACHINES or not attributes.is_job_attribute(key)


class Search:
    """One search, which changes only the variables that are free, and gives up after a while."""

    def __init__(self, is_free: Callable[[Variable, Goal], bool], now: float) -> None:
        self._is_free = is_free
        self._now = now
        self._trials = 0

    def first(self, goals: Sequence[Goal], start: Description, kept: Sequence[Goal]) -> Description | None:
        """A description that meets the goals, and still meets those that are `kept`."""
        return next(self._all(goals, start, kept, 0), None)

    def _all(
        self, goals: Sequence[Goal], start: Description, kept: Sequence[Goal], depth: int
    ) -> Iterator[Description]:
        stack = [iter([start])]
        while stack:
            if (found := next(stack[-1], None)) is None:
                stack.pop()
            elif (done := len(stack) - 1) == len(goals):
                yield found
            else:
                stack.append(self._ways(goals[done], found, [*kept, *goals[:done]], depth))

    def _ways(
        self, goal: Goal, start: Description, kept: Sequence[Goal], depth: int
    ) -> Iterator[Description]:
        """The descriptions that meet the goal: first `start`, if it does."""
        self._trials += 1
        if self._trials > _MOST_TRIALS or depth > _DEEPEST:
            return
        if goal.is_met(start, self._now):
            yield start
        if not (routes := _routes(goal)):
            yield from itertools.islice(self._by_guessing(goal, start, kept), _MOST_WAYS)
        for route in routes:
            found = self._all(route, start, kept, depth + 1)
            yield from (each for each in found if each is not start and goal.is_met(each, self._now))

    def _by_guessing(self, goal: Goal, start: Description, kept: Sequence[Goal]) -> Iterator[Description]:
        machine = goal.machine(start)
        nodes = (node for node in _nodes(goal.expr, goal.job) if node is not goal.expr)
        pairs = [(node.evaluate(goal.job, machine, self._now), node) for node in nodes]
        # What the job alone decides is the likelier guess.
        pairs.sort(key=lambda pair: bool(goal._replace(expr=pair[1]).names()))
        seen = [value for value, _ in pairs]
        is_timed = references(goal.expr, goal.job).volatile
        is_denial = not goal.wanted or (isinstance(goal.expr, Chain) and "!" in goal.expr.operators[0])
        options = []
        for variable, name in goal.names().items():
            if self._is_free(variable, goal):
                is_property = variable.resource and not goal.device
                present = machine.evaluate(f"{variable.resource}_{name}" if is_property else name)
                values = {
                    repr(value): value
                    for value in guesses(seen, present, is_timed=is_timed, is_denial=is_denial)
                }
                suited = [each for each in values.values() if _suits(each, variable) and each != present]
                options.append([(variable, name, value) for value in suited])
        singles = ([change] for each in options for change in each)
        together = itertools.product(*(each[:_MOST_PAIRED] for each in options)) if len(options) > 1 else ()
        for changes in itertools.chain(singles, together):
            self._trials += 1
            if self._trials > _MOST_TRIALS:
                return
            trial = start
            for change in changes:
                trial = trial.with_value(*change)
            if all(each.is_met(trial, self._now) for each in (goal, *kept)):
                yield trial


def _suits(value: Value, variable: Variable) -> bool:
    if not variable.key:
        most = _MOST_DEVICES if variable.resource == GPUS else 2**53
        return type(value) is int and (variable.resource in SIZE_KNOBS) <= value <= most
    kind = attributes.KINDS.get(variable.key) if variable.key in attributes.OF_MACHINES else None
    return kind not in _TYPES or type(value) in _TYPES[kind]


def _routes(goal: Goal) -> list[list[Goal]]:
    """The alternative ways to meet a goal, each a list of smaller goals. There is none for a single test."""

    def part(expr: Expr, wanted: bool = goal.wanted) -> Goal:
        return goal._replace(expr=expr, wanted=wanted)

    match node := unbracketed(goal.expr):
        case Unary("!", operand):
            return [[part(operand, not goal.wanted)]]
        case Chain(operands, (("&&" | "||") as operator, *_)):
            parts = list(map(part, operands))
            return [parts] if (operator == "&&") == goal.wanted else [[each] for each in parts]
        case Chain((left, Literal(bool(truth))), (("==" | "=?=" | "!=" | "=!=") as operator,)):
            return [[part(left, (truth == goal.wanted) != ("!" in operator))]]
    if is_choice(node):
        condition, then, otherwise = node.children
        return [[part(condition, True), part(then)], [part(condition, False), part(otherwise)]]
    if is_name(node) and node.side != "target" and isinstance(item := goal.job.get(node.key), Expr):
        return [[part(item)]]
    return [] if node is goal.expr else [[part(node)]]

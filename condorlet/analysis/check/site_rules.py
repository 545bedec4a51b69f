"""Reads the site's own rules for the mistakes that a job's may have, and finds policy that it freezes."""

import contextlib
import dataclasses
from collections.abc import Iterator

from condorlet.analysis.check import attributes, awaited_codes, expressions, operands, precedence, units
from condorlet.analysis.check.checked_job import ROLES, CheckedJob, Role, Rule, command_of
from condorlet.analysis.check.findings import Code, Finding
from condorlet.classad import ClassAd, Expr, references, unparse
from condorlet.errors import CondorletError, Place
from condorlet.lang.config.edits import Edit
from condorlet.lang.config.transforms import load_transforms

_CHANGING = frozenset(attributes.HISTORY | attributes.DATES) - {"qdate"}
_MISSPELT = 0.9


def check(checked: CheckedJob) -> Iterator[Finding]:
    if not checked.site.is_given:
        return
    rules = [
        _rule(f"periodic_{action.lower()}", knob, expr, checked.site.place(knob) or checked.queue)
        for action in ("Hold", "Release", "Remove")
        for knob, expr in checked.site.periodic(action).items()
    ]
    for place, edit, job in _edits(checked):
        command = command_of(f"my.{edit.name}")
        if edit.expr is None or command not in ROLES:
            continue
        if edit.command == "EVALSET":
            yield from _frozen(checked, _rule(command, edit.name, edit.expr, place), job)
        elif ROLES[command] is Role.CONDITION:
            rules.append(_rule(command, edit.name, edit.expr, place))
    own = dataclasses.replace(checked, rules=[rule._replace(is_the_sites=True) for rule in rules], macros={})
    for reader in (precedence.check, units.check, operands.check, awaited_codes.check, _misspellings):
        yield from reader(own)


def _rule(command: str, name: str, expr: Expr, place: Place) -> Rule:
    return Rule(command, name, ROLES[command], expr, str(expr), place, (), is_assumed=False)


def _edits(checked: CheckedJob) -> list[tuple[Place, Edit, ClassAd]]:
    """Each edit that the site makes to the job, with its transform's place and the job before it."""
    job, made = checked.ad.copy(), []
    for transform in load_transforms(checked.site.config.scoped("SCHEDD")):
        place = checked.site.place(f"JOB_TRANSFORM_{transform.name}") or checked.queue

        def keep(edit: Edit, place: Place = place) -> None:
            made.append((place, edit, job.copy()))

        with contextlib.suppress(CondorletError):  # the schedd will say so
            transform.apply(job, job.integer("QDate"), keep)
    return made


def _frozen(checked: CheckedJob, rule: Rule, job: ClassAd) -> Iterator[Finding]:
    changing = expressions.reads(rule.expr, job) & _CHANGING
    if rule.role is Role.CONDITION:
        is_frozen = bool(changing) or references(rule.expr, job).volatile
    elif rule.role in (Role.MEMORY, Role.DISK, Role.AMOUNT):
        # Sites pin HTCondor's default requests on purpose, and those read the usage too.
        own = checked.rule(rule.command)
        written = {name.key for each in (rule, own) if each for name in expressions.names_in(each.expr)}
        is_frozen = bool((changing & written) - {"diskusage"})
    else:
        return
    if is_frozen:
        value = expressions.shown(unparse(rule.expr.evaluate(job, None, job.integer("QDate"))))
        name = attributes.OF_JOBS.get(min(changing, default=""), "the time")
        message = f"EVALSET works out {rule.name} once, at submit. It stays {value}, whatever {name} becomes."
        fix = f"Write SET. To build on the job's own, first write: COPY {rule.name} Own{rule.name}"
        yield Finding(Code.FROZEN_POLICY, rule.place, message, fix)


def _misspellings(checked: CheckedJob) -> Iterator[Finding]:
    """A site's rule may read what only other jobs have, so only a name that is nearly known counts."""
    for rule in checked.rules:
        for name in expressions.names_in(rule.expr):
            key = name.key
            if attributes.is_job_attribute(key) or key in checked.admitted or key in attributes.OF_MACHINES:
                continue
            meant = attributes.closest(key, attributes.OF_JOBS.values(), _MISSPELT)
            if meant and abs(len(meant) - len(key)) <= 1:
                message = f"{rule.name} reads {name}, which no job has, so it is undefined."
                yield Finding(Code.UNKNOWN_NAME, rule.place, message, f"Did you mean {meant}?")

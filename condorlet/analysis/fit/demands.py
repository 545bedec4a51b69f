"""What jobs ask of a node, as goals for the search."""

import contextlib
import itertools
import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from condorlet.analysis.check import attributes
from condorlet.analysis.fit import growth
from condorlet.analysis.fit.description import GPUS, SIZE_KNOBS
from condorlet.analysis.fit.search import Goal
from condorlet.classad import ClassAd, Expr, conjuncts, literal, parse, references, unparse
from condorlet.errors import CondorletError
from condorlet.lang.config import Config
from condorlet.lang.config.transforms import load_transforms
from condorlet.lang.submit import Description
from condorlet.lang.submit.rules.requirements import is_resource_name
from condorlet.model.job_terms import runs_beside_schedd
from condorlet.model.resources import request_of
from condorlet.startd.scripted.launcher import CONTAINER_ABILITIES

_NEEDED_AT_MATCH = re.compile(r"\$\$\(([A-Za-z_]\w*)\)", re.ASCII)
_FILLED_IN = ("assigned", "condorscratchdir", "dollar")
_NUMBER = re.compile(r"(?<![\w.])\d{1,18}(?:\.\d+)?")
_AMOUNTS = ("request", "transformbody_", "retryrequest", "maxrequest", "nextrequest")
_RULES = ("require", "periodicrelease", "onexit")
_NEVER_MATTER = {"transferinputsizemb", "diskusage", "qdate", "enteredcurrentstatus"}
"""What differs from job to job, and counts only through a request."""
_OFTEN = 1000
_SPELLINGS = {name.lower(): name for name in (*SIZE_KNOBS, GPUS)}


class Demand(NamedTuple):
    """A job that stands for others, as it was submitted and as the site's transforms leave it."""

    submitted: ClassAd
    job: ClassAd
    key: object
    """What it has in common with a job that asks the same."""


def demands(description: Description, config: Config, slot: ClassAd, now: float) -> list[Demand]:
    """Of the jobs that ask alike but for their amounts, those that ask for the most of each resource."""
    transforms = load_transforms(config.scoped("SCHEDD"))
    largest: dict[object, tuple[float, Demand]] = {}
    for cluster in description.clusters(itertools.count(1).__next__):
        for submitted in cluster.jobs:
            job = submitted.flattened()
            for transform in transforms:
                with contextlib.suppress(CondorletError):  # the schedd will say so
                    transform.apply(job, now)
            if runs_beside_schedd(job):
                continue
            form, amounts = _form(job), _amounts(job, slot, now)
            for name, amount in amounts.items():
                if amount > largest.get((form, name), (-math.inf,))[0]:
                    largest[form, name] = amount, Demand(submitted, job, (form, *amounts.items()))
    return list({demand.key: demand for _, demand in largest.values()}.values())


def _form(job: ClassAd) -> frozenset[tuple[str, str]]:
    """All that decides which machines suit the job, but for the amounts that it asks for."""
    names = {key for name in job if (key := name.lower()).startswith((*_AMOUNTS, *_RULES))}
    names |= {key for name in names for key in references(job[name], job).my}
    form = {("$$", name) for name in _needed_at_match(job)}
    for key in names - _NEVER_MATTER:
        item = job.get(key, "")
        is_amount = key.startswith(_AMOUNTS) and not (key.startswith("request") and isinstance(item, str))
        form.add((key, _NUMBER.sub("#", unparse(item)) if is_amount else unparse(item)))
    return frozenset(form)


def _amounts(job: ClassAd, slot: ClassAd, now: float) -> dict[str, float]:
    """By attribute, a figure that is larger for the job that asks for more, at first or on a later try."""
    amounts = {"": 0.0}
    for name, item in job.items():
        if name.lower().startswith(_AMOUNTS):
            amounts[name] = job.number(name, target=slot, now=now)
            amounts[f"{name} as written"] = sum(map(float, _NUMBER.findall(unparse(item))))
    return amounts


def _needed_at_match(job: ClassAd) -> list[str]:
    """The machine's attributes that the job names in a `$$()` with no fallback."""
    texts = (
        item if isinstance(item, str) else unparse(item)
        for _, item in job.items()
        if isinstance(item, Expr | str)
    )
    names = (name for text in texts if "$$(" in text for name in _NEEDED_AT_MATCH.findall(text))
    return [name for name in names if name not in job and not name.lower().startswith(_FILLED_IN)]


def resources_of(job: ClassAd, slot: ClassAd, now: float) -> dict[str, str]:
    """The resources that the job asks for, and those that any job may test, by lower-case name."""
    read = references(job.get("Requirements", True), job).target
    names = (name[len("Request") :] for name in job if name.lower().startswith("request"))
    asked = (
        name
        for name in names
        if is_resource_name(name)
        and not read.isdisjoint((name.lower(), f"available{name.lower()}"))
        and not isinstance(job.evaluate(f"Request{name}", slot, now), str)
    )
    return {name.lower(): name for name in asked} | _SPELLINGS


def goals(demand: Demand, slot: ClassAd, now: float, config: Config) -> Iterator[Goal]:
    """What must hold on the slot for each try of the job to start there."""
    job, resources = demand.job.copy(), resources_of(demand.job, slot, now)
    sizes: list[growth.Sizes] = [
        {name: job.number(f"Request{name}", target=slot, now=now) for name in resources.values()}
    ]
    if request := request_of(job, slot, now):
        sizes.append(request.rounded)
    if growing := growth.growing(job, resources.values()):
        sizes += growth.sizes_taken(demand.submitted, growing, config)
    whole = Goal(literal(True), job, slot, resources)
    tested = set()
    for name in resources.values():
        if not 0 < (most := max(size.get(name, 0) for size in sizes)) < 2**62:
            continue
        yield whole._replace(expr=parse(f"TARGET.{name} >= {math.ceil(most)}"))
        if name in growing:
            job[f"Request{name}"] = math.ceil(most)
        if f"Require{name}" in job and not config.get(f"MACHINE_RESOURCE_{name}"):
            tested.add(f"available{name.lower()}")
            for clause in conjuncts(literal(job[f"Require{name}"])):
                yield whole._replace(expr=clause, device=name)
    for clause in conjuncts(literal(job.get("Requirements", True))):
        goal = whole._replace(expr=clause)
        if tested.isdisjoint(references(clause, job).target) and _is_for_the_node(goal):
            yield goal
    for name in _needed_at_match(job):
        yield whole._replace(expr=parse(f"isString(TARGET.{name}) || TARGET.{name} isnt undefined"))


def later_tries(first: list[Goal]) -> Iterator[list[Goal]]:
    """The goals of a job that has failed once, and of one that has failed often, if they are different."""
    counters = {
        key for goal in first for key in references(goal.expr, goal.job).my if key in attributes.COUNTERS
    }
    for count in (1, _OFTEN) if counters else ():
        job = ClassAd(dict.fromkeys(counters, count), first[0].job)
        yield [goal._replace(job=job) for goal in first]


def _is_for_the_node(goal: Goal) -> bool:
    """Whether describing a node is the way to meet the clause: not waiting, nor installing a program."""
    read, keys = references(goal.expr, goal.job), {variable.key for variable in goal.names()}
    if "deferraltime" in read.my or "hasfiletransferpluginmethods" in keys:
        return False
    if not keys:
        return not read.volatile and read.my.isdisjoint(attributes.HISTORY)
    has_image = any(name in goal.job for name in ("ContainerImage", "DockerImage"))
    return not (has_image and keys <= {name.lower() for name in CONTAINER_ABILITIES})

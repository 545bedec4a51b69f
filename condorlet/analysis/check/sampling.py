"""Picks the jobs to check: one for each form of policy, and those with its least and greatest numbers."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from condorlet.analysis.check.checked_job import ROLES, command_of
from condorlet.lang.macros import Macro, Macros
from condorlet.lang.submit.statements import Batch

PER_JOB = ("process", "procid", "step", "row", "itemindex")

_ALSO_POLICY = re.compile(
    r"(retry_)?request_\w+|max_retries|success_exit_code|checkpoint_exit_code|job_machine_attrs\w*|hold"
    r"|accounting_group\w*|my\..*"
)
_NUMBER = re.compile(r"(?<![\w.])\d{1,18}(?:\.\d+)?")
STRING = re.compile(r'"(?:[^"\\]|\\.)*+"')
_FIRST_PROCS = 100
"""How many jobs are looked at, besides the last, where the policy depends on the job's number."""


class Sample(NamedTuple):
    batch: Batch
    """A batch that holds just this job."""
    jobs: int
    """How many jobs have a policy of this form, which is the policy without its numbers."""
    is_typical: bool
    """True for one sample of each form."""


class _Variant(NamedTuple):
    batch: Batch
    row: int
    live: dict[str, str]
    numbers: tuple[float, ...]


def is_policy(name: str) -> bool:
    command = command_of(name)
    return command in ROLES or bool(_ALSO_POLICY.fullmatch(command))


def choose(batches: Sequence[tuple[Batch, Macros]]) -> Iterator[Sample]:
    forms: dict[str, list[_Variant]] = {}
    jobs: Counter[str] = Counter()
    for batch, macros in batches:
        for text, row, live, count in _policies(batch, macros):
            # Of a string, only this much can be a mistake in one job and not in the next.
            text = STRING.sub(lambda string: '"."' if "." in string[0] else '""', text)
            form = _NUMBER.sub("#", text)
            forms.setdefault(form, []).append(
                _Variant(batch, row, live, tuple(map(float, _NUMBER.findall(text))))
            )
            jobs[form] += count
    for form, variants in forms.items():
        typical = max(variants, key=lambda variant: variant.numbers)
        chosen = {typical.numbers: typical}
        for column in zip(*(variant.numbers for variant in variants), strict=True):
            if min(column) < max(column):
                extremes = (variants[column.index(pick(column))] for pick in (max, min))
                chosen |= {variant.numbers: variant for variant in extremes if variant.numbers not in chosen}
        for variant in chosen.values():
            yield Sample(_one_job(variant), jobs[form], variant is typical)


def _one_job(variant: _Variant) -> Batch:
    queue, definitions = variant.batch
    numbers = {name: Macro(name, variant.live[name]) for name in PER_JOB if name in variant.live}
    return Batch(queue._replace(repeats=1, rows=range(variant.row, variant.row + 1)), numbers | definitions)


def _policies(batch: Batch, macros: Macros) -> Iterator[tuple[str, int, dict[str, str], int]]:
    """Each policy's text, with the row and the macros of a job that has it, and how many jobs do."""
    queue, variables = batch.queue, [variable.lower() for variable in batch.queue.variables]
    template = _template(batch)
    macros.live.update(zip(variables, queue.values(queue.rows[0]), strict=True))
    read = macros.trace(template, queue.place).reads
    numbered = [name for name in PER_JOB if name in read and name not in macros and name not in variables]
    columns = [index for index, name in enumerate(variables) if name in read]
    # The first job for each set of values that the policy reads.
    firsts: dict[tuple[str, ...], int] = {(): 0} if not columns else {}
    counts: Counter[int] = Counter({0: queue.size} if not columns else {})
    for index, row in enumerate(queue.rows if columns else ()):
        values = queue.values(row)
        proc = firsts.setdefault(tuple(values[column] for column in columns), index * queue.repeats)
        counts[proc] += queue.repeats
    more = [*range(min(queue.size, _FIRST_PROCS)), queue.size - 1] if numbered else []
    for proc in sorted({*counts, *more}):
        index, step = divmod(proc, queue.repeats)
        row = queue.rows[index]
        numbers = dict(zip(PER_JOB, map(str, (proc, proc, step, row, row)), strict=True))
        live = {name: numbers[name] for name in numbered}
        macros.live.update(zip(variables, queue.values(row), strict=True), **live)
        yield macros.expand(template, queue.place), row, live, counts[proc]


def _template(batch: Batch) -> str:
    """The commands that make the policy. Of the custom attributes, only those that something names."""
    names = [name for name in (*batch.definitions, *map(str.lower, batch.queue.variables)) if is_policy(name)]
    words = set(re.findall(r"\w+", " ".join(macro.value for macro in batch.definitions.values()).lower()))
    words |= {"accountinggroup"}
    kept = (name for name in names if not command_of(name).startswith("my.") or name[len("my.") :] in words)
    return "\n".join(f"{name} = $({name})" for name in kept)

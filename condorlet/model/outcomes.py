"""Scripted outcomes: what a job does in place of running its program, and how its ad carries them."""

from __future__ import annotations

import dataclasses
import json
import math
import signal
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, get_args

from condorlet.classad import ClassAd
from condorlet.errors import CondorletError, InputError
from condorlet.lang.submit.settings import KIB, MIB, Setting

ATTRIBUTE = "ScriptedOutcomes"
NODES_ATTRIBUTE = "ScriptedNodes"
"""The attribute of a DAG's manager that holds the outcomes of its nodes."""

_LARGEST_CODE = 2**31 - 1
_LARGEST_SIZE = 2**50
_MOST_CPUS = 100_000
_LONGEST_RUN = 100 * 365 * 86400


class BadOutcome(CondorletError, ValueError):
    """An outcome that no job could have."""


def _check_whole(what: str, value: object, least: int, most: int) -> None:
    if isinstance(value, bool) or not isinstance(value, int) or not least <= value <= most:
        raise BadOutcome(f"{what} must be a whole number from {least} to {most}, not {value!r}.")


def _is_amount(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < math.inf


@dataclass(frozen=True)
class Exit:
    """The program exits with this code."""

    code: int

    def __post_init__(self) -> None:
        _check_whole("An exit code", self.code, 0, 255)


@dataclass(frozen=True)
class Signal:
    """The program dies of this signal."""

    number: int

    def __post_init__(self) -> None:
        _check_whole("A signal", self.number, 1, signal.NSIG - 1)


@dataclass(frozen=True)
class Evicted:
    """The job starts, and its node takes the slot back."""


@dataclass(frozen=True)
class NodeLost:
    """The job starts, and its node's startd crashes. The node comes back without its jobs."""


@dataclass(frozen=True)
class Held:
    """The node has the job held with these codes. With one such as 13, failed input, the job never starts."""

    code: int
    subcode: int = 0
    reason: str = ""

    def __post_init__(self) -> None:
        _check_whole("A hold code", self.code, 0, _LARGEST_CODE)
        _check_whole("A hold subcode", self.subcode, -_LARGEST_CODE, _LARGEST_CODE)
        if not isinstance(self.reason, str):
            raise BadOutcome(f"A hold reason must be text, not {self.reason!r}.")


@dataclass(frozen=True)
class Uses:
    """The program uses this much, then exits with 0 unless it is stopped for outgrowing its slot.

    A size is text such as "3G", or a number: MiB of memory and KiB of disk, as in a submit file.
    """

    memory: str | float | None = None
    disk: str | float | None = None

    def __post_init__(self) -> None:
        if self.memory is None and self.disk is None:
            raise BadOutcome('Uses needs a size, such as Uses(memory="3G") or Uses(disk="10G").')
        _ = self.memory_kib, self.disk_kib

    @property
    def memory_kib(self) -> int:
        return _kib("Uses", "memory", self.memory, MIB)

    @property
    def disk_kib(self) -> int:
        return _kib("Uses", "disk", self.disk, KIB)


@dataclass(frozen=True)
class Overuses:
    """The program uses a little more "memory" or "disk" than its slot has, however large that is."""

    resource: str = "memory"

    def __post_init__(self) -> None:
        if self.resource not in ("memory", "disk"):
            raise BadOutcome(f'Overuses takes "memory" or "disk", not {self.resource!r}.')


def _kib(outcome: str, name: str, size: str | float | None, unit: int) -> int:
    if size is None:
        return 0
    try:
        amount = Setting(name, size.strip(), None).quantity(unit) if isinstance(size, str) else size
    except InputError:
        amount = None
    if amount is None or not _is_amount(amount) or amount * unit / KIB > _LARGEST_SIZE:
        bare = "MiB" if unit == MIB else "KiB"
        raise BadOutcome(
            f'{outcome}({name}={size!r}) is no size. Write one such as "3G", or a number of {bare}.'
        )
    return math.ceil(amount * unit / KIB)


@dataclass(frozen=True, kw_only=True)
class Runs:
    """The program runs this long in pool time, not counting suspensions, and `then` happens.

    Meanwhile it holds `memory`, a size as in `Uses`, and keeps `cpus` busy: a hung program has 0.
    """

    days: float = 0
    hours: float = 0
    minutes: float = 0
    seconds: float = 0
    memory: str | float | None = None
    cpus: float = 1
    then: Outcome = Exit(0)

    def __post_init__(self) -> None:
        for name in ("days", "hours", "minutes", "seconds"):
            if not _is_amount(value := getattr(self, name)):
                raise BadOutcome(f"Runs({name}={value!r}) is no length of time. Give a number, 0 or more.")
        if self.duration > _LONGEST_RUN:
            raise BadOutcome("Runs cannot last more than 100 years.")
        if not _is_amount(self.cpus) or self.cpus > _MOST_CPUS:
            raise BadOutcome(f"Runs(cpus={self.cpus!r}) must be a number from 0 to {_MOST_CPUS}.")
        _ = self.memory_kib
        _check_outcome(self.then)

    @property
    def memory_kib(self) -> int:
        return _kib("Runs", "memory", self.memory, MIB)

    @property
    def duration(self) -> float:
        """The run's length in seconds, without that of `then`."""
        return ((self.days * 24 + self.hours) * 60 + self.minutes) * 60 + self.seconds


Outcome = Exit | Signal | Evicted | NodeLost | Held | Uses | Overuses | Runs

_KINDS: dict[str, type[Outcome]] = {kind.__name__: kind for kind in get_args(Outcome)}


def _check_outcome(item: object) -> None:
    if type(item) not in _KINDS.values():
        hint = f" Add the brackets: {item.__name__}(...)." if isinstance(item, type) else ""
        raise BadOutcome(f"{item!r} is no outcome. The outcomes are {', '.join(_KINDS)}.{hint}")


def script(job: ClassAd, outcomes: Sequence[Outcome]) -> None:
    """Have the job play these in place of its program: the nth at its nth placement, the last ever after."""
    if not isinstance(outcomes, Sequence) or not outcomes:
        raise BadOutcome(f"A script is a list of one or more outcomes, such as [Exit(0)], not {outcomes!r}.")
    for outcome in outcomes:
        _check_outcome(outcome)
    job[ATTRIBUTE] = json.dumps([_plain(outcome) for outcome in outcomes], separators=(",", ":"))


def is_scripted(job: ClassAd) -> bool:
    return ATTRIBUTE in job


def script_of(job: ClassAd) -> list[Outcome]:
    """The job's outcomes. Raises BadOutcome if the attribute is not as `script` wrote it."""
    try:
        first, *rest = map(_outcome, json.loads(job.string(ATTRIBUTE)))
    except (ValueError, TypeError, KeyError, RecursionError):
        raise BadOutcome(f"The job's {ATTRIBUTE} is no list of outcomes.") from None
    return [first, *rest]


def _plain(outcome: Outcome) -> list[Any]:
    values = {field.name: getattr(outcome, field.name) for field in dataclasses.fields(outcome)}
    if isinstance(outcome, Runs):
        values = {"seconds": outcome.duration, "then": _plain(outcome.then)}
        values |= {"memory": outcome.memory, "cpus": outcome.cpus}
    return [type(outcome).__name__, values]


def _outcome(plain: list[Any]) -> Outcome:
    name, values = plain
    if "then" in values:
        values["then"] = _outcome(values["then"])
    return _KINDS[name](**values)

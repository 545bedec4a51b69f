"""Scripted outcomes: what a job does in place of running its program, and how its ad carries them."""

from __future__ import annotations

import dataclasses
import datetime
import json
import math
import signal
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, get_args

from condorlet.classad import ClassAd
from condorlet.errors import CondorletError, InputError
from condorlet.lang.durations import parse_duration
from condorlet.lang.submit.settings import KIB, MIB, Setting

ATTRIBUTE = "ScriptedOutcomes"
NODES_ATTRIBUTE = "ScriptedNodes"
"""The attribute of a DAG's manager that holds the outcomes of its nodes."""

_LARGEST_CODE = 2**31 - 1
_LARGEST_SIZE = 2**50
_MOST_CPUS = 100_000
_CREDIBLE_CHECKPOINTS = 1000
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
class _Timed:
    days: float = 0
    hours: float = 0
    minutes: float = 0
    seconds: float = 0

    def __post_init__(self) -> None:
        kind = type(self).__name__
        for name in ("days", "hours", "minutes", "seconds"):
            if not _is_amount(value := getattr(self, name)):
                raise BadOutcome(f"{kind}({name}={value!r}) is no length of time. Give a number, 0 or more.")
        if self.duration > _LONGEST_RUN:
            raise BadOutcome(f"{kind} cannot last more than 100 years.")

    @property
    def duration(self) -> float:
        """The length in seconds, without that of `then`."""
        return ((self.days * 24 + self.hours) * 60 + self.minutes) * 60 + self.seconds


@dataclass(frozen=True, kw_only=True)
class Trap(_Timed):
    """The program catches the signal that tells it to leave, takes this long to save, and ends as `then`.

    With `signal` it catches only that one, and dies of any other.
    """

    signal: int | None = None
    then: Exit | Signal = Exit(0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.signal is not None:
            _check_whole("A signal", self.signal, 1, signal.NSIG - 1)
        if self.signal in (signal.SIGKILL, signal.SIGSTOP):
            raise BadOutcome("No program can trap SIGKILL or SIGSTOP.")
        if not isinstance(self.then, Exit | Signal):
            raise BadOutcome(f"A Trap ends with an Exit or a Signal, not {self.then!r}.")


@dataclass(frozen=True, kw_only=True, repr=False)
class Stage(_Timed):
    """An outcome that takes time, and is followed by another."""

    memory: str | float | None = None
    disk: str | float | None = None
    cpus: float = 1
    trap: Trap | None = None
    then: Outcome = Exit(0)

    def __post_init__(self) -> None:
        super().__post_init__()
        kind = type(self).__name__
        if not _is_amount(self.cpus) or self.cpus > _MOST_CPUS:
            raise BadOutcome(f"{kind}(cpus={self.cpus!r}) must be a number from 0 to {_MOST_CPUS}.")
        if not isinstance(self.trap, Trap | None):
            raise BadOutcome(f"{kind}(trap={self.trap!r}) takes a Trap, such as Trap(minutes=2).")
        _ = self.memory_kib, self.disk_kib
        _check_outcome(self.then)
        if isinstance(self.then, Asks):
            raise BadOutcome("A function gives an attempt's whole outcome, so it cannot follow another.")

    def __repr__(self) -> str:
        values = ((field.name, getattr(self, field.name)) for field in dataclasses.fields(self))
        shown = (f"{name}={value!r}" for name, value in values if value or name not in ("disk", "trap"))
        return f"{type(self).__name__}({', '.join(shown)})"

    @property
    def memory_kib(self) -> int:
        return _kib(type(self).__name__, "memory", self.memory, MIB)

    @property
    def disk_kib(self) -> int:
        return _kib(type(self).__name__, "disk", self.disk, KIB)


@dataclass(frozen=True, kw_only=True, repr=False)
class Runs(Stage):
    """The program runs this long in pool time, not counting suspensions, and `then` happens.

    Meanwhile it holds `memory` and `disk`, sized as in `Uses`, and keeps `cpus` busy: a hung program has 0.
    """


@dataclass(frozen=True, kw_only=True, repr=False)
class Work(Stage):
    """The program has this much to do over all its attempts, and keeps only what a checkpoint has saved.

    It writes one after each `checkpoint_every`: text such as "4h", a timedelta, or seconds. If the job has a
    checkpoint_exit_code, it then exits with that. The rest is as for `Runs`.
    """

    checkpoint_every: str | datetime.timedelta | float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.interval * _CREDIBLE_CHECKPOINTS < self.duration and _is_amount(self.checkpoint_every):
            raise BadOutcome(
                f"checkpoint_every={self.checkpoint_every!r} is in seconds, which makes thousands of "
                'checkpoints. Give the unit, as in "4h" or "30s".'
            )
        if any(isinstance(stage, Work) for stage in stages(self.then)):
            raise BadOutcome("Work is all that a job has to do, so no more Work can follow it.")

    @property
    def interval(self) -> float:
        """The seconds of work between checkpoints; infinity if there are none."""
        every = self.checkpoint_every
        if every is None:
            return math.inf
        if isinstance(every, datetime.timedelta):
            every = every.total_seconds()
        try:
            seconds = parse_duration(every) if isinstance(every, str) else every
        except InputError:
            seconds = 0
        if not _is_amount(seconds) or seconds < 1:
            raise BadOutcome(
                f"checkpoint_every={self.checkpoint_every!r} must be a time of a second or more, "
                'such as "4h" or "90m".'
            )
        return seconds


@dataclass(frozen=True)
class Asks:
    """The node asks a test's function for the attempt's outcome, by its number, through a Unix socket."""

    socket: str
    function: int

    def __post_init__(self) -> None:
        if not (isinstance(self.socket, str) and isinstance(self.function, int)):
            raise BadOutcome("Asks takes a path and a number.")


Outcome = Exit | Signal | Evicted | NodeLost | Held | Uses | Overuses | Runs | Work | Asks

_KINDS: dict[str, type[Outcome]] = {kind.__name__: kind for kind in get_args(Outcome)}


def _check_outcome(item: object) -> None:
    if type(item) not in _KINDS.values():
        hint = f" Add the brackets: {item.__name__}(...)." if isinstance(item, type) else ""
        if isinstance(item, Trap):
            hint = " Give it to Runs or Work, as trap=Trap(...)."
        kinds = ", ".join(name for name, kind in _KINDS.items() if kind is not Asks)
        raise BadOutcome(f"{item!r} is no outcome. The outcomes are {kinds}.{hint}")


def stages(outcome: Outcome) -> Iterator[Runs | Work]:
    while isinstance(outcome, Runs | Work):
        yield outcome
        outcome = outcome.then


def ending(outcome: Outcome) -> Outcome:
    """What the outcome comes to, once its time has passed."""
    while isinstance(outcome, Runs | Work):
        outcome = outcome.then
    return outcome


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


def _plain(outcome: Outcome | Trap) -> list[Any]:
    if not isinstance(outcome, _Timed):
        values = {field.name: getattr(outcome, field.name) for field in dataclasses.fields(outcome)}
        return [type(outcome).__name__, values]
    values = {"seconds": outcome.duration, "then": _plain(outcome.then)}
    if isinstance(outcome, Trap):
        values["signal"] = outcome.signal
    else:
        values |= {"memory": outcome.memory, "cpus": outcome.cpus}
        if outcome.disk is not None:
            values["disk"] = outcome.disk
        if outcome.trap:
            values["trap"] = _plain(outcome.trap)
    if isinstance(outcome, Work) and outcome.checkpoint_every is not None:
        values["checkpoint_every"] = f"{outcome.interval:f}s"
    return [type(outcome).__name__, values]


def _outcome(plain: list[Any]) -> Outcome:
    name, values = plain
    if "then" in values:
        values["then"] = _outcome(values["then"])
    if "trap" in values:
        _, trap = values["trap"]
        values["trap"] = Trap(**{**trap, "then": _outcome(trap["then"])})
    return _KINDS[name](**values)

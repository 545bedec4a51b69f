"""One job that stands for all those with its policy: its ad, and the lines that the ad came from."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from condorlet.analysis.check.site import SiteConfig
from condorlet.classad import ClassAd, Expr, literal
from condorlet.errors import Place
from condorlet.lang.macros import Macro
from condorlet.lang.submit import Origin
from condorlet.lang.submit.commands import COMMANDS, main_name


class Role(Enum):
    CONDITION = auto()  # of the job alone
    REQUIREMENTS = auto()
    RANK = auto()
    MEMORY = auto()
    DISK = auto()
    AMOUNT = auto()
    SECONDS = auto()
    DETAIL = auto()  # a reason, a subcode
    CUSTOM = auto()


ROLES = {
    command: role
    for role, commands in (
        (Role.CONDITION, "periodic_hold periodic_release periodic_remove periodic_vacate"),
        (Role.CONDITION, "on_exit_hold on_exit_remove retry_until leave_in_queue"),
        (Role.REQUIREMENTS, "requirements"),
        (Role.RANK, "rank"),
        (Role.MEMORY, "request_memory retry_request_memory retry_request_memory_max"),
        (Role.DISK, "request_disk retry_request_disk"),
        (Role.AMOUNT, "request_cpus request_gpus"),
        (Role.SECONDS, "allowed_job_duration allowed_execute_duration"),
        (Role.DETAIL, "periodic_hold_reason periodic_hold_subcode on_exit_hold_reason on_exit_hold_subcode"),
    )
    for command in commands.split()
}


def command_of(name: str) -> str:
    """The command that a macro stands for: `+PeriodicHold` does what `periodic_hold` does."""
    command = main_name(name.lower().removeprefix("my."))
    is_the_attribute = command == name.lower().removeprefix("my.") and "_" in command
    return command if command in COMMANDS and not is_the_attribute else name.lower()


class Rule(NamedTuple):
    """An expression as the user wrote it."""

    command: str
    name: str
    """The command's name as it is spelt in the file."""
    role: Role
    expr: Expr
    text: str
    place: Place
    macros: tuple[Macro, ...]
    """The file's own macros that went into the expression."""
    is_assumed: bool
    """Whether the expression reads a macro whose value is a guess."""
    is_the_sites: bool = False


@dataclass(frozen=True)
class CheckedJob:
    site: SiteConfig
    ad: ClassAd
    origins: list[Origin]
    admitted: ClassAd
    """The ad after the site's transforms."""
    rules: list[Rule]
    macros: Mapping[str, Macro]
    used: frozenset[str]
    """The macros that some line of the file reads."""
    lines: Mapping[str, list[str]]
    """The lines of each file that was read, by the file's name."""
    queue: Place
    jobs: int

    def rule(self, *commands: str) -> Rule | None:
        """The rule of the first of these commands that the file has."""
        return next((rule for command in commands for rule in self.rules if rule.command == command), None)

    def place(self, *commands: str) -> Place:
        """The place of the first of these commands that the file has; else that of its queue statement."""
        places = {command_of(name): macro.place for name, macro in self.macros.items()}
        return next(filter(None, map(places.get, commands)), self.queue)

    def expr(self, attribute: str) -> Expr:
        return literal(self.admitted.get(attribute, False))

    def policy(self) -> Iterator[Expr]:
        """Every expression of the job's or the site's that may act on the job."""
        for name in ("Hold", "Release", "Remove"):
            yield from self.periodic(name)
        yield from map(self.expr, ("PeriodicVacate", "OnExitHold", "OnExitRemove", "Requirements"))

    def periodic(self, action: str) -> list[Expr]:
        """The job's rule for "Hold", "Release" or "Remove", and then the site's."""
        return [self.expr(f"Periodic{action}"), *self.site.periodic(action).values()]

    def comments_above(self, place: Place | None) -> str:
        found: list[str] = []
        for line in reversed(self.lines.get(place.source, [])[: place.line - 1] if place else []):
            if not re.match(r"\s*#", line):
                break
            found.append(line)
        return " ".join(reversed(found))

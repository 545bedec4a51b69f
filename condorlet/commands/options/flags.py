"""Command lines in HTCondor's style: one or two dashes, abbreviations, and options after a colon.

USAGE = Usage(
    "condor_rm",
    "[options] <cluster | cluster.proc | owner>...",
    [
        Flag("const|raint", "<expression>", "Only the jobs for which this is true"),
        Flag("l|ong", "", "Whole ads"),
        Flag("auto|format af", "<attribute>...", "Print these attributes", options="jlh"),
    ],
    lacking="addr",
)
arguments = USAGE.parse(argv)
if "long" in arguments: ...
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from condorlet.errors import CondorletError


class UsageError(CondorletError):
    """The command line makes no sense."""


class Flag(NamedTuple):
    """One flag of a command."""

    spellings: str
    """The flag's names, separated by spaces, the main one first. "|" marks the shortest abbreviation."""
    takes: str
    """A word for each value: "<a> <b>" takes two, "<a>..." all up to the next flag, "[<a>]" one or none."""
    summary: str
    options: str = ""
    """What may follow a colon, as -help shows it. Empty if nothing may."""

    @property
    def name(self) -> str:
        return self.spellings.split()[0].replace("|", "")


class FlagUse(NamedTuple):
    """One use of a flag."""

    name: str
    values: list[str]
    options: str
    position: int
    """How many plain words came before the flag."""


class Arguments:
    """A parsed command line. Flags go by their full names, with no dash."""

    def __init__(self, usage: "Usage", given: list[FlagUse], words: list[str]) -> None:
        self.usage = usage
        self.given = given
        self.words = words
        """The arguments that are neither a flag nor a flag's value."""

    def __contains__(self, name: str) -> bool:
        return self.last(name) is not None

    def last(self, *names: str) -> FlagUse | None:
        """The last use of any of these flags."""
        return next((use for use in reversed(self.given) if use.name in names), None)

    def which(self, *names: str) -> str:
        """The name of the last of these flags to be used; empty if none was."""
        return use.name if (use := self.last(*names)) else ""

    def values(self, name: str) -> list[str]:
        """The values of every use of the flag, in order."""
        return [value for use in self.given if use.name == name for value in use.values]

    def value(self, name: str) -> str | None:
        values = self.values(name)
        return values[-1] if values else None

    def integer(self, name: str, minimum: float = -math.inf) -> int | None:
        if (text := self.value(name)) is None:
            return None
        try:
            number = int(text)
        except ValueError:
            raise self.usage.error(f'{self.usage.dashed(name)} needs a whole number, not "{text}"') from None
        if abs(number) >= 1 << 63:
            raise self.usage.error(f"{self.usage.dashed(name)} cannot be as large as {text}")
        if number < minimum:
            raise self.usage.error(f"{self.usage.dashed(name)} must be at least {minimum}, not {text}")
        return number

    def number(self, name: str, minimum: float = -math.inf) -> float | None:
        if (text := self.value(name)) is None:
            return None
        try:
            number = float(text)
        except ValueError:
            number = math.nan
        if not math.isfinite(number):
            raise self.usage.error(f'{self.usage.dashed(name)} needs a number, not "{text}"')
        if number < minimum:
            raise self.usage.error(f"{self.usage.dashed(name)} must be at least {minimum}, not {text}")
        return number


_HELP = Flag("h|elp", "", "Show this and exit")
VERSION_FLAG = Flag("v|ersion", "", "Show the version and exit")


def debug_flag(spelling: str = "d|ebug") -> Flag:
    """HTCondor's -debug, which only adds to standard error. Put it last, so that it takes no abbreviation."""
    return Flag(spelling, "", "Accepted; there is no debugging output", options="<levels>")


class Usage:
    """A command's flags. Where an abbreviation fits several, the first in the table has it."""

    def __init__(self, command: str, synopsis: str, flags: Sequence[Flag], lacking: str = "") -> None:
        """`lacking` has the spellings of HTCondor's flags that condorlet does not have."""
        self.command = command
        self._is_ours = command.startswith("condorlet ")
        self.synopsis = synopsis
        self.flags = [*flags, _HELP]
        self.lacking = [Flag(spelling, "", "") for spelling in lacking.split()]

    def parse(
        self, argv: Sequence[str], is_word: Callable[[str, Arguments], bool] = lambda _word, _so_far: False
    ) -> Arguments:
        """Raises UsageError. For -help and -version, prints the answer and raises SystemExit(0).

        `is_word` may claim an argument that begins with a dash as a plain word.
        """
        parsed = Arguments(self, [], [])
        rest = list(reversed(argv))
        while rest:
            word = rest.pop()
            if word == "--":
                parsed.words += reversed(rest)
                break
            if _is_flag(word) and not is_word(word, parsed):
                parsed.given.append(self._take(word, rest, len(parsed.words)))
            else:
                parsed.words.append(word)
        if VERSION_FLAG.name in parsed:
            from condorlet.client.version import version_text

            print(version_text())
            raise SystemExit(0)
        return parsed

    def parse_flags(self, argv: Sequence[str]) -> Arguments:
        """As `parse`, for a command that takes no plain words."""
        if words := (parsed := self.parse(argv)).words:
            ours, theirs = f'"{words[0]}" is not one of its flags', f'unexpected argument "{words[0]}"'
            raise self.error(ours if self._is_ours else theirs)
        return parsed

    def has(self, word: str) -> bool:
        """Whether the word is one of the flags, spelt in full."""
        return any(_spells(word.removeprefix("-").removeprefix("-"), f) for f in self.flags + self.lacking)

    def flag_for(self, word: str) -> Flag | None:
        """The flag that a word of a command line stands for, if any."""
        try:
            return self._find(word.removeprefix("-").removeprefix("-")) if _is_flag(word) else None
        except UsageError:
            return None

    def help(self) -> str:
        import textwrap

        names = [f"  {self._shown(flag)}  " for flag in self.flags]
        margin = " " * min(max(map(len, names)), 38)
        lines = [f"Usage: {self.command} {self.synopsis}", ""]
        for name, flag in zip(names, self.flags, strict=True):
            if len(name) > len(margin):
                lines.append(name.rstrip())
                name = ""
            lines += textwrap.wrap(
                flag.summary, 110, initial_indent=name.ljust(len(margin)), subsequent_indent=margin
            )
        return "\n".join(lines)

    def error(self, cause: str) -> UsageError:
        way_out = f"`{self.command} {self.dashed('help')}` lists what it takes."
        return UsageError(f"{self.command}: {cause}.\n  {way_out}")

    def dashed(self, name: str) -> str:
        """The flag as the manual writes it: HTCondor's commands have one dash, and condorlet's own two."""
        return f"--{name}" if self._is_ours and len(name) > 1 else f"-{name}"

    def _shown(self, flag: Flag) -> str:
        names = ", ".join(map(self.dashed, flag.spellings.replace("|", "").split()))
        return names + (f"[:{flag.options}]" if flag.options else "") + f" {flag.takes}".rstrip()

    def _take(self, word: str, rest: list[str], position: int) -> FlagUse:
        spelt, colon, options = word.removeprefix("-").removeprefix("-").partition(":")
        # The GNU form, for people who write --dir=DIR.
        if word.startswith("--") and "=" in spelt:
            spelt, _, value = word[2:].partition("=")
            colon = options = ""
            if not self._find(spelt).takes:
                raise self.error(f"--{spelt} takes no value")
            rest.append(value)
        flag = self._find(spelt)
        if flag is _HELP:
            print(self.help())
            raise SystemExit(0)
        if colon and not flag.options:
            raise self.error(f"{self.dashed(flag.name)} takes no options after a colon")
        return FlagUse(flag.name, list(self._values(flag, rest)), options, position)

    def _find(self, spelt: str) -> Flag:
        known = [*self.flags, *self.lacking]
        exact = (flag for flag in known if _spells(spelt, flag))
        abbreviated = (flag for flag in known if any(_abbreviates(spelt, s) for s in flag.spellings.split()))
        flag = next(exact, None) or next(abbreviated, None)
        if flag is None:
            raise self.error(f"unknown flag {self.dashed(spelt)}")
        if flag in self.lacking:
            raise self.error(f"condorlet does not have HTCondor's -{flag.name}")
        return flag

    def _values(self, flag: Flag, rest: list[str]) -> Iterator[str]:
        for wanted in flag.takes.split():
            at_value = bool(rest) and not _is_flag(rest[-1])
            if wanted.startswith("[") and not at_value:
                return
            several = wanted.rstrip("]").endswith("...")
            if not rest or (several and not at_value):
                raise self.error(f"{self.dashed(flag.name)} needs {flag.takes}")
            yield rest.pop()
            while several and rest and not _is_flag(rest[-1]):
                yield rest.pop()


def _is_flag(word: str) -> bool:
    """Whether the word is a flag. A lone dash and a negative number are not."""
    return len(word) > 1 and word[0] == "-" and not word[1].isdigit()


def _spells(spelt: str, flag: Flag) -> bool:
    return spelt in flag.spellings.replace("|", "").split()


def _abbreviates(spelt: str, spelling: str) -> bool:
    shortest, _, rest = spelling.partition("|")
    return spelt.startswith(shortest) and (shortest + rest).startswith(spelt)

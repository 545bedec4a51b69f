"""A job's attributes, made by rules and kept up to date from one job to the next.

A rule is a function that reads submit commands and earlier rules' attributes, and sets attributes.
The first rule to set an attribute owns it. The builder notes what each rule read, so that for the
next job it runs only those rules whose input changed.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol, TypeVar

from condorlet.classad import ClassAd, Expr, Value, references
from condorlet.classad.tree import Reference
from condorlet.errors import Place
from condorlet.lang.config import Config
from condorlet.lang.config.unsupported import MissingFeature
from condorlet.lang.submit.settings import Setting

Item = Value | Expr
Rule = Callable[["AdBuilder"], None]
T = TypeVar("T")

NOTE = "#"
"""The prefix of a value that one rule computes for another, and which is no attribute of the job."""

ADDED = "added by submit"

_SIZE_ATTRIBUTE = re.compile("memory|disk|size")
"""The name of each attribute in which a pool gives a size has one of these words."""


class Omission(NamedTuple):
    """A command that asks for what condorlet lacks, in a job that may go without."""

    setting: Setting
    feature: MissingFeature


ONLY_IN_PLACE = "RunsOnlyInPlace"
"""True of a spooled job whose input is not sent, since it asks for a node that has the submitter's disk."""


class InPlace(NamedTuple):
    """A disk that the submitter shares with nodes which run jobs under the submitter's account."""

    uid_domain: str
    filesystem_domain: str
    on_every_node: bool
    umask: int


class Submission(NamedTuple):
    """What all the jobs of one submit have in common."""

    config: Config
    cwd: Path
    environ: Mapping[str, str]
    owner: str
    now: float
    label: str  # for messages
    file: str  # as it was named; empty if the text came from elsewhere
    check_files: bool
    allow_crlf_script: bool
    skip_file_checks: bool  # the default of skip_filechecks
    missing_units: str  # SUBMIT_REQUEST_MISSING_UNITS
    site_attributes: dict[str, Setting]  # SUBMIT_ATTRS, by lower-case attribute
    warnings: dict[str, str]  # by subject, so that each is given once
    sizes: dict[str, int]  # of the files measured so far, in KiB
    omissions: dict[tuple[Place | None, MissingFeature], Omission]
    scripted: bool  # the jobs play outcomes, so no program runs
    checked: bool  # the jobs are only examined, and their omissions reported
    spooled: bool = False  # the jobs' files go to the schedd with them
    extended_commands: str = ""  # the schedd's EXTENDED_SUBMIT_COMMANDS
    asks_to_spool: bool = False  # as -spool does; a token's jobs are spooled unasked
    in_place: InPlace | None = None
    interactive: bool = False  # condor_submit -interactive

    def warn(self, subject: str, place: Place | None, message: str) -> None:
        self.warnings.setdefault(subject.lower(), f"{place}: {message}" if place else message)


class Commands(Protocol):
    """The submit commands as they stand for the current job."""

    def setting(self, name: str) -> Setting | None:
        """The command under this lower-case name or an alias of it; None if it is absent or empty."""


class _Written(NamedTuple):
    name: str
    rule: int
    setting: Setting | None
    implied: bool


def _itself(item: Item | None) -> Item | None:
    return item


def same(a: object, b: object) -> bool:
    """Whether two ClassAd values are equal, so that 1, 1.0 and true all differ."""
    return a is b or (type(a) is type(b) and a == b)


class AdBuilder:
    def __init__(self, submission: Submission, commands: Commands, rules: Sequence[Rule]) -> None:
        self.submission = submission
        self.config = submission.config
        self._commands = commands
        self._rules = rules
        self._output: dict[str, tuple[Item, Setting | None, bool]] = {}  # of the rule that is running
        self._build()

    # What rules use.

    def setting(self, name: str) -> Setting | None:
        self._readers[name].add(self._rule)
        return self._commands.setting(name)

    def flag(self, name: str, default: bool) -> bool:
        setting = self.setting(name)
        return setting.boolean() if setting else default

    def size(self, setting: Setting, unit: int) -> Item:
        """`setting.size(unit)`, with a warning if that is text, or a word that stands for no size."""
        size = self.amount(setting, setting.size(unit))
        if isinstance(size, Reference) and not (
            _SIZE_ATTRIBUTE.search(size.key)
            or self.has(size.key)
            or size.key in self.submission.site_attributes
        ):
            cause = (
                f"{setting.name} has the word {size.name}, which is no size and no attribute that holds one."
            )
            self.warn(setting, f"{cause} Write a size such as 2GB.")
        return size

    def amount(self, setting: Setting, item: Item) -> Item:
        """The item, with a warning if it is text."""
        if isinstance(item, str):
            self.warn(setting, f"{setting.name} is in quotes, so it is text and no slot will match it.")
        return item

    def knob(self, name: str, default: str = "") -> Setting | None:
        text = self.config.get(name) or default
        return Setting(name, text, self.config.place(name), is_knob=True) if text else None

    def get(self, attribute: str) -> Item | None:
        """The attribute's value, if an earlier rule set it."""
        return self.test(attribute, _itself)

    def string(self, attribute: str) -> str:
        item = self.get(attribute)
        return item if isinstance(item, str) else ""

    def test(self, attribute: str, view: Callable[[Item | None], T]) -> T:
        """`view(self.get(attribute))`; the rule runs again only when that changes."""
        key = attribute.lower()
        written = self._written.get(key)
        result = view(self._values[key] if written and written.rule < self._rule else None)
        self._watchers.setdefault(key, {})[self._rule, view] = result
        return result

    def evaluate(self, attribute: str) -> Value:
        """The value in the job as it is so far, with no slot."""
        ad, pending = ClassAd(), [attribute]
        while pending:
            name = pending.pop()
            if name not in ad and (item := self.get(name)) is not None:
                ad[name] = item
                pending += references(item).my
        return ad.evaluate(attribute, now=self.submission.now)

    def has(self, attribute: str) -> bool:
        written = self._written.get(attribute.lower())
        return written is not None and written.rule < self._rule

    def names(self) -> list[str]:
        return [written.name for written in self._written.values() if written.rule < self._rule]

    def cause(self, attribute: str) -> Setting | None:
        written = self._written.get(attribute.lower())
        return written.setting if written else None

    def set(self, attribute: str, item: Item, setting: Setting | None) -> None:
        """Set an attribute to what `setting` says; with no setting, it is a default."""
        self._output[attribute] = (item, setting, False)

    def imply(self, attribute: str, item: Item, because: Setting | None) -> None:
        """Set an attribute that the user did not write."""
        self._output[attribute] = (item, because, True)

    def warn(self, setting: Setting, message: str) -> None:
        self.submission.warn(setting.name, setting.place, message)

    # What `jobs.Cluster` uses.

    def items(self) -> Iterable[tuple[str, Item]]:
        return ((w.name, self._values[key]) for key, w in self._written.items() if key[0] != NOTE)

    def sources(self) -> Iterable[tuple[str, str]]:
        """Each attribute, and where it came from."""
        return ((w.name, source(w.setting, w.implied)) for key, w in self._written.items() if key[0] != NOTE)

    def refresh(self, commands: Iterable[str]) -> dict[str, Item] | None:
        """Catch up with these changed commands.

        Returns the attributes that have new values, or None if some have come, gone or changed their source.
        """
        # This runs for each job of a sweep, so it spares every call that it can.
        stale: set[int] = set()
        for name in commands:
            stale |= self._readers[name]
        changes: dict[str, Item] = {}
        values = self._values
        while stale:
            stale.remove(index := min(stale))
            self._rule = index
            output = self._output = {}
            self._rules[index](self)
            owned = self._owned[index]
            if len(output) != len(owned):
                self._build()
                return None
            for name, key in owned.items():
                if name not in output:
                    self._build()
                    return None
                if not key:
                    continue
                item, setting, _ = output[name]
                first = self._written[key].setting
                if (setting and setting.place) != (first and first.place):
                    self._build()
                    return None
                if item is (before := values[key]) or (type(item) is type(before) and item == before):
                    continue
                values[key] = item
                if key[0] != NOTE:
                    changes[name] = item
                if key in self._watchers:
                    for (watcher, view), seen in self._watchers[key].items():
                        if watcher > index and (result := view(item)) is not seen and not same(result, seen):
                            stale.add(watcher)
        return changes

    def _build(self) -> None:
        self.clauses: list[tuple[str, str]] = []  # of Requirements, each with its source
        self._values: dict[str, Item] = {}
        self._written: dict[str, _Written] = {}
        self._readers: defaultdict[str, set[int]] = defaultdict(set)
        self._watchers: dict[str, dict[tuple[int, Callable[[Item | None], object]], object]] = {}
        self._owned: list[dict[str, str]] = []  # what each rule set: its key, or "" if another owns it
        for index, rule in enumerate(self._rules):
            self._rule = index
            self._output = {}
            rule(self)
            owned = dict.fromkeys(self._output, "")
            for name, (item, setting, implied) in self._output.items():
                if (key := name.lower()) not in self._written:
                    owned[name] = key
                    self._values[key] = item
                    self._written[key] = _Written(name, index, setting, implied)
            self._owned.append(owned)


def source(setting: Setting | None, implied: bool) -> str:
    """Where something came from, in the words of `Origin.source`."""
    if setting is None:
        return ADDED
    if not (implied or setting.is_knob):
        return str(setting.place)
    return f"{ADDED} because of {setting.name}" + (f" ({setting.place})" if setting.place else "")

"""Reads a submit file through to its end, and notes the macros as they stand at each `queue`."""

import functools
import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from condorlet import HTCONDOR_VERSION, __version__
from condorlet.errors import InputError, Place
from condorlet.lang.config import Config
from condorlet.lang.macros import Line, Macro, Macros, Reader, hint_about, logical_lines
from condorlet.lang.macros.sources import Sources
from condorlet.lang.submit.ad_builder import Submission
from condorlet.lang.submit.items import MAX_JOBS, Queue, TooManyItems, read_queue
from condorlet.lang.submit.job_attribute_tests import refuse_condition
from condorlet.lang.text import trim

CONDOR_VERSION = f"$CondorVersion: {HTCONDOR_VERSION} condorlet {__version__} $"

_COMMAND_LINE = Place("the command line")
_QUEUE = re.compile(r"(?:queue|iterate)(?:\s+(.*))?", re.IGNORECASE | re.ASCII)
_DAG_COMMAND = re.compile(r"(JOB|PARENT|SUBDAG|SPLICE|FINAL|VARS|RETRY|SCRIPT)\s+\w")
_FROM_THE_CONFIG = frozenset(
    "arch opsys opsysver opsysandver opsysmajorver spool condorplatform".split()  # noqa: SIM905
)
_FIXED = {
    # These have their real values only once jobs are made.
    **dict.fromkeys(("process", "procid", "step", "row", "itemindex"), "0"),
    **dict.fromkeys(("cluster", "clusterid"), "1"),
    "jobid": "$(ClusterId).$(ProcId)",
    "joblistid": "$(ClusterId)",
    "islinux": "1",
    "iswindows": "0",
}
_LATE_MATERIALIZATION = ("max_materialize", "max_idle", "materialize_max_idle")


class TooManyJobs(InputError):
    """The description is sound, but asks for more than one submit may hold."""


class Batch(NamedTuple):
    """One queue statement, and the definitions in force there."""

    queue: Queue
    definitions: dict[str, Macro]


class Statements:
    """A submit file's queue statements. `clusters` has their batches, less the empty ones, by cluster."""

    def __init__(self, submission: Submission, sources: Sources | None) -> None:
        self._submission = submission
        self._sources = sources
        self._automatic = _automatic_macros(submission)
        self.macros = Macros(
            environ=submission.environ, folder=submission.cwd, fallback=self._fallback, now=submission.now
        )
        self.macros.is_strict = True
        self._reader = Reader(
            self.macros,
            job_attributes=True,
            templates=functools.partial(submit_template, submission.config),
            decide=lambda condition: refuse_condition(condition, self.macros, submission.config),
            sources=sources,
        )
        self.batches: list[Batch] = []
        """Every batch, in order."""
        self.clusters: list[list[Batch]] = []
        self._jobs = 0
        self._executable: str | None = None

    def read(self, text: str, definitions: Sequence[str], appended: Sequence[str], queue: str | None) -> None:
        label = self._submission.label
        self._define(definitions)
        last: Place | None = None
        physical = text.split("\n")
        for line in self._reader.read(text, label):
            statement = _QUEUE.fullmatch(line.text)
            if not statement:
                raise _not_understood(line)
            if queue is not None:
                raise InputError(line.place, "the file has a queue statement, so -queue cannot add one")
            last = line.place
            self._define(appended)
            self._queue(statement[1] or "", last, self._following(last, physical))
        if queue is not None:
            last = _COMMAND_LINE
            self._define(appended)
            self._queue(queue, last, iter(()))
        if last is None:
            raise InputError(Place(label), "there is no queue statement", "End the file with the line: queue")
        if not self.clusters:
            self.macros.warn(last, "the queue statement is empty, so no job is queued.")

    def macros_of(self, batch: Batch) -> Macros:
        """A table of its own for the batch's jobs. What it uses and warns of is noted here too."""
        own = self.macros
        macros = Macros(environ=own.environ, folder=own.folder, fallback=self._fallback, now=own.now)
        macros.definitions, macros.used, macros.warnings = batch.definitions, own.used, own.warnings
        macros.is_strict = True
        return macros

    def _define(self, texts: Sequence[str]) -> None:
        lines = [Line(line.text, _COMMAND_LINE) for text in texts for line in logical_lines(text, "")]
        for line in self._reader.read(lines, _COMMAND_LINE.source):
            raise _not_understood(line)

    def _following(self, place: Place, physical: list[str]) -> Iterator[Line]:
        """The lines after a statement. To HTCondor a blank one is an item, so they are put back."""
        while line := self._reader.next_line():
            if place.source == self._submission.label:
                for number in range(place.line + 1, line.place.line):
                    if number <= len(physical) and not trim(physical[number - 1]):
                        yield Line("", Place(place.source, number))
            place = line.place
            yield line

    def _queue(self, text: str, place: Place, following: Iterator[Line]) -> None:
        try:
            room = self._limit() - self._jobs
            queue = read_queue(text, place, self.macros, following, self._sources or Sources(), room)
        except TooManyItems:
            raise self._too_many(place, "the items' jobs") from None
        if self._submission.interactive and queue.size:
            queue = queue._replace(repeats=0 if self._jobs else 1, rows=queue.rows[:1])
        batch = Batch(queue, dict(self.macros.definitions))
        self.batches.append(batch)
        self._jobs += queue.size
        if self._jobs > self._limit():
            raise self._too_many(place, f"{self._jobs:,} jobs")
        if not queue.size:
            return
        # HTCondor compares the executables as written, so `executable = $(program)` stays in one cluster.
        written = self.macros.find("executable")
        executable = written.value if written else None
        if not self.clusters or executable != self._executable:
            self.clusters.append([])
        self._executable = executable
        self.clusters[-1].append(batch)

    def _limit(self) -> int:
        """How many jobs the submit may have."""
        if any(name in self.macros for name in _LATE_MATERIALIZATION):
            return MAX_JOBS
        return min(self._submission.config.integer("MAX_JOBS_PER_SUBMISSION", MAX_JOBS), MAX_JOBS)

    def _too_many(self, place: Place, jobs: str) -> TooManyJobs:
        if self._jobs > MAX_JOBS or self._limit() == MAX_JOBS:
            return TooManyJobs(place, f"{jobs} are more than the {MAX_JOBS:,} that one submit can hold")
        return TooManyJobs(
            place,
            f"{jobs} are more than MAX_JOBS_PER_SUBMISSION, which is {self._limit():,}",
            "Raise it in the pool's config, or add max_idle = 1000 so that the jobs enter bit by bit.",
        )

    def _fallback(self, name: str) -> str | None:
        text = self._automatic.get(name.lower())
        return built_in_macro(self._submission.config, name) if text is None else text


def built_in_macro(config: Config, name: str) -> str | None:
    """A macro that every description has, even before it is submitted."""
    name = name.lower()
    return config.get(name) if name in _FROM_THE_CONFIG else _FIXED.get(name)


def submit_template(config: Config, category: str, name: str) -> str | None:
    """The text that `use category : name` stands for."""
    if category.lower() != "template":
        return None
    return config.raw(f"SUBMIT_TEMPLATE_{name}") if name else ""


def _automatic_macros(submission: Submission) -> dict[str, str]:
    today = datetime.fromtimestamp(submission.now)
    return {
        "submit_file": submission.file,
        "submit_time": str(int(submission.now)),
        "year": f"{today:%Y}",
        "month": f"{today:%m}",
        "day": f"{today:%d}",
        "condorversion": CONDOR_VERSION,
    }


def _not_understood(line: Line) -> InputError:
    text = line.text if len(line.text) <= 80 else line.text[:80] + "..."
    if text.lower().startswith("use "):
        return InputError(
            line.place, f"{text}: there is no such template", "SUBMIT_TEMPLATE_<name> defines one."
        )
    fix = "A line is either `name = value` or a queue statement; a name has no spaces in it."
    if _DAG_COMMAND.match(text):
        fix = "This looks like a DAG file, which condor_submit does not read: use condor_submit_dag."
    shown = "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)
    return InputError(line.place, f'cannot understand "{shown}"', hint_about(text, fix))

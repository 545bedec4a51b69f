"""From a submit file to the few jobs that stand for all of its jobs."""

import contextlib
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from condorlet.analysis.check import sampling, too_early
from condorlet.analysis.check.assumptions import Assumptions
from condorlet.analysis.check.checked_job import ROLES, CheckedJob, Role, Rule, command_of
from condorlet.analysis.check.findings import Code, Finding, from_warning, note
from condorlet.analysis.check.sampling import Sample
from condorlet.analysis.check.site import SiteConfig
from condorlet.analysis.check.sources import InertSources
from condorlet.classad import ParseError, literal, parse
from condorlet.errors import CondorletError, InputError, Place
from condorlet.lang.config.transforms import load_transforms
from condorlet.lang.config.unsupported import Concern
from condorlet.lang.macros import Line, Macro, Macros, logical_lines
from condorlet.lang.submit import Cluster, read_submit
from condorlet.lang.submit.commands import COMMANDS, main_name
from condorlet.lang.submit.job_attribute_tests import NoJobYet
from condorlet.lang.submit.jobs import QueueExpander
from condorlet.lang.submit.settings import KIB, MIB, Setting

_MOST_READ, _MOST_PLAYED = 200, 24
_USE = re.compile(r"(?:\$\w*\(|\bdefined\s+)(\w+)")
_SAID_OTHERWISE = re.compile(
    r"no job is queued|names a group but no user|is in quotes"
    r"|is no ClassAd function|asks for a custom resource|no attribute that holds one"
)


class Submitter(NamedTuple):
    cwd: Path
    environ: Mapping[str, str]
    owner: str
    now: float


class SubmitFile:
    """A submit file, read into a few checked jobs and the findings that reading it gives.

    Raises InputError for a file that submit would refuse, unless the reason is a finding.
    """

    def __init__(
        self,
        file: Path,
        definitions: Sequence[str],
        site: SiteConfig,
        submitter: Submitter,
        appended: Sequence[str] = (),
        text: str | None = None,
    ) -> None:
        self.findings: list[Finding] = []
        self.checked_jobs: list[CheckedJob] = []
        self.played: list[CheckedJob] = []
        """The checked jobs that are worth a simulation of their own."""
        self._site = site
        self._sources = InertSources()
        if text is None:
            text = self._sources.file(submitter.cwd / file, None, str(file))
        self._sources.texts[str(file)] = text
        try:
            self._description = read_submit(
                text,
                site.config,
                name=str(file),
                definitions=definitions,
                appended=appended,
                check_files=False,
                sources=self._sources,
                checked=True,
                **submitter._asdict(),
            )
            self._description.check_one_queue_statement()
            self._physical_lines = {name: text.split("\n") for name, text in self._sources.texts.items()}
            self._used = frozenset(name.lower() for text, _ in self._lines() for name in _USE.findall(text))
            self._choose_jobs()
        except NoJobYet as error:
            self.findings = [
                Finding(Code.NO_JOB_YET, error.place or Place(str(file)), error.cause, error.fix)
            ]
        except InputError as error:
            self.findings = [found for found in too_early.check(self._lines()) if found.place == error.place]
            if not self.findings:
                raise
        else:
            self.findings += [*self._sources.notes.values(), *self._assumptions.notes]
            self.findings += too_early.check([*self._lines(), *(Line(d, Place("")) for d in definitions)])
            self.findings += [*self._late_commands(), *self._warnings(Place(str(file)))]
            self.findings += (omitted := list(self._omissions(Place(str(file)))))
            if not all(finding.is_note for finding in omitted):
                self.played = []

    def _lines(self) -> list[Line]:
        return [line for name, text in self._sources.texts.items() for line in logical_lines(text, name)]

    def _choose_jobs(self) -> None:
        try:
            samples = self._read_samples(may_guess=True)
        except InputError:
            samples = self._read_samples(may_guess=False)  # a macro may be meant to stay empty
        # Where slots have sizes, each extreme of a request may be the one that does not fit.
        worth = sum(sample.is_typical or self._site.describes_nodes for sample in samples)
        self.played = self.checked_jobs[: min(worth, _MOST_PLAYED)]
        if worth > _MOST_PLAYED:
            message = f"The jobs have {worth} different policies. The first {_MOST_PLAYED} are played."
            self.findings.append(note(Code.ASSUMED, self.checked_jobs[_MOST_PLAYED].queue, message))

    def _read_samples(self, *, may_guess: bool) -> list[Sample]:
        statements = self._description.statements
        self._assumptions = Assumptions(statements, may_guess=may_guess)
        batches = map(self._assumptions.completed, statements.batches)
        samples = list(sampling.choose([(batch, statements.macros_of(batch)) for batch in batches]))
        samples.sort(key=lambda sample: not sample.is_typical)
        self.checked_jobs = [self._checked_job(sample) for sample in samples[:_MOST_READ]]
        return samples

    def _checked_job(self, sample: Sample) -> CheckedJob:
        submission, batch = self._description.submission, sample.batch
        macros = self._description.statements.macros_of(batch)
        expander = QueueExpander(1, batch.queue, macros, submission)
        cluster = Cluster(1, iter([expander]))
        ad = next(cluster.jobs).flattened()
        admitted = ad.copy()
        for transform in load_transforms(self._site.config.scoped("SCHEDD")):
            with contextlib.suppress(CondorletError):  # the schedd will say so
                transform.apply(admitted, submission.now)
        own = {
            name: macro for name, macro in batch.definitions.items() if name not in self._assumptions.guessed
        }
        return CheckedJob(
            site=self._site,
            ad=ad,
            origins=cluster.origins,
            admitted=admitted,
            rules=[rule for macro in own.values() for rule in self._rules(macro, macros)],
            macros=own,
            used=self._used,
            lines=self._physical_lines,
            queue=batch.queue.place,
            jobs=sample.jobs,
        )

    def _rules(self, macro: Macro, macros: Macros) -> Iterator[Rule]:
        command, key = command_of(macro.name), macro.name.lower()
        is_request = key.startswith("request_") and main_name(key) not in COMMANDS
        role = ROLES.get(
            command, Role.AMOUNT if is_request else Role.CUSTOM if key.startswith("my.") else None
        )
        if role is None or macro.place is None:
            return
        text, read, _ = macros.trace(f"$({macro.name})", macro.place)
        sources = tuple(found for name in sorted(read - {key}) if (found := macros.definitions.get(name)))
        name = re.sub(r"(?i)^my\.", "+", macro.name)
        is_assumed = not read.isdisjoint(self._assumptions.guessed)
        is_size = role in (Role.MEMORY, Role.DISK)
        for part in text.split(",") if is_size and "(" not in text else [text]:
            setting = Setting(name, part.strip(), macro.place)
            with contextlib.suppress(ParseError):  # submit has refused it, if it matters
                size = setting.quantity(MIB if role is Role.MEMORY else KIB) if is_size else None
                expr = parse(setting.text) if size is None else literal(size)
                yield Rule(command, name, role, expr, setting.text, macro.place, sources, is_assumed)

    def _late_commands(self) -> Iterator[Finding]:
        statements = self._description.statements
        last = statements.batches[-1]
        for name, macro in statements.macros.definitions.items():
            if macro.place and macro != last.definitions.get(name) and sampling.is_policy(name):
                message = f"{macro.name} comes after the last queue statement, so no job gets it."
                yield Finding(Code.AFTER_QUEUE, macro.place, message, f"Move it above {last.queue.place}.")

    def _omissions(self, whole_file: Place) -> Iterator[Finding]:
        """What the file asks for and the pool lacks: a finding if it affects the job, else a note."""
        for setting, feature in self._description.submission.omissions.values():
            place, message = setting.place or whole_file, f"{setting.name} is not played: {feature.cause}."
            if feature.concern is Concern.JOB:
                fix = "It changes what happens to the job, so no fate is played. Check the file without it."
                yield Finding(Code.NOT_PLAYED, place, message, fix)
            else:
                yield note(Code.NOT_PLAYED, place, message)

    def _warnings(self, whole_file: Place) -> Iterator[Finding]:
        """What submit would say, less what only concerns running the job here."""
        for warning in self._description.warnings:
            finding = from_warning(warning, whole_file)
            if finding.message.lower().startswith("retry_request") and "no plain size" in warning:
                fix = "Make the first request a plain size, such as request_memory = 2GB."
                yield Finding(Code.NO_GROWTH, finding.place, finding.message, fix)
            elif not _SAID_OTHERWISE.search(warning):
                yield finding

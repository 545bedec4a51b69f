"""From a submit file to the few jobs that stand for all of its jobs.

The file may be checked far from where it is submitted, so what is missing is assumed, with a note: the
macros that a DAG or a command line would give, the items of `queue from`, the executable of a container.
"""

import contextlib
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from condorlet.checker import attributes, sampling
from condorlet.checker.findings import Code, Finding, note
from condorlet.checker.sampling import Sample
from condorlet.checker.site import Site
from condorlet.checker.sources import InertSources
from condorlet.checker.subject import ROLES, Role, Rule, Subject, command_of
from condorlet.classad import ClassAd, ParseError, literal, parse
from condorlet.config.transforms import load_transforms
from condorlet.errors import CondorletError, InputError, Place
from condorlet.macros import Macro, Macros, logical_lines
from condorlet.submit import Cluster, Description, read_submit
from condorlet.submit.conditions import NoJobYet
from condorlet.submit.jobs import Maker
from condorlet.submit.settings import KIB, MIB, Setting
from condorlet.submit.statements import Batch
from condorlet.submit.vocabulary import COMMANDS, main_name

_GUESS = "1"
_MOST_READ, _MOST_PLAYED = 200, 24
_NO_DEFAULT = re.compile(r"(?<!\$)\$(?:INT|REAL)?\((\w+)[,)]")
_USE = re.compile(r"(?:\$\w*\(|\bdefined\s+)(\w+)")
_CONDITION = re.compile(r"(?:el)?if\s+(.*)", re.IGNORECASE)
_OTHER_UNIVERSES = ("standard", "scheduler", "local", "grid", "java", "parallel", "mpi", "vm")
_NEEDED = ("executable", "container_image", "docker_image", "priority", "max_idle", "max_materialize")
_OF_OUR_POOL = re.compile(
    r"condorlet (does not honour|cannot transfer)|no job is queued|names a group but no user"
)


class Submitter(NamedTuple):
    cwd: Path
    environ: Mapping[str, str]
    owner: str
    now: float


class Reading:
    """Raises InputError for a file that submit would refuse, unless the reason is a finding."""

    def __init__(self, file: Path, definitions: Sequence[str], site: Site, submitter: Submitter) -> None:
        self.findings: list[Finding] = []
        self.subjects: list[Subject] = []
        self.played: list[Subject] = []
        """Those of the subjects that are worth a simulation of their own."""
        self._site = site
        self._sources = InertSources()
        self._guessed: dict[str, Macro] = {}
        self._sources.file(submitter.cwd / file, None, str(file))
        self._lines = {name: text.split("\n") for name, text in self._sources.texts.items()}
        try:
            self._read(file, definitions, submitter)
        except InputError as error:
            self._explain(error)

    def _read(self, file: Path, definitions: Sequence[str], submitter: Submitter) -> None:
        self._description: Description = read_submit(
            self._sources.texts[str(file)],
            self._site.config,
            name=str(file),
            definitions=definitions,
            check_files=False,
            sources=self._sources,
            **submitter._asdict(),
        )
        self._lines = {name: text.split("\n") for name, text in self._sources.texts.items()}
        self._used = frozenset(
            name.lower() for text, _ in self._statements() for name in _USE.findall(text)
        )
        statements = self._description.statements
        batches = [self._completed(batch) for batch in statements.batches]
        self.findings += self._sources.notes.values()
        self.findings += self._conditions_on_jobs()
        self.findings += self._late_commands()
        samples = list(sampling.choose([(batch, statements.macros_of(batch)) for batch in batches]))
        samples.sort(key=lambda sample: not sample.is_typical)
        self.subjects = [self._subject(sample) for sample in samples[:_MOST_READ]]
        # Where slots have sizes, each extreme of a request may be the one that does not fit.
        worth = sum(sample.is_typical or self._site.describes_nodes for sample in samples)
        self.played = self.subjects[: min(worth, _MOST_PLAYED)]
        if worth > _MOST_PLAYED:
            message = f"The jobs have {worth} different policies. The first {_MOST_PLAYED} are played."
            self.findings.append(
                note(Code.ASSUMED, self.subjects[_MOST_PLAYED].queue, message, "Split the file.")
            )
        self.findings += self._guesses()
        self.findings += self._warnings(Place(str(file)))

    def _explain(self, error: InputError) -> None:
        if isinstance(error, NoJobYet) and error.place:
            self.findings.append(Finding(Code.NO_JOB_YET, error.place, error.cause, error.fix))
        elif (found := [f for f in self._conditions_on_jobs() if f.place == error.place]) or (found := [f for f in self._expansions_of_jobs() if f.place == error.place]):
            self.findings += found
        else:
            raise error
        self.subjects, self.played = [], []

    def _statements(self) -> Iterator[tuple[str, Place]]:
        for name, text in self._sources.texts.items():
            yield from logical_lines(text, name)

    def _attribute_behind(self, text: str) -> str | None:
        """A job attribute in the text, or in the macros that it names, that the file does not define."""
        pending, seen = [text], set()
        written: dict[str, str] = {}
        for statement, _ in self._statements():
            if found := re.match(r"(\w+)\s*=(.*)", statement):
                written[found[1].lower()] = found[2]
        while pending:
            for word in re.findall(r"\w+", pending.pop().lower()):
                if word in attributes.HISTORY and word not in written:
                    return attributes.HISTORY[word]
                if word in written and word not in seen:
                    seen.add(word)
                    pending.append(written[word])
        return None

    def _conditions_on_jobs(self) -> Iterator[Finding]:
        """Submit lets these pass, as false: `if defined NumJobStarts`, `if $(NumHolds)`."""
        for text, place in self._statements():
            if not (condition := _CONDITION.fullmatch(text)):
                continue
            asked = re.fullmatch(r"(?i)!?\s*defined\s+(?:my\.)?(\w+)", condition[1])
            if asked and asked[1].lower() not in attributes.HISTORY:
                continue
            if attribute := self._attribute_behind(condition[1]):
                yield _no_job_yet(attribute, place)

    def _expansions_of_jobs(self) -> Iterator[Finding]:
        for text, place in self._statements():
            for inside in re.findall(r"\$(?:INT|REAL|EVAL|CHOICE)\(([^,)]*)", text):
                if attribute := self._attribute_behind(inside):
                    yield _no_job_yet(attribute, place)

    def _late_commands(self) -> Iterator[Finding]:
        statements = self._description.statements
        last = statements.batches[-1]
        for name, macro in statements.macros.definitions.items():
            if macro.place and macro != last.definitions.get(name) and sampling.is_policy(name):
                message = f"{macro.name} comes after the last queue statement, so no job gets it."
                yield Finding(
                    Code.AFTER_QUEUE, macro.place, message, f"Move it above line {last.queue.place.line}."
                )

    def _completed(self, batch: Batch) -> Batch:
        """The batch, with at least one job and with all that it needs to be made here."""
        definitions, queue = dict(batch.definitions), batch.queue
        if not queue.size:
            queue = queue._replace(repeats=1)
            if not queue.rows:
                queue = queue._replace(variables=(), items=("",), rows=range(1))
        batch = Batch(queue, definitions)
        macros = self._description.statements.macros_of(batch)
        universe = (macros.value("universe") or "").strip().lower()
        if universe in _OTHER_UNIVERSES:
            place = definitions.pop("universe").place or queue.place
            self.findings.append(note(Code.ASSUMED, place, f"A {universe} job is played as a vanilla one."))
        if universe in _OTHER_UNIVERSES or "docker_image" in definitions or "container_image" in definitions:
            definitions.setdefault("executable", Macro("executable", "/bin/true"))
        given = {*sampling.PER_JOB, "dollar", *map(str.lower, queue.variables)}
        pending = [
            macro for name, macro in definitions.items() if sampling.is_policy(name) or name in _NEEDED
        ]
        seen = {macro.name.lower() for macro in pending}
        while pending:
            user = pending.pop()
            for name in _NO_DEFAULT.findall(user.value):
                if (key := name.lower()) in seen or key in given:
                    continue
                seen.add(key)
                if found := macros.find(name):
                    pending.append(found)
                else:
                    definitions[key] = self._guessed.setdefault(key, Macro(name, _GUESS, user.place))
        return batch

    def _guesses(self) -> Iterator[Finding]:
        for key, macro in self._guessed.items():
            place = macro.place or self.subjects[0].queue
            if key in attributes.HISTORY:
                yield _no_job_yet(attributes.HISTORY[key], place)
            else:
                message = f"$({macro.name}) is not defined in the file, so it is taken to be {_GUESS}."
                yield note(Code.ASSUMED, place, message, f"To choose, add {macro.name}=VALUE to the command.")

    def _subject(self, sample: Sample) -> Subject:
        submission, batch = self._description.submission, sample.batch
        macros = self._description.statements.macros_of(batch)
        maker = Maker(1, batch.queue, macros, submission)
        cluster = Cluster(1, iter([maker]))
        ad = next(cluster.jobs).flattened()
        admitted = ad.copy()
        for transform in load_transforms(self._site.config.scoped("SCHEDD")):
            with contextlib.suppress(CondorletError):  # the schedd will say so
                transform.apply(admitted, submission.now)
        own = {name: macro for name, macro in batch.definitions.items() if name not in self._guessed}
        return Subject(
            site=self._site,
            ad=ad,
            origins=cluster.origins,
            admitted=admitted,
            rules=[rule for macro in own.values() for rule in self._rules(macro, macros, ad)],
            macros=own,
            used=self._used,
            lines=self._lines,
            queue=batch.queue.place,
            jobs=sample.jobs,
        )

    def _rules(self, macro: Macro, macros: Macros, ad: ClassAd) -> Iterator[Rule]:
        command, key = command_of(macro.name), macro.name.lower()
        is_request = key.startswith("request_") and main_name(key) not in COMMANDS
        role = ROLES.get(
            command, Role.AMOUNT if is_request else Role.CUSTOM if key.startswith("my.") else None
        )
        if role is None or macro.place is None:
            return
        text, read, _ = macros.trace(f"$({macro.name})", macro.place)
        sources = tuple(found for name in sorted(read - {key}) if (found := macros.definitions.get(name)))
        name, is_assumed = re.sub(r"(?i)^my\.", "+", macro.name), not read.isdisjoint(self._guessed)
        is_size = role in (Role.MEMORY, Role.DISK)
        for part in text.split(",") if is_size and "(" not in text else [text]:
            setting = Setting(name, part.strip(), macro.place)
            with contextlib.suppress(ParseError):  # submit has refused it, if it matters
                size = setting.quantity(MIB if role is Role.MEMORY else KIB) if is_size else None
                expr = parse(setting.text) if size is None else literal(size)
                yield Rule(command, name, role, expr, setting.text, macro.place, sources, is_assumed)

    def _warnings(self, whole_file: Place) -> Iterator[Finding]:
        """What submit would say, less what only concerns running the job here."""
        for warning in self._description.warnings:
            if _OF_OUR_POOL.search(warning):
                continue
            found = re.fullmatch(r"(.+?):(\d{1,9}): (.*)", warning, re.DOTALL)
            place, text = (Place(found[1], int(found[2])), found[3]) if found else (whole_file, warning)
            message, _, fix = text.partition("\n")
            if message.lower().startswith("retry_request") and "no plain size" in message:
                fix = "Make the first request a plain size, such as request_memory = 2GB."
                yield Finding(Code.NO_GROWTH, place, message, fix)
            else:
                yield note(Code.WARNING, place, message, fix.strip())


def _no_job_yet(attribute: str, place: Place) -> Finding:
    return Finding(
        Code.NO_JOB_YET,
        place,
        f'"{attribute}" is a job attribute, and no job exists yet while this file is read.',
        f"Name it in an expression, with no if and no $(): ifThenElse(isUndefined({attribute}), ..., ...)",
    )

"""Makes a cluster's job ads, lazily, redoing for each job only what depends on its own macros."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from condorlet.classad import ClassAd
from condorlet.errors import InputError
from condorlet.lang.macros import Macro, Macros, escaped
from condorlet.lang.macros.compiled import CompiledMacro
from condorlet.lang.macros.template import MacroCall, Reference, parse_template, rewrite
from condorlet.lang.submit.ad_builder import AdBuilder, Item, Submission, same
from condorlet.lang.submit.commands import COMMANDS
from condorlet.lang.submit.items import Queue
from condorlet.lang.submit.origins import Origins
from condorlet.lang.submit.rules.order import rules_for
from condorlet.lang.submit.settings import Setting
from condorlet.lang.text import WHITE_SPACE

_AUTOMATIC = ("cluster", "clusterid", "process", "procid", "step", "row", "itemindex")
_TRANSFORM_BODIES = ("transform_body_", "transformbody_")
# HTCondor works these out afresh for each job. Any other command, if empty, keeps the first job's value.
_NOT_INHERITED = ("executable", "shell", "transfer_executable", "initialdir", "hold", "requirements", "rank")


class Cluster:
    """A cluster's ads. `ad` is what the jobs share; each of `jobs` holds its ProcId and what differs."""

    def __init__(self, number: int, expanders: Iterator["QueueExpander"]) -> None:
        first = next(expanders)
        with first.naming_the_job():
            builder = first.start(0, {})
        first.inherited = first.heritable()
        self.id = number
        self._shared = dict(builder.items())
        self.ad = ClassAd({"ClusterId": number, **self._shared})
        self._origins = Origins(builder.submission.label)
        self._note_origins(builder, 0)
        self.origins = self._origins.entries
        """Where the attributes came from: the first job's at once, and the others' as they are made."""
        self.jobs: Iterator[ClassAd] = self._all_jobs(first, builder, expanders)

    def _all_jobs(
        self, first: "QueueExpander", builder: AdBuilder, later: Iterator["QueueExpander"]
    ) -> Iterator[ClassAd]:
        with first.naming_the_job():
            yield from self._jobs(first, builder)
        proc = first.proc
        for expander in later:
            with expander.naming_the_job():
                yield from self._jobs(expander, expander.start(proc + 1, first.inherited))
            proc = expander.proc

    def _jobs(self, expander: "QueueExpander", builder: AdBuilder) -> Iterator[ClassAd]:
        shared, parent = self._shared, self.ad
        own, absent = self._differences(builder)
        self._note_origins(builder, expander.proc)
        for changed in expander.changes():
            if changed:
                changes = builder.refresh(changed)
                if changes is None:
                    own, absent = self._differences(builder)
                    self._note_origins(builder, expander.proc)
                else:
                    self._origins.note_clauses(builder, expander.proc)
                    for name, item in changes.items():
                        if same(item, shared.get(name)):
                            own.pop(name, None)
                        else:
                            own[name] = item
            own["ProcId"] = expander.proc
            job = ClassAd(own, parent)
            for name in absent:
                job.discard(name)
            yield job

    def _note_origins(self, builder: AdBuilder, proc: int) -> None:
        self._origins.note_attributes(builder, proc)
        self._origins.note_clauses(builder, proc)

    def _differences(self, builder: AdBuilder) -> tuple[dict[str, Item], list[str]]:
        """The attributes that differ from the cluster's ad, and the cluster's that this job lacks."""
        own = {name: item for name, item in builder.items() if not same(item, self._shared.get(name))}
        present = {name.lower() for name, _ in builder.items()}
        return {"ProcId": 0, **own}, [name for name in self._shared if name.lower() not in present]


class QueueExpander:
    """Expands the submit commands for each job of one queue statement in turn."""

    def __init__(self, cluster: int, queue: Queue, macros: Macros, submission: Submission) -> None:
        self.proc = 0
        self.inherited: dict[str, Setting] = {}
        self._queue, self._macros, self._submission = queue, macros, submission
        self._warn = submission.warn
        self._variables = [variable.lower() for variable in queue.variables]
        self._defined = macros.definitions | {
            name.lower(): Macro(name, "", queue.place) for name in queue.variables
        }
        # A file's own definition beats an automatic macro, but not a queue variable.
        automatic = {name for name in _AUTOMATIC if name not in self._defined}
        self._proc_names = automatic & {"process", "procid"}
        self._row_names = automatic & {"row", "itemindex"}
        self._has_step = "step" in automatic
        self._per_job = {*automatic, *self._variables} - {"cluster", "clusterid"}
        self._settings: dict[str, Setting | None] = {}
        self._varying: dict[str, tuple[Macro, CompiledMacro]] = {}
        macros.live.update(dict.fromkeys(automatic - self._per_job, str(cluster)))

    def start(self, proc: int, inherited: dict[str, Setting]) -> AdBuilder:
        """The builder, with the first job's attributes. `inherited` stands in for commands that are empty."""
        self.proc, self.inherited = proc, inherited
        self._enter_row(self._queue.rows[0])
        self._enter_step(0)
        rules = rules_for(self._defined.values(), self._submission.extended_commands)
        return AdBuilder(self._submission, self, rules)

    def changes(self) -> Iterator[list[str]]:
        """For each job, the commands that read differently than for the job before it."""
        yield []
        settings, warn, first_step = self._settings, self._warn, 1
        for row in self._queue.rows:
            self._enter_row(row)
            for step in range(first_step, self._queue.repeats):
                self.proc += 1
                changed = []
                if self._varying:
                    self._enter_step(step)
                for name, (macro, compiled) in self._varying.items():
                    text = (compiled.expand() or self._macros.value(macro.name) or "").strip(WHITE_SPACE)
                    if text:
                        before = settings[name]
                        if before and before.text == text and before.place is macro.place:
                            continue
                        settings[name] = Setting(macro.name, text, macro.place, False, warn)
                    elif (inherited := self._inherit(name)) == settings[name]:
                        continue
                    else:
                        settings[name] = inherited
                    changed.append(name)
                yield changed
            first_step = 0

    @contextmanager
    def naming_the_job(self) -> Iterator[None]:
        """Add the job and its item to an error, if it comes from a line that differs between jobs."""
        try:
            yield
        except InputError as error:
            places = [macro.place for macro, _ in self._varying.values()]
            if not (self.proc or error.place in places):
                raise
            values = [f"{name} = {self._macros.live[name.lower()][:60]}" for name in self._queue.variables]
            job = f"in job {self.proc}" + (f", where {', '.join(values)}" if values else "")
            raise InputError(error.place or self._queue.place, f"{error.cause} ({job})", error.fix) from None

    def setting(self, name: str) -> Setting | None:
        if name not in self._settings:
            self._settings[name] = self._first_expansion(name) or self._inherit(name)
        return self._settings[name]

    def heritable(self) -> dict[str, Setting]:
        return {
            name: setting
            for name, setting in self._settings.items()
            if setting and name not in _NOT_INHERITED and not name.startswith("my.")
        }

    def _inherit(self, name: str) -> Setting | None:
        if setting := self.inherited.get(name):
            self._submission.warn(
                f"empty {name}",
                setting.place,
                f"{setting.name} is empty for job {self.proc}, so as in HTCondor that job gets the "
                f"first job's value: {setting.text[:60]}",
            )
        return setting

    def _first_expansion(self, name: str) -> Setting | None:
        spellings = (name, *COMMANDS[name].aliases) if name in COMMANDS else (name,)
        macro = next((self._defined[key] for key in spellings if key in self._defined), None)
        if macro is None:
            return None
        if name.startswith(_TRANSFORM_BODIES):
            macro = self._sparing_unknown_macros(macro)
        expansion = self._macros.trace(f"$({macro.name})", macro.place)
        if expansion.random or not self._per_job.isdisjoint(expansion.reads):
            self._varying[name] = (macro, CompiledMacro(macro.name, self._macros, self._per_job))
        return self._written(macro, expansion.text.strip(WHITE_SPACE))

    def _sparing_unknown_macros(self, body: Macro) -> Macro:
        """A stand-in for a transform's body, in which what the file does not define is left to the schedd."""

        def spared(part: Reference | MacroCall) -> str | None:
            name = re.split("[,:)]", part.source.partition("(")[2], maxsplit=1)[0]
            known = self._macros.find(name)
            if (known and known.value) or part.source.startswith(("$ENV(", "$RANDOM_INTEGER(")):
                return None
            return escaped(part.source)

        stand_in = Macro(f"{body.name}/", rewrite(parse_template(body.value), spared), body.place)
        self._macros.definitions = self._macros.definitions | {stand_in.name.lower(): stand_in}
        self._macros.used.add(body.name.lower())
        return stand_in

    def _written(self, macro: Macro, text: str) -> Setting | None:
        return Setting(macro.name, text, macro.place, False, self._warn) if text else None

    def _enter_row(self, row: int) -> None:
        live = self._macros.live
        live.update(zip(self._variables, self._queue.values(row), strict=True))
        for name in self._row_names:
            live[name] = str(row)

    def _enter_step(self, step: int) -> None:
        live, proc = self._macros.live, str(self.proc)
        for name in self._proc_names:
            live[name] = proc
        if self._has_step:
            live["step"] = str(step)

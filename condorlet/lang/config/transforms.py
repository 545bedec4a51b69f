"""JOB_TRANSFORM: a site's edits to each job as it is submitted, in the native or the bracketed syntax."""

import logging
from collections.abc import Callable, Iterable, Iterator

from condorlet.classad import ClassAd, Expr, as_number, is_true, literal, tree, unparse
from condorlet.errors import InputError, Place
from condorlet.lang.codes import UNIVERSES
from condorlet.lang.config.config import Config
from condorlet.lang.config.edits import COMMANDS, BadExpression, Edit, Editor, parse_edit, split_command
from condorlet.lang.config.values import to_expr
from condorlet.lang.macros import ComplexCondition, Line, Macros, Reader, as_typed, escaped, logical_lines
from condorlet.lang.macros.reader import check_nesting, is_own_statement

_BRACKETED_ORDER = (("copy_", "COPY"), ("delete_", "DELETE"), ("set_", "SET"), ("eval_set_", "EVALSET"))


class Transform:
    """One job transform: fixed `edits`, or `lines` whose macros and conditions are expanded for each job."""

    def __init__(self, name: str, config: Config) -> None:
        self.name = name
        self.requirements: list[Expr] = []
        self.edits: list[Edit] = []
        self.lines: list[Line] = []
        self.bracketed = False
        self.warnings: list[str] = []
        self.fault: InputError | None = None
        """What is malformed in it, so that the jobs which meet its requirements are refused."""
        self._config = config

    def apply(self, job: ClassAd, now: float, before: Callable[[Edit], object] | None = None) -> list[str]:
        """Edit the job, if it meets the requirements, and return the names that changed.

        The job's parent ad is left alone. Raises InputError where HTCondor would refuse the job:
        when an `if` has no answer for it, or a macro makes nonsense of a command.
        `before` is shown each edit that is about to be made.
        """
        target = job if self.bracketed else None
        if not all(is_true(test.evaluate(job, target, now)) for test in self.requirements):
            return []
        if fault := self.fault:
            raise InputError(fault.place, fault.cause, fault.fix)
        editor = Editor(job, now)
        for edit in self._edits_for(editor) if self.lines else self.edits:
            if before:
                before(edit)
            editor.apply(edit)
        return editor.changed()

    def _edits_for(self, editor: Editor) -> Iterator[Edit]:
        job, now = editor.job, editor.now

        def outside(name: str) -> str | None:
            if name[:3].lower() != "my.":
                return self._config.raw(name)
            item = job.get(name[3:])
            return None if item is None else escaped(item if isinstance(item, str) else unparse(item))

        def decide(condition: ComplexCondition) -> bool:
            expr = to_expr("the condition", condition.text, condition.place)
            if isinstance(expr, tree.Reference):
                raise condition.refusal()
            value = expr.evaluate(job, None, now)
            if as_number(value) is None:
                raise InputError(condition.place, f'"if {condition.text}" is {unparse(value)} for this job')
            return is_true(value)

        seed = f"{self.name}.{job.get('ClusterId')}.{job.get('ProcId')}"
        macros = Macros(environ=self._config.reading().macros.environ, fallback=outside, now=now, seed=seed)
        macros.ad = job
        for line in Reader(macros, decide=decide).read(self.lines, self.name):
            try:
                edit = parse_edit(macros.expand(line.text, line.place), line.place)
            except BadExpression as error:
                logging.getLogger(__name__).warning("%s", error)
                continue
            if edit.command == "EVALMACRO":
                value = editor.evaluate(edit)
                macros.set(edit.name, escaped(value if isinstance(value, str) else unparse(value)))
            else:
                yield edit


def load_transforms(config: Config) -> list[Transform]:
    """The transforms in JOB_TRANSFORM_NAMES that are defined, in order."""
    named = ((name, config.raw(f"JOB_TRANSFORM_{name}")) for name in transform_names(config))
    return [_even_if_malformed(name, text, config) for name, text in named if text]


def _even_if_malformed(name: str, text: str, config: Config) -> Transform:
    try:
        return parse_transform(name, text, config)
    except InputError as error:
        tests = [
            line.text for line in logical_lines(text, name) if split_command(line.text)[0] == "REQUIREMENTS"
        ]
        transform = parse_transform(name, "\n".join(tests), config)
        transform.fault = error
        return transform


def transform_names(config: Config) -> list[str]:
    names = {name.lower(): name for name in config.words("JOB_TRANSFORM_NAMES")}
    return [name for key, name in names.items() if key != "names"]


def parse_transform(name: str, text: str, config: Config) -> Transform:
    knob = f"JOB_TRANSFORM_{name}"
    defined = config.place(knob) if config.raw(knob) == text else None
    place = Place(f"{defined}: {knob}" if defined else knob)
    transform = Transform(name, config)
    if text.lstrip().startswith("["):
        _parse_bracketed(transform, config.reading().macros.expand(text, place), place)
    else:
        _parse_native(transform, (Line(as_typed(line)[0].text, place) for line in logical_lines(text, knob)))
    return transform


def _parse_native(transform: Transform, lines: Iterable[Line]) -> None:
    body = []
    for line in lines:
        command, rest = split_command(line.text)
        if is_own_statement(line.text):
            if command == "REQUIREMENTS":
                transform.warnings.append(
                    f'{line.place}: "REQUIREMENTS = ..." only defines a macro, so every job is '
                    'transformed. Leave out the "=".'
                )
            body.append(line)
        elif command == "REQUIREMENTS":
            transform.requirements.append(_requirements(rest, line.place, transform.warnings))
        elif command == "UNIVERSE":
            transform.requirements.append(_universe_test(rest, line.place))
        elif command == "TRANSFORM":
            if rest:
                raise InputError(line.place, "TRANSFORM takes nothing here: each job is transformed once")
            break
        elif command == "NAME":
            continue
        elif "$" in line.text and (command in COMMANDS or "$" in command):
            body.append(line)
        else:
            try:
                transform.edits.append(parse_edit(line.text, line.place))
                body.append(line)
            except BadExpression as error:
                transform.warnings.append(f"{error.place}: {error.cause}. {error.fix}")
    if len(transform.edits) < len(body) or any(edit.command == "EVALMACRO" for edit in transform.edits):
        transform.edits, transform.lines = [], body
        check_nesting(body)


def _requirements(text: str, place: Place, warnings: list[str]) -> Expr:
    try:
        return to_expr("REQUIREMENTS", text, place)
    except InputError as error:
        cause = "macros are not expanded in REQUIREMENTS" if "$(" in text else error.cause
        warnings.append(f"{place} is ignored, as in HTCondor: {cause}.")
        return literal(False)


def _universe_test(universe: str, place: Place) -> Expr:
    named = UNIVERSES.get(universe.lower())
    if not universe.isdigit() and (named is None or named.is_obsolete):
        raise InputError(place, f'"{universe}" is not a universe')
    return to_expr("UNIVERSE", f"JobUniverse == {named.value if named else universe}", place)


def _parse_bracketed(transform: Transform, text: str, place: Place) -> None:
    record = to_expr("it", text, place)
    if not isinstance(record, tree.Record):
        raise InputError(place, "a transform that starts with [ must be one ClassAd")
    transform.bracketed = True
    transform.warnings.append(
        f"{place} is in the bracketed syntax, which HTCondor 25 no longer reads. condorlet applies it; "
        "rewrite it with SET, EVALSET, COPY and DELETE."
    )
    attributes = sorted(zip(record.names, record.children, strict=True), key=lambda pair: pair[0].lower())
    transform.requirements += [expr for name, expr in attributes if name.lower() == "requirements"]
    for prefix, command in _BRACKETED_ORDER:
        for name, expr in attributes:
            if name.lower().startswith(prefix):
                transform.edits.append(_bracketed_edit(command, name[len(prefix) :], expr, place))


def _bracketed_edit(command: str, name: str, expr: Expr, place: Place) -> Edit:
    if command != "COPY":
        return Edit(command, name, place, expr=expr)
    destination = expr.evaluate()
    if not isinstance(destination, str):
        raise InputError(place, f"copy_{name} must be the name of an attribute, in quotes")
    return Edit(command, name, place, destination=destination)

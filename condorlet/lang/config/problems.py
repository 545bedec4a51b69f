"""Finds what in a configuration is malformed, misspelt or not honoured."""

import contextlib
import difflib
import os
import re
import shutil
from collections.abc import Callable, Iterator

from condorlet.classad import Expr
from condorlet.classad.tree import Literal
from condorlet.errors import InputError, Place
from condorlet.lang.config import knobs
from condorlet.lang.config.config import Config
from condorlet.lang.config.edits import split_command
from condorlet.lang.config.inventories import is_gpu_discovery
from condorlet.lang.config.knobs_not_honoured import usual_values
from condorlet.lang.config.scope import is_subsystem
from condorlet.lang.config.site_programs import condor_ids, cron_schedule
from condorlet.lang.config.submit_attrs import EXTENDED_KNOB, extended_commands, submit_attrs
from condorlet.lang.config.transforms import parse_transform, transform_names
from condorlet.lang.config.unsupported import BY_ATTRIBUTE
from condorlet.lang.config.user_maps import user_maps
from condorlet.lang.config.values import to_boolean, to_expr, to_number, to_words
from condorlet.lang.macros import Macro

_CHECKS: dict[str, Callable[[str, str, Place | None], object]] = {
    "number": to_number,
    "boolean": to_boolean,
    "expression": to_expr,
}
_LISTS_ATTRIBUTES = re.compile(r"(?i)(SYSTEM_)?(STARTD|SUBMIT)_(ATTRS|EXPRS)")
_OF_A_GROUP = re.compile(r"(?i)GROUP_(?:QUOTA_DYNAMIC|QUOTA|PRIO_FACTOR|ACCEPT_SURPLUS|AUTOREGROUP)_(.+)")
_DAEMONS = ("SCHEDD", "STARTD", "NEGOTIATOR", "COLLECTOR")


def find_problems(config: Config) -> list[str]:
    """What is malformed or not honoured in a configuration, for any daemon, each with its place."""
    prefixes = {_split(macro.name)[0].lower() for macro in config.reading().macros}
    nodes = sorted(prefix for prefix in prefixes if prefix and not is_subsystem(prefix))
    views = [config, *(config.scoped(daemon) for daemon in _DAEMONS)]
    views += [config.scoped("STARTD", node) for node in nodes]
    found: list[str] = []
    for view in views:
        try:
            found += _knob_problems(view)
            found += view.reading().macros.warnings
            unread: list[InputError] = []
            user_maps(view, unread.append)
            found += map(_sentence, unread)
        except InputError as error:
            found.append(_sentence(error))
    for view in (config.scoped("STARTD"), *(config.scoped("STARTD", node) for node in nodes)):
        found += _site_program_problems(view)
    found += _transform_problems(config.scoped("SCHEDD"))
    found += _site_attribute_problems(config.scoped("SUBMIT"))
    found += _extended_command_problems(config.scoped("SCHEDD"))
    found += _frozen_attribute_problems(config.scoped("SCHEDD"))
    found += _unlisted_groups(config.scoped("NEGOTIATOR"))
    found += _misspellings(config)
    return sorted(dict.fromkeys(found), key=_by_place)


def _site_program_problems(config: Config) -> Iterator[str]:
    try:
        condor_ids(config)
    except InputError as error:
        yield _sentence(error)
    with contextlib.suppress(InputError):  # reported with the other knobs
        for name in config.words("STARTD_CRON_JOBLIST"):
            try:
                path = cron_schedule(config, name).executable
            except InputError as error:
                yield _sentence(error)
                continue
            if os.path.isabs(path) and not shutil.which(path):
                place = config.place(f"STARTD_CRON_{name}_EXECUTABLE")
                yield f"{place}: the cron job {name} cannot run on this machine: {path} is no program."


def _by_place(problem: str) -> tuple[str, int]:
    found = re.match(r"(.*?):(\d+): ", problem)
    return (found[1], int(found[2])) if found else (problem, 0)


def _sentence(error: InputError) -> str:
    return f"{error.place or 'the configuration'}: {error.cause}. {error.fix}".strip()


def _split(name: str) -> tuple[str, str]:
    """The daemon's prefix, if any, and the knob. Groups and concurrency limits have dots of their own."""
    prefix, dot, knob = name.partition(".")
    owns_dot = name.upper().endswith("_LIMIT") or prefix.upper().startswith("GROUP_")
    return (prefix, knob) if dot and (is_subsystem(prefix) or not owns_dot) else ("", name)


def _knob_problems(config: Config) -> Iterator[str]:
    macros = config.reading().macros
    listed = _listed_attributes(config)
    for macro in macros:
        prefix, knob = _split(macro.name)
        plain = knobs.SLOT_PREFIX.sub("", knob)
        is_expression = plain.lower() in listed or knobs.kind_of(plain) == "expression"
        kind = "expression" if is_expression else knobs.kind_of(knob)
        if kind and prefix.upper() in ("STARTER", "SHADOW"):
            yield f"{macro.place}: {macro.name} is ignored: there is no such daemon. Leave out the prefix."
        elif is_subsystem(prefix) and _split(knob)[0]:
            yield f"{macro.place}: {macro.name} is ignored: a knob takes one prefix. Write {knob}."
        elif macros.find(knob) is macro and not knob.upper().startswith("JOB_TRANSFORM_"):
            yield from _value_problems(config, macro, knob, kind)


def _listed_attributes(config: Config) -> set[str]:
    """The lower-case knobs that become attributes of slots or jobs."""
    lists = (name for name in config.names() if _LISTS_ATTRIBUTES.fullmatch(knobs.SLOT_PREFIX.sub("", name)))
    return {word.lower().lstrip("+").removeprefix("my.") for name in lists for word in config.words(name)}


def _value_problems(config: Config, macro: Macro, knob: str, kind: str | None) -> Iterator[str]:
    try:
        if kind and (text := config.get(knob)) and kind in _CHECKS:
            _CHECKS[kind](macro.name, text, macro.place)
        elif (reason := knobs.why_not_honoured(knob)) and _matters(config, knob):
            yield f"{macro.place}: {macro.name} is ignored: {reason}."
        elif is_gpu_discovery(config, knob):
            reason = "condorlet detects GPUs only on a worker, and needs no script"
            yield f"{macro.place}: {macro.name} is ignored: {reason}."
    except InputError as error:
        # Any macro's name may end in _LIMIT, so one that is no number need not be a concurrency limit.
        if not knob.upper().endswith("_LIMIT"):
            yield _sentence(error)


def _matters(config: Config, knob: str) -> bool:
    """Whether the value asks for anything but what happens anyway."""
    macros = config.reading().macros
    if not (value := config.get(knob)):
        return False
    plain = knobs.SLOT_PREFIX.sub("", knob)
    usual = usual_values(plain) + ([built_in.value] if (built_in := macros.built_in(plain)) else [])
    return _meaning(value) not in [_meaning(macros.expand(text)) for text in usual or ["false"]]


def _meaning(text: str) -> object:
    """A value in a form that is equal for all ways to write it."""
    with contextlib.suppress(InputError):
        return to_number("", text, None)
    return to_words(text.lower())


def _transform_problems(config: Config) -> Iterator[str]:
    try:
        names = transform_names(config)
    except InputError as error:
        yield _sentence(error)
        return
    for name in names:
        try:
            if text := config.raw(f"JOB_TRANSFORM_{name}"):
                transform = parse_transform(name, text, config)
                yield from transform.warnings
                for line in transform.lines:
                    command, rest = split_command(line.text)
                    if command in ("SET", "DEFAULT", "EVALSET"):
                        yield from _without_effect(config, re.split(r"[\s=]", rest)[0], None, line.place)
                for edit in transform.edits:
                    if edit.expr is not None:
                        yield from _without_effect(config, edit.name, edit.expr, edit.place)
            else:
                place = config.place("JOB_TRANSFORM_NAMES")
                yield f"{place}: JOB_TRANSFORM_NAMES has {name}, but JOB_TRANSFORM_{name} is not defined."
        except InputError as error:
            yield f"{_sentence(error)} Until it is mended, the schedd refuses the jobs that it is for."


def _site_attribute_problems(config: Config) -> Iterator[str]:
    with contextlib.suppress(InputError):  # reported with the other knobs
        for name in submit_attrs(config):
            if name.lower() in BY_ATTRIBUTE and (expr := config.expr_if_sound(name)):
                yield from _without_effect(config, name, expr, config.place(name))


def _extended_command_problems(config: Config) -> Iterator[str]:
    with contextlib.suppress(InputError):  # reported with the other knobs
        if line := extended_commands(config.get(EXTENDED_KNOB) or "")[1]:
            yield (
                f'{config.place(EXTENDED_KNOB)}: {EXTENDED_KNOB} is ignored from "{line[:60]}" on. '
                'Each line must be like LongJob = true or Project = "string".'
            )


def _frozen_attribute_problems(config: Config) -> Iterator[str]:
    with contextlib.suppress(InputError):  # reported with the other knobs
        for knob in ("IMMUTABLE_JOB_ATTRS", "PROTECTED_JOB_ATTRS", "SECURE_JOB_ATTRS"):
            if odd := [word for word in config.words(knob) if not (word.isascii() and word.isidentifier())]:
                hint = ' A "#" starts a comment only at the start of a line.' * odd[0].startswith("#")
                yield f'{config.place(knob)}: {knob} has "{odd[0]}", which is no attribute\'s name.{hint}'


def _without_effect(config: Config, attribute: str, expr: Expr | None, place: Place | None) -> Iterator[str]:
    """A warning if the site gives jobs an attribute that asks for what condorlet lacks."""
    feature = BY_ATTRIBUTE.get(attribute.lower())
    if not feature or (isinstance(expr, Literal) and not feature.is_asked_by(expr.value)):
        return
    yield f"{place}: the job attribute {attribute} has no effect: {feature.cause}."


def _unlisted_groups(config: Config) -> Iterator[str]:
    """Knobs for a group that GROUP_NAMES lacks, unless they serve as macros."""
    try:
        groups = {name.lower(): name for name in config.words("GROUP_NAMES")}
    except InputError:
        return  # reported with the other knobs
    macros = config.reading().macros
    mentioned = macros.used | set(re.findall(r"[\w.]+", " ".join(macro.value for macro in macros).lower()))
    for macro in macros:
        knob = _split(macro.name)[1]
        found = _OF_A_GROUP.fullmatch(knob)
        if not found or found[1].lower() in groups or knob.lower() in mentioned:
            continue
        if macro.value and macros.find(knob) is macro and knobs.kind_of(knob):
            close = difflib.get_close_matches(found[1].lower(), groups, n=1)
            hint = f" Did you mean {groups[close[0]]}?" if close else ""
            yield f"{macro.place}: {macro.name} is ignored: {found[1]} is not in GROUP_NAMES.{hint}"


def _misspellings(config: Config) -> Iterator[str]:
    """Warnings for names that are nearly a knob's. Any name may be a macro, so only unused ones count."""
    macros = config.reading().macros
    mentioned = macros.used | set(re.findall(r"\w+", " ".join(macro.value for macro in macros).lower()))
    for macro in macros:
        knob = _split(macro.name)[1]
        if knob.lower() not in mentioned and not macros.built_in(knob) and not knobs.is_known(knob):
            yield from _nearly(macro, knob)


def _nearly(macro: Macro, knob: str) -> Iterator[str]:
    for meant in difflib.get_close_matches(knob.upper(), knobs.HONOURED_NAMES, n=1, cutoff=0.92):
        # A longer name that starts or ends with a knob's is more likely a macro named after it.
        if meant not in knob.upper() or len(knob) == len(meant) + 1:
            yield f"{macro.place}: {macro.name} is not a knob, and nothing uses it. Did you mean {meant}?"

"""What condor_config_val prints: knobs, whole configurations and templates, in HTCondor's layout."""

import re
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from condorlet.client.folder.path_knobs import SOURCE
from condorlet.client.version import version_text
from condorlet.commands.options.flags import Arguments
from condorlet.errors import InputError
from condorlet.lang.config import Config
from condorlet.lang.config.defaults import DEFAULTS
from condorlet.lang.macros import Macro
from condorlet.lang.text import as_bytes

_FILTERS = ("upgrade", "file", "environment")


def print_knob(name: str, macro: Macro | None, value: str | None, arguments: Arguments) -> bool:
    verbose = "verbose" in arguments
    if value is None:
        sys.stdout.flush()
        print(f"Not defined: {name.upper()}", file=sys.stderr)
    elif macro and verbose:
        print(_assignment(macro.name.upper(), value))
    else:
        print(value)
    if macro and verbose:
        print(f" # at: {_location(macro)}")
        if "raw" not in arguments:
            written = f"{macro.name.upper()} = {macro.value}"
            print(" # raw: " + (f"\n{written}" if "\n" in written else written).replace("\n", "\n #   "))
    if verbose:
        print()
    return value is not None


def _assignment(name: str, value: str) -> str:
    """A knob's definition, as a configuration file would have it."""
    if "\n" not in value:
        return f"{name} = {value}"
    lines = value.split("\n")
    tag = "end"
    while f"@{tag}" in lines:
        tag += "1"
    return "\n   ".join([f"{name} @={tag}", *lines]) + f"\n@{tag}"


def _location(macro: Macro) -> str:
    if macro.place is None:
        return "<Default>" if macro.name.lower() in DEFAULTS else "<Detected>"
    return f"{macro.place.source}, line {macro.place.line}" if macro.place.line else macro.place.source


def print_sources(config: Config) -> None:
    files = config.reading().files
    for heading, names in (("Configuration source:", files[:1]), ("Local configuration sources:", files[1:])):
        if names:
            print(heading, file=sys.stderr, flush=True)
            print("\n".join(f"\t{name}" for name in names), flush=True)


def print_summary(config: Config) -> None:
    macros = config.reading().macros
    by_source: dict[str, list[Macro]] = {source: [] for source in config.reading().files}
    for macro in macros:
        built_in = macros.built_in(macro.name)
        if macro.place and (built_in is None or built_in.value != macro.value):
            by_source.setdefault(macro.place.source, []).append(macro)
    print(f"# condor_config_val {version_text().splitlines()[0]}")
    for source, changed in by_source.items():
        if changed:
            print(f"\n#\n# from {source}\n#")
        for macro in sorted(changed, key=lambda macro: macro.place or ()):
            print(_assignment(macro.name, macro.value))


def write_config(config: Config, file: str, filters: str, arguments: Arguments) -> None:
    """Write the knobs that files and variables set, unexpanded, to a file or for "-" to standard output.

    A knob that is set to its default becomes a comment, and with any filter is left out.
    """
    for word in filter(None, re.split("[,:]", filters.lower())):
        if not any(name.startswith(word) for name in _FILTERS):
            raise arguments.usage.error(f'-writeconfig takes the filters {", ".join(_FILTERS)}; not "{word}"')
    reading = config.without(SOURCE).reading()
    macros, files, lines, source = reading.macros, [*reading.files], [], ""
    written = [(macro.place, macro) for macro in macros if macro.place]
    files += dict.fromkeys(place.source for place, _ in written)
    for place, macro in sorted(written, key=lambda each: (files.index(each[0].source), each[0].line or 0)):
        built_in = macros.built_in(macro.name)
        is_default = built_in is not None and built_in.value == macro.value
        if is_default and filters:
            continue
        if place.source != source:
            lines.append(f"\n#\n# from {(source := place.source)}\n#")
        text = _assignment(macro.name, macro.value)
        lines.append("#" + text.replace("\n", "\n#") if is_default else text)
    text = "".join(f"{line}\n" for line in lines)
    if file == "-":
        sys.stdout.write(text)
    else:
        Path(file).write_bytes(as_bytes(text))


def print_config(config: Config, arguments: Arguments) -> None:
    macros = config.reading().macros
    known = {macro.name.lower(): macro for name in config.names() if (macro := macros.built_in(name))}
    known |= macros.definitions
    known |= {macro.name.lower(): macro for name in config.names() if (macro := macros.find(name))}

    def expand(name: str) -> str:
        return macros.expand(known[name].value, known[name].place)

    print_dump(config.get("FULL_HOSTNAME"), known, expand, arguments)
    if "verbose" not in arguments and (files := config.reading().files):
        print("\n#\t".join(["# Contributing configuration file(s):", *files]))


def print_dump(
    machine: str | None, known: dict[str, Macro], expand: Callable[[str], str], arguments: Arguments
) -> None:
    print(f"# Configuration from machine: {machine}")
    for pattern in arguments.words or [""]:
        try:
            wanted = re.compile(pattern, re.IGNORECASE)
        except re.error as error:
            raise arguments.usage.error(f'"{pattern}" is not a regular expression: {error}') from None
        if pattern:
            print(f"\n# Parameters with names that match {pattern}:")
        for key in sorted(filter(wanted.search, known)):
            _dump_one(known[key], partial(expand, key), arguments)


def _dump_one(macro: Macro, expansion: Callable[[], str], arguments: Arguments) -> None:
    expand = "expanded" in arguments or "evaluate" in arguments
    print(_assignment(macro.name, _expanded(macro, expansion) if expand else macro.value))
    if "verbose" in arguments:
        label, other = ("raw", macro.value) if expand else ("expanded", _expanded(macro, expansion))
        print(f" # at: {_location(macro)}")
        print(f" # {label}: " + other.replace("\n", "\n #   "))
        if macro.name.lower() in DEFAULTS:
            print(f" # default: {DEFAULTS[macro.name.lower()][1]}")


def _expanded(macro: Macro, expansion: Callable[[], str]) -> str:
    """The knob's expanded value. If that fails it is the raw one, so that the dump can go on."""
    try:
        return expansion()
    except InputError as error:
        print(error, file=sys.stderr)
        return macro.value


def print_templates(subject: str, arguments: Arguments) -> int:
    from condorlet.lang.config.templates import TEMPLATES
    from condorlet.lang.macros import logical_lines

    if not subject:
        raise arguments.usage.error(f'"use" needs a category: {", ".join(TEMPLATES)}')
    category, _, wanted = subject.upper().partition(":")
    templates = TEMPLATES.get(category, {})
    name = next((name for name in templates if name.upper() == wanted), None)
    if name:
        lines = (f"\t{line.text}" for line in logical_lines(templates[name], name))
        print(f"use {category}:{name} is", *lines, sep="\n")
    elif templates and not wanted:
        print(f"use {category} accepts", *sorted(templates, key=str.lower), sep="\n  ")
    else:
        print(f"Not defined: use {subject.upper()}")
    return 0

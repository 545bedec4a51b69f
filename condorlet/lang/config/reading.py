"""Reads a configuration's sources in HTCondor's order: the file, its local files, the environment."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from condorlet.errors import InputError, Place
from condorlet.lang.config.scope import ScopedMacros
from condorlet.lang.config.values import to_boolean, to_words
from condorlet.lang.macros import Line, Reader, escaped, hint_about
from condorlet.lang.macros.conditionals import simple_condition
from condorlet.lang.macros.sources import Sources
from condorlet.lang.text import trim

ENVIRONMENT = Place("<Environment>")


class ConfigInputs(NamedTuple):
    """All that a configuration is read from. Each daemon reads it for itself, as `if` may tell them apart."""

    text: str
    source: str
    path: Path | None
    environ: Mapping[str, str]
    sources: Sources
    last: tuple[tuple[str, str], ...] = ()
    """Texts to read after the files, each with its label."""


class Reading:
    """One daemon's pass over the sources, which fills `macros`. A line that can be skipped is a warning."""

    def __init__(self, given: ConfigInputs, macros: ScopedMacros) -> None:
        self.macros = macros
        self._sources = given.sources
        self._reader = Reader(macros, templates=_template, beside=True, sources=given.sources)
        if given.path:
            macros.build_in("CONFIG_ROOT", escaped(str(given.path.parent)))
        self._handle_other_lines(self._reader.read(given.text, given.source, given.path))
        self._read_local_sources()
        for text, source in given.last:
            self._handle_other_lines(self._reader.read(text, source, None))
        for variable, value in given.environ.items():
            if variable[:8].upper() == "_CONDOR_" and re.fullmatch(r"(?!ANCESTOR_)[\w.]+", variable[8:]):
                macros.set(variable[8:], trim(value), ENVIRONMENT)
        self._use_by_knob()
        self.files = [given.source] * bool(given.path) + self._reader.files

    def _handle_other_lines(self, lines: Iterable[Line]) -> None:
        for text, place in lines:
            odd = re.fullmatch(r"([\w.]+)\s*(:|\s\+=)\s*(.*)", text, re.ASCII)
            if odd:
                name, operator, value = odd.groups()
                self.macros.set(name, value, place)
                fix = 'Write "=".' if operator == ":" else f"To append, write {name} = $({name}) ..."
                self.macros.warn(place, f'{name} is set with "{operator.strip()}", which acts as "=". {fix}')
            elif re.fullmatch(r"use .+ : \w+", text):
                self.macros.warn(place, f'"{text}" is ignored: condorlet has no such template.')
            elif not text.startswith("["):  # HTCondor skips [sections], for the sake of INI editors.
                shown = text if len(text) <= 60 else text[:57] + "..."
                warning = f'"{shown}" is ignored: it is not of the form NAME = value. {hint_about(text)}'
                self.macros.warn(place, trim(warning))

    def _use_by_knob(self) -> None:
        """Read each template whose AUTO_USE_<category>_<template> is true, as if by `use`."""
        for macro in [macro for macro in self.macros if macro.name[:9].upper() == "AUTO_USE_"]:
            category, _, name = macro.name[9:].partition("_")
            condition, place = trim(self.macros.value(macro.name) or ""), macro.place or ENVIRONMENT
            if not simple_condition(condition, place, self.macros, _template):
                continue
            if name and _template(category, name) is not None:
                self._handle_other_lines(self._reader.read(f"use {category} : {name}", macro.name, None))
            elif name.lower() != "pelicanretrypolicy":  # it is on by default; see docs/files.md
                self.macros.warn(place, f"{macro.name} is ignored: condorlet has no such template.")

    def _read_local_sources(self) -> None:
        done: set[str] = set()
        self._read_folders(done)
        # A local file may itself name further files, or another folder.
        while name := next((name for name in self._local_files() if name not in done), None):
            done.add(name)
            place = self._place("LOCAL_CONFIG_FILE")
            target = name if name.endswith("|") else self._located(name, place)
            self._handle_other_lines(
                self._reader.include(target, place, optional=not self._local_file_required())
            )
        self._read_folders(done)

    def _local_files(self) -> list[str]:
        value = trim(self.macros.value("LOCAL_CONFIG_FILE") or "")
        return [value] if value.endswith("|") else to_words(value)

    def _local_file_required(self) -> bool:
        knob = "REQUIRE_LOCAL_CONFIG_FILE"
        return to_boolean(knob, self.macros.value(knob) or "true", self._place(knob))

    def _read_folders(self, done: set[str]) -> None:
        place = self._place("LOCAL_CONFIG_DIR")
        for name in to_words(self.macros.value("LOCAL_CONFIG_DIR") or ""):
            if name in done:
                continue
            done.add(name)
            folder = Path(self._located(name, place))
            try:
                files = self._sources.listing(folder)
            except OSError as error:
                self.macros.warn(place, f"LOCAL_CONFIG_DIR {name} is skipped: {error.strerror}.")
                continue
            for file in self._not_excluded(files):
                self._handle_other_lines(self._reader.include(str(folder / file), place))

    def _not_excluded(self, files: list[str]) -> list[str]:
        knob = "LOCAL_CONFIG_DIR_EXCLUDE_REGEXP"
        pattern = self.macros.value(knob)
        try:
            return [file for file in files if not (pattern and re.search(pattern, file))]
        except re.error as error:
            raise InputError(self._place(knob), f"{knob} is not a regular expression: {error}") from None

    def _located(self, name: str, place: Place | None) -> str:
        """A file's path: beside the file that names it, if it is there, since daemons run elsewhere."""
        beside = Path(place.source if place else "").parent / name
        return str(beside) if self._sources.exists(beside) else os.path.normpath(name)

    def _place(self, knob: str) -> Place | None:
        macro = self.macros.find(knob)
        return macro.place if macro else None


def _template(category: str, name: str) -> str | None:
    from condorlet.lang.config.templates import find_template

    return find_template(category, name)

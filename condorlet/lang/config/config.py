"""A configuration, and the typed ways to read a knob from it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from condorlet.errors import InputError, Place
from condorlet.lang.config.reading import ConfigInputs, Reading
from condorlet.lang.config.scope import ScopedMacros
from condorlet.lang.config.values import to_boolean, to_expr, to_integer, to_number, to_words
from condorlet.lang.macros import read_text
from condorlet.lang.macros.sources import Sources
from condorlet.lang.text import trim

if TYPE_CHECKING:
    from condorlet.classad import Expr

_Kind = TypeVar("_Kind")


def load(path: Path | None, environ: Mapping[str, str], sources: Sources | None = None) -> Config:
    """Read HTCondor's defaults, then the file and its local files, then the `_CONDOR_` variables."""
    text = read_text(path) if path else ""
    return _checked(ConfigInputs(text, str(path), path, dict(environ), sources or Sources()))


def from_text(text: str, source: str = "<config>", environ: Mapping[str, str] | None = None) -> Config:
    """Read HTCondor's defaults, then the text, then any `_CONDOR_` variables."""
    return _checked(ConfigInputs(text, source, None, dict(environ or {}), Sources()))


def _checked(given: ConfigInputs) -> Config:
    config = Config(given, "TOOL", "", {})
    config.reading()
    return config


class Config:
    """Knobs by case-insensitive name, as one daemon or command sees them. It never changes."""

    def __init__(
        self, given: ConfigInputs, subsystem: str, local_name: str, overrides: Mapping[str, str]
    ) -> None:
        self._source = given
        self._subsystem = subsystem
        self._local_name = local_name
        self._overrides = overrides
        self._reading: Reading | None = None
        self._values: dict[str, str | None] = {}

    def scoped(self, subsystem: str, local_name: str = "") -> Config:
        """The view of one daemon: `node2.KNOB` beats `STARTD.KNOB`, which beats `KNOB`."""
        return Config(self._source, subsystem, local_name, self._overrides)

    def with_values(self, values: Mapping[str, str]) -> Config:
        """This config with these values in force from the first line on, whatever the files say."""
        return Config(self._source, self._subsystem, self._local_name, {**self._overrides, **values})

    def with_sources(self, sources: Sources) -> Config:
        """This config with another reader of the files and commands that it includes."""
        given = self._source._replace(sources=sources)
        return Config(given, self._subsystem, self._local_name, self._overrides)

    def followed_by(self, text: str, source: str = "<added config>") -> Config:
        """This config with these lines after the last file's."""
        given = self._source._replace(last=(*self._source.last, (text, source)))
        return Config(given, self._subsystem, self._local_name, self._overrides)

    def without(self, source: str) -> Config:
        """This config less the lines that `followed_by` added under that name."""
        given = self._source._replace(last=tuple(each for each in self._source.last if each[1] != source))
        return Config(given, self._subsystem, self._local_name, self._overrides)

    def get(self, name: str) -> str | None:
        """The expanded value; None if it is undefined or empty."""
        key = name.lower()
        if key not in self._values:
            self._values[key] = trim(self.reading().macros.value(name) or "") or None
        return self._values[key]

    def raw(self, name: str) -> str | None:
        macro = self.reading().macros.find(name)
        return macro.value if macro else None

    def integer(self, name: str, default: int | None = None) -> int:
        return self._typed(name, to_integer, default)

    def number(self, name: str, default: float | None = None) -> float:
        return float(self._typed(name, to_number, default))

    def boolean(self, name: str, default: bool | None = None) -> bool:
        return self._typed(name, to_boolean, default)

    def words(self, name: str) -> list[str]:
        return to_words(self.get(name) or "")

    def expr(self, name: str) -> Expr | None:
        text = self.get(name)
        return None if text is None else to_expr(name, text, self.place(name))

    def expr_if_sound(self, name: str) -> Expr | None:
        """Like `expr`, but None for a malformed value, which `find_problems` reports."""
        try:
            return self.expr(name)
        except InputError:
            return None

    def place(self, name: str) -> Place | None:
        """Where the value in force was set; None if it is built in."""
        macro = self.reading().macros.given(name)
        return macro.place if macro else None

    def names(self) -> list[str]:
        return self.reading().macros.names()

    def reading(self) -> Reading:
        """The macros as written and the files they came from, for those who report on a configuration."""
        if self._reading is None:
            macros = ScopedMacros(self._subsystem, self._local_name, self._overrides, self._source.environ)
            self._reading = Reading(self._source, macros)
        return self._reading

    def _typed(
        self, name: str, convert: Callable[[str, str, Place | None], _Kind], default: _Kind | None
    ) -> _Kind:
        if (text := self.get(name)) is not None:
            return convert(name, text, self.place(name))
        # As in HTCondor, emptying a number or a switch brings its default back.
        macros = self.reading().macros
        if built_in := macros.built_in(name):
            return convert(name, macros.expand(built_in.value), None)
        if default is None:
            raise InputError(self.place(name), f"{name} needs a value")
        return default

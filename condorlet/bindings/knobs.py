"""The type and the default of each of HTCondor's knobs, which `param` and `RemoteParam` show.

Our configuration has defaults only for the knobs that we read. `knobs.conf` has the rest, and every type.
"""

import contextlib
import functools
from pathlib import Path
from typing import NamedTuple

from condorlet.errors import InputError
from condorlet.lang.config import Config
from condorlet.lang.config.values import to_boolean, to_integer, to_number
from condorlet.lang.macros import Macros
from condorlet.lang.text import trim

KnobValue = str | bool | int | float


class _Knob(NamedTuple):
    name: str
    kind: str
    default: str


@functools.cache
def _table() -> dict[str, _Knob]:
    knobs, kind = {}, ""
    for line in Path(__file__).with_suffix(".conf").read_text().splitlines():
        if line.startswith("["):
            kind = line.strip("[]")
        elif line and not line.startswith("#"):
            name, _, default = line.partition(" =")
            knobs[name.lower()] = _Knob(name, kind, default.strip())
    return knobs


def knob_names(config: Config) -> list[str]:
    """Every name that may have a value."""
    names = {key: knob.name for key, knob in _table().items()}
    return list((names | {name.lower(): name for name in config.names()}).values())


def knob_text(config: Config, name: str) -> str | None:
    """The expanded value. As in HTCondor, emptying a number or a switch brings its default back."""
    knob = _table().get(name.lower())
    if (text := config.get(name)) or knob is None or (knob.kind == "string" and config.raw(name) is not None):
        return text
    return trim(Macros(fallback=functools.partial(knob_text, config)).expand(knob.default)) or None


def typed(name: str, text: str) -> KnobValue:
    """The value as its knob's type, evaluated. Text that is not of that type stays text."""
    knob = _table().get(name.lower())
    with contextlib.suppress(InputError):
        match knob and knob.kind:
            case "bool":
                return to_boolean(name, text, None)
            case "int":
                return to_integer(name, text, None)
            case "double":
                return float(to_number(name, text, None))
    return text

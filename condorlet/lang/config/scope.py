"""The macro table as one daemon sees it: its own prefixes first, then plain names, then built-in values."""

import functools
from collections.abc import Iterable, Mapping

from condorlet.lang.config.defaults import DEFAULTS
from condorlet.lang.config.detected import DETECTED, cpus_limit
from condorlet.lang.macros import Macro, Macros

SUBSYSTEMS = ("Collector", "Master", "Negotiator", "Schedd", "Shadow", "Startd", "Starter", "Submit", "Tool")
_SUBSYSTEM_KEYS = frozenset(subsystem.lower() for subsystem in SUBSYSTEMS)


def is_subsystem(name: str) -> bool:
    return name.lower() in _SUBSYSTEM_KEYS


def _with_spellings(known: Mapping[str, str], names: Iterable[str]) -> dict[str, str]:
    spellings = dict(known)
    for name in names:
        if "." not in name or not is_subsystem(name.partition(".")[0]):
            spellings.setdefault(name.lower(), name)
    return spellings


@functools.cache
def _fixed_names() -> Mapping[str, str]:
    return _with_spellings({}, (name for name, _ in (*DEFAULTS.values(), *DETECTED.values())))


class ScopedMacros(Macros):
    def __init__(
        self, subsystem: str, local_name: str, overrides: Mapping[str, str], environ: Mapping[str, str]
    ) -> None:
        # Seeded by name: nodes draw different numbers, and a simulated pool repeats itself.
        super().__init__(environ=environ, seed=f"{subsystem}.{local_name}")
        self._prefixes = [f"{name.lower()}." for name in (local_name, subsystem) if name]
        self._overrides = {name.lower(): Macro(name, value) for name, value in overrides.items()}
        self._particulars: dict[str, Macro] = {}
        self.build_in("SUBSYSTEM", subsystem)
        self.build_in("LOCALNAME", local_name or subsystem)
        self.build_in("DETECTED_CPUS_LIMIT", cpus_limit(environ))
        for known in SUBSYSTEMS:
            self.build_in(f"Is{known}", str(known.lower() == subsystem.lower()).lower())

    def build_in(self, name: str, value: str) -> None:
        self._particulars[name.lower()] = Macro(name, value)

    def find(self, name: str) -> Macro | None:
        return self.given(name) or self.built_in(name)

    def given(self, name: str) -> Macro | None:
        """The definition in force, unless that is built in. This detects nothing of the machine."""
        key = name.lower()
        if key in self._overrides:
            return self._overrides[key]
        for prefix in self._prefixes:
            if prefix + key in self.definitions:
                return self.definitions[prefix + key]
        return self.definitions.get(key)

    def built_in(self, name: str) -> Macro | None:
        key = name.lower()
        if key in DEFAULTS:
            return Macro(*DEFAULTS[key])
        if key in DETECTED and key not in self._particulars:
            spelling, detect = DETECTED[key]
            self.build_in(spelling, str(detect()))
        return self._particulars.get(key)

    def own_names(self, name: str) -> tuple[str, ...]:
        """In `STARTD.A = $(A) x`, a startd takes `$(A)` for the earlier value."""
        return (name.lower(), self._unprefixed(name).lower())

    def names(self) -> list[str]:
        built_in = [macro.name for macro in self._particulars.values()]
        given = [self._unprefixed(macro.name) for macro in (*self, *self._overrides.values())]
        return list(_with_spellings(_fixed_names(), (*built_in, *given)).values())

    def _unprefixed(self, name: str) -> str:
        return next((name[len(p) :] for p in self._prefixes if name.lower().startswith(p)), name)

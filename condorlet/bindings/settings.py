"""`htcondor2.param`, and the functions of `htcondor2` that concern this process alone."""

import contextlib
from collections.abc import Iterator, MutableMapping

from condorlet.bindings import backend
from condorlet.bindings.errors import HTCondorException, reported_as, require
from condorlet.client.version import version_text
from condorlet.errors import InputError
from condorlet.lang.config.knobs import kind_of

_REAL_ENDINGS = ("_HALFLIFE", "_PRIO_FACTOR")


class Param(MutableMapping[str, str | bool | int | float]):
    """The configuration, expanded. A change holds for this process, its submits included, and no daemon."""

    def __getitem__(self, key: str) -> str | bool | int | float:
        require(key, str, "a knob's name")
        with reported_as(HTCondorException):
            config = backend.current().config()
            if (text := backend.current().knob(key)) is None:
                raise KeyError(key)
        # HTCondor knows a knob's type only if it has a default for it.
        kind = kind_of(key) if config.reading().macros.built_in(key) else None
        with contextlib.suppress(InputError):
            if kind == "boolean":
                return config.boolean(key)
            if kind == "number":
                return config.number(key) if key.upper().endswith(_REAL_ENDINGS) else config.integer(key)
        return text

    def __setitem__(self, key: str, value: object) -> None:
        require(key, str, "a knob's name")
        require(value, str, f"the value of {key}")
        backend.current().set_knob(key, str(value))

    def __delitem__(self, key: str) -> None:
        self[key] = ""

    def __iter__(self) -> Iterator[str]:
        with reported_as(HTCondorException):
            pool = backend.current()
            return iter([name for name in pool.config().names() if pool.knob(name) is not None])

    def __len__(self) -> int:
        return sum(1 for _ in self)


param = Param()


def reload_config() -> None:
    """Read the files again, and forget what was set through `param`."""
    backend.current().reload_config()


def version() -> str:
    return version_text().splitlines()[0]


def platform() -> str:
    return version_text().splitlines()[1]


def enable_debug() -> None:
    """No effect: the stand-ins keep no log, since each exception says its cause."""


disable_debug = enable_log = enable_debug

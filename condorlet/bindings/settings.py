"""`htcondor2.param`, and the functions of `htcondor2` that concern this process alone."""

import sys
import time
import warnings
from collections.abc import Iterator, MutableMapping
from pathlib import Path

from condorlet.bindings import backend
from condorlet.bindings.enums import LogLevel, SubsystemType
from condorlet.bindings.errors import HTCondorException, reported_as, require
from condorlet.bindings.knobs import KnobValue, knob_names, typed
from condorlet.classad import set_user_maps
from condorlet.client.version import version_text
from condorlet.lang.config.user_maps import user_maps
from condorlet.lang.macros import read_text

_maps: dict[str, str] = {}
_log_to: str | None = None
"""Where `log` writes: a file, the empty string for standard error, or None for nowhere."""


class Param(MutableMapping[str, KnobValue]):
    """The configuration, expanded. A change holds for this process, its submits included, and no daemon."""

    def __getitem__(self, key: str) -> KnobValue:
        require(key, str, "a knob's name")
        with reported_as(HTCondorException):
            if (text := backend.current().knob(key)) is None:
                raise KeyError(key)
        return typed(key, text)

    def __setitem__(self, key: str, value: object) -> None:
        require(key, str, "a knob's name")
        require(value, str, f"the value of {key}")
        backend.current().set_knob(key, str(value))

    def __delitem__(self, key: str) -> None:
        self[key] = ""

    def __iter__(self) -> Iterator[str]:
        with reported_as(HTCondorException):
            pool = backend.current()
            return iter([name for name in knob_names(pool.config()) if pool.knob(name) is not None])

    def __len__(self) -> int:
        return sum(1 for _ in self)


param = Param()


def reload_config(root_config_file: str | None = None) -> None:
    """Read the files that CONDOR_CONFIG leads to again, and forget what was set through `param`."""
    if root_config_file is not None:
        require(root_config_file, str, "root_config_file")
        warnings.warn("As in HTCondor, root_config_file is ignored. Set CONDOR_CONFIG instead.", stacklevel=2)
    backend.current().reload_config()


def set_subsystem(name: str, subsystem_type: SubsystemType | None = None, /) -> None:
    """From the next `reload_config`, read the configuration as this daemon does: `NAME.KNOB` beats `KNOB`."""
    require(name, str, "name")
    backend.current().subsystem = name


def reload_config_usermaps() -> None:
    """Give `userMap()` the maps that TOOL_CLASSAD_USER_MAP_NAMES names, and no other."""
    with reported_as(HTCondorException):
        maps = user_maps(backend.current().config())
    _maps.clear()
    _maps.update(maps)
    set_user_maps(_maps)


def load_a_config_usermap_file(name: str, path: str, /) -> None:
    """Give `userMap()` one more map."""
    with reported_as(HTCondorException):
        _maps[name] = read_text(Path(path))
    set_user_maps(_maps)


def version() -> str:
    return version_text().splitlines()[0]


def platform() -> str:
    return version_text().splitlines()[1]


def enable_debug(flags: str | None = None) -> None:
    """Have `log` write to standard error. The stand-ins log nothing themselves: each exception says why."""
    global _log_to
    _log_to = ""


def enable_log() -> None:
    """Have `log` write to the file that TOOL_LOG names, or else to standard error."""
    global _log_to
    _log_to = str(param.get("TOOL_LOG", ""))


def disable_debug() -> None:
    global _log_to
    _log_to = None


def log(level: LogLevel | int, message: str) -> None:
    """Write a line where `enable_debug` or `enable_log` has said, if it is an error or always logged."""
    require(level, int, "level")
    if _log_to is None or level & 0xFFFF not in (LogLevel.Always, LogLevel.Error, LogLevel.Status):
        return
    stamp = time.strftime("%m/%d/%y %H:%M:%S ", time.localtime(backend.current().now()))
    line = ("" if level & LogLevel.NoHeader else stamp) + message + "\n"
    if _log_to:
        with open(_log_to, "a") as file:
            file.write(line)
    else:
        sys.stderr.write(line)

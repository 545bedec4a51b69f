"""Puts the stand-ins in front of the real wheel in this process, and takes them away again."""

import contextlib
import importlib
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from condorlet.client.bindings_path import FOLDER

_NAMES = ("classad2", "htcondor2", "classad", "htcondor")
_BUILT_ON_THEM = ("htcondor2.dags", "htcondor2.personal")


def are_in_front() -> bool:
    return FOLDER in sys.path and all(map(_is_ours, filter(None, map(sys.modules.get, _NAMES))))


@contextlib.contextmanager
def in_front() -> Iterator[None]:
    """Within this block `import htcondor2` gives ours, and so does what modules have already imported."""
    if are_in_front():
        yield
        return
    hidden = _take_modules()
    sys.path.insert(0, FOLDER)
    rebound: list[tuple[dict[str, Any], str, object, object]] = []
    try:
        counterparts = _counterparts(hidden)
        for namespace in _namespaces() if counterparts else ():
            for name, value in list(namespace.items()):
                if (counterpart := counterparts.get(id(value))) is not None:
                    rebound.append((namespace, name, value, counterpart))
                    namespace[name] = counterpart
        yield
    finally:
        for namespace, name, value, counterpart in rebound:
            if namespace.get(name) is counterpart:
                namespace[name] = value
        with contextlib.suppress(ValueError):
            sys.path.remove(FOLDER)
        _take_modules()
        sys.modules.update(hidden)


def _is_ours(module: ModuleType) -> bool:
    return str(vars(module).get("__file__")).startswith(FOLDER)


def _take_modules() -> dict[str, ModuleType]:
    return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in _NAMES}


def _counterparts(hidden: dict[str, ModuleType]) -> dict[int, object]:
    """Our counterpart of each of the hidden packages and their public members, by the original's id."""
    counterparts: dict[int, object] = {}
    for package in _NAMES:
        # A folder of tests may go by one of these names too.
        if isinstance(real := hidden.get(package), ModuleType) and "version" in vars(real):
            ours = counterparts[id(real)] = importlib.import_module(package)
            members = vars(real)
            counterparts |= {id(members[name]): vars(ours)[name] for name in ours.__all__ if name in members}
    for name in hidden.keys() & _BUILT_ON_THEM:
        counterparts[id(hidden[name])] = importlib.import_module(name)
    return counterparts


def _namespaces() -> Iterator[dict[str, Any]]:
    for name, module in list(sys.modules.items()):
        if issubclass(type(module), ModuleType) and name.partition(".")[0] not in _NAMES:
            # Not vars(), which would make a lazily loaded module load.
            yield object.__getattribute__(module, "__dict__")

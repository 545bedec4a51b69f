"""The public names of each package that has a stand-in. The modules in `path/` are filled from these."""

import functools
from importlib import import_module
from types import FunctionType, ModuleType

from condorlet.bindings.lacking import absent

_CLASSAD_OF = {"htcondor2": "classad2", "htcondor": "classad"}


def fill(package: ModuleType) -> None:
    name = package.__name__
    members = {each: getattr(_names_of(name), each) for each in _names_of(name).__all__}
    if name in _CLASSAD_OF:
        members["classad"] = import_module(_CLASSAD_OF[name])
    del package.stand_in
    vars(package).update(members, __all__=sorted(members), __getattr__=functools.partial(absent, name))


@functools.cache
def _names_of(name: str) -> ModuleType:
    """The module with a package's names. Its classes and functions say that they are that package's."""
    if not name.endswith("2"):
        _names_of(f"{name}2")  # what both versions have is version 2's
    module = import_module(f"{__name__}.{name}")
    for each in module.__all__:
        member = getattr(module, each)
        is_ours = isinstance(member, type | FunctionType) and member.__module__.startswith(
            "condorlet.bindings"
        )
        if is_ours and member.__name__ == each:
            member.__module__ = name
    return module

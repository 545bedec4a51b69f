"""Fills the modules in this folder, from condorlet or from HTCondor's own wheel.

Every Python that is started after `condorlet env` finds this folder first, whatever its version and its
packages. So this file uses only what Python 3.6 has, and a Python without condorlet gets its own modules.
"""

import os
import sys
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec


def stand_in(name: str) -> None:
    """Give the package of this name the members of its namesake in `condorlet.bindings.packages`."""
    found = find_spec("condorlet")
    if sys.version_info < (3, 11) or found is None or not found.has_location:
        _replace(name, sys.path, f"{sys.executable} has neither condorlet nor another {name}")
        return
    import_module("condorlet.bindings.packages").fill(sys.modules[name])


def from_the_wheel(name: str) -> None:
    """Replace a module of `htcondor2` that is plain Python with the wheel's, which then calls ours."""
    folders = [os.path.join(entry, "htcondor2") for entry in sys.path]
    _replace(name, folders, f"{name} comes from HTCondor's own wheel: pip install htcondor")


def _replace(name: str, folders: "list[str]", if_missing: str) -> None:
    """Load the next module of this name. Other copies of this folder, from other installs, are passed by."""
    marker = os.path.join(*[os.pardir] * name.count("."), os.path.basename(__file__))
    others = [folder for folder in folders if not os.path.exists(os.path.join(folder, marker))]
    spec = PathFinder.find_spec(name, others)
    if spec is None or spec.loader is None or not spec.has_location:
        raise ModuleNotFoundError(f"No module named {name!r}: {if_missing}", name=name)
    sys.modules[name] = module = module_from_spec(spec)
    spec.loader.exec_module(module)

"""Starts a command that makes a few calls to a pool, without the parts of libraries that it never runs.

gRPC imports its asyncio API, and with it ssl, subprocess and inspect; protobuf imports its pure Python
fallback. That is a third of such a command's time. While those libraries are imported, each such module has a
placeholder, which imports the real one if it is ever used. A release of a library that cannot be imported so
is imported as usual.
"""

import importlib
import sys
from types import ModuleType

_COMMANDS = frozenset(
    {
        *("submit", "q", "history", "rm", "hold", "release", "vacate_job", "qedit", "prio", "story"),
        *("status", "userprio", "vacate", "drain", "suspend", "continue", "reschedule"),
    }
)

_NEEDED = (
    "grpc",
    "condorlet.proto.common_pb2",
    "condorlet.runtime.clock",
)
_UNUSED = (
    *("asyncio", "grpc.aio", "inspect", "pkgutil", "socket", "traceback"),
    *("calendar", "google.protobuf.internal.python_message"),
    *("google.protobuf.descriptor_database", "google.protobuf.text_encoding"),
)


def prepare(command: str) -> None:
    """Import the libraries in this way, if the command is one of those. Call it before any thread starts."""
    if command not in _COMMANDS:
        return
    before = set(sys.modules)
    try:
        _import_with({name: _lazy_module(name) for name in _UNUSED if name not in before})
    except Exception:
        # A package that failed is imported afresh, and would not get the parts that it had by then.
        for name in sorted(sys.modules.keys() - before):
            if (package := name.rpartition(".")[0]) and package not in sys.modules:
                del sys.modules[name]


def _import_with(lazy_modules: dict[str, ModuleType]) -> None:
    sys.modules.update(lazy_modules)
    try:
        for name in _NEEDED:
            importlib.import_module(name)
    finally:
        for name, module in lazy_modules.items():
            _withdraw(name, module)
            # After `import a.b`, code may say `a.b.c` at any time.
            package, _, part = name.rpartition(".")
            if package in sys.modules:
                vars(sys.modules[package]).setdefault(part, module)


def _lazy_module(name: str) -> ModuleType:
    module = ModuleType(name)

    def forward(attribute: str) -> object:
        _withdraw(name, module)
        real = importlib.import_module(name)
        if attribute == "__all__" and not hasattr(real, attribute):
            return [each for each in vars(real) if not each.startswith("_")]  # for `import *`
        return getattr(real, attribute)

    vars(module)["__getattr__"] = forward
    return module


def _withdraw(name: str, module: ModuleType) -> None:
    if sys.modules.get(name) is module:
        del sys.modules[name]

"""The built-in functions. Each family is a module, loaded when a name is first looked for in it.

The families may use the evaluator and the modules below it. They read pool time from the EvalState, and
charge their work to it. This table imports none of them, so the evaluator may import it.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Final, Literal, TypeVar

from condorlet.classad.values import Value

if TYPE_CHECKING:
    from condorlet.classad.state import EvalState

_Body = TypeVar("_Body", bound=Callable[..., Value])
_FAMILIES: Final = ("numbers", "strings", "lists", "patterns", "reflection", "times", "jobs")
_PURE_FAMILIES: Final = ("numbers", "strings", "lists", "patterns")
_IMPURE: Final = ("time", "random")
_VARIADIC: Final = 0x04
_STEPS_PER_CALL: Final = 4


class Function:
    """A function's body, how many arguments it accepts, and what it is handed.

    "values": the evaluated arguments. "state": the EvalState, then those. "expressions": my, target, the
    EvalState, and the arguments unevaluated.
    """

    __slots__ = ("body", "least", "most", "takes")

    def __init__(self, body: Callable[..., Value], takes: Literal["values", "state", "expressions"]) -> None:
        self.body = body
        self.takes = takes
        positional = body.__code__.co_argcount - {"values": 0, "state": 1, "expressions": 3}[takes]
        self.least = positional - len(body.__defaults__ or ())
        self.most = sys.maxsize if body.__code__.co_flags & _VARIADIC else positional

    def apply(self, state: EvalState, values: list[Value]) -> Value:
        state.steps -= _STEPS_PER_CALL
        for value in values:
            if type(value) is not int:
                state.charge_for(value)
        result = self.body(state, *values) if self.takes == "state" else self.body(*values)
        state.charge_for(result)
        return result


_known: dict[str, Function] = {}
_spellings: list[str] = []
_loaded: set[str] = set()


def builtin(
    name: str, takes: Literal["values", "state", "expressions"] = "values"
) -> Callable[[_Body], _Body]:
    """Registers a function, which accepts as many arguments as its Python signature does."""

    def register(body: _Body) -> _Body:
        _known[name.lower()] = Function(body, takes)
        _spellings.append(name)
        return body

    return register


def find(key: str) -> Function | None:
    """The function with this lower-case name."""
    for family in _FAMILIES:
        if key in _known:
            break
        if family not in _loaded:
            import_module(f"{__name__}.{family}")
            _loaded.add(family)
    return _known.get(key)


def is_pure(key: str) -> bool:
    """Whether the function is sure to give the same for the same plain values, whenever it is called."""
    function = find(key)
    if function is None or key in _IMPURE:
        return False
    return function.body.__module__.rpartition(".")[2] in _PURE_FAMILIES


def names() -> list[str]:
    """Every function's name, as the manual spells it."""
    for family in _FAMILIES:
        import_module(f"{__name__}.{family}")
    return sorted(_spellings)

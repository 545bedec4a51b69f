"""The exceptions that the bindings raise, and how ours turn into them."""

import contextlib
from collections.abc import Iterator
from typing import NoReturn, Self

from condorlet.client.folder import NoPool
from condorlet.errors import CondorletError


class HTCondorException(Exception):
    """The pool could not do what was asked."""


class ClassAdException(Exception):
    """Text that is no ClassAd, or no expression."""


class Unsupported(NotImplementedError):
    """HTCondor's bindings can do this, and the stand-ins cannot. The argument is its name."""

    def __str__(self) -> str:
        return f"condorlet's stand-ins for HTCondor's bindings lack {self.args[0]}."


class UnsupportedName(Unsupported, AttributeError):
    """A lacking name. It is an AttributeError too, so that `hasattr` says that it is absent."""


class Unpicklable:
    """A base for classes that cannot be pickled, since HTCondor's counterparts wrap C++ objects."""

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"As in HTCondor, {type(self).__name__} objects cannot be pickled or deeply copied.")

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin


@contextlib.contextmanager
def reported_as(kind: type[Exception]) -> Iterator[None]:
    try:
        yield
    except NoPool as error:  # Programs look for HTCondor's words.
        raise kind(f"Unable to locate the daemon. {error}") from None
    except CondorletError as error:
        raise kind(str(error)) from None


_last_error = ""


@contextlib.contextmanager
def parsing(kind: type[Exception]) -> Iterator[None]:
    """As `reported_as`, and `lastError` remembers the cause."""
    global _last_error
    try:
        yield
    except CondorletError as error:
        _last_error = str(error)
        raise kind(_last_error) from None


def lastError() -> str:
    """Why the last text that could not be parsed was refused. A later success does not clear it."""
    return _last_error


def require(value: object, kind: type | tuple[type, ...], name: str) -> None:
    if not isinstance(value, kind):
        wanted = " or ".join(each.__name__ for each in (kind if isinstance(kind, tuple) else (kind,)))
        raise TypeError(f"{name} must be of type {wanted}, not {type(value).__name__}")

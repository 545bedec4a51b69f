"""Version 1's exceptions, each of which is also one or more of Python's own."""

import contextlib
from collections.abc import Iterator

from condorlet.bindings.errors import ClassAdException, HTCondorException
from condorlet.client.folder import NoPool
from condorlet.errors import InputError
from condorlet.runtime.rpc.errors import Refused


class HTCondorEnumError(HTCondorException, ValueError, NotImplementedError):
    """A value is not one of its enum's."""


class HTCondorInternalError(HTCondorException, RuntimeError, TypeError, ValueError):
    """A submit description cannot be made into jobs."""


class HTCondorIOError(HTCondorException, OSError, RuntimeError, ValueError):
    """A call to a daemon failed, or a file cannot be read."""


class HTCondorLocateError(HTCondorException, OSError, RuntimeError, ValueError):
    """A daemon cannot be found."""


class HTCondorReplyError(HTCondorException, RuntimeError, ValueError):
    """A daemon refused."""


class HTCondorTypeError(HTCondorException, TypeError, RuntimeError, ValueError):
    """An argument is of the wrong type."""


class HTCondorValueError(HTCondorException, ValueError, RuntimeError):
    """An argument has a wrong value."""


class ClassAdEnumError(ClassAdException, TypeError):
    """A value is not one of its enum's."""


class ClassAdEvaluationError(ClassAdException, TypeError, RuntimeError):
    """An expression that is taken for true or false is an error."""


class ClassAdInternalError(ClassAdException, ValueError, RuntimeError):
    """HTCondor's library failed. Nothing here raises it."""


class ClassAdOSError(ClassAdException, OSError, RuntimeError):
    """A library of functions cannot be loaded. Nothing here raises it."""


class ClassAdParseError(ClassAdException, ValueError, SyntaxError, RuntimeError):
    """Text is no ClassAd, or no expression."""


class ClassAdTypeError(ClassAdException, TypeError, ValueError):
    """An argument is of the wrong type."""


class ClassAdValueError(ClassAdException, ValueError, RuntimeError, TypeError):
    """A value cannot be converted."""


@contextlib.contextmanager
def htcondor_errors() -> Iterator[None]:
    """Turn version 2's exceptions into version 1's. Only what may pass is an HTCondorIOError."""
    try:
        yield
    except (HTCondorException, TypeError, ValueError) as error:
        kind: type[Exception] = HTCondorTypeError if isinstance(error, TypeError) else HTCondorValueError
        if type(error) is HTCondorException:
            causes = {
                NoPool: HTCondorLocateError,
                InputError: HTCondorInternalError,
                Refused: HTCondorReplyError,
            }
            found = (each for cause, each in causes.items() if isinstance(error.__context__, cause))
            kind = next(found, HTCondorIOError)
        elif isinstance(error, HTCondorException | ClassAdException):
            raise
        raise kind(str(error)) from None


@contextlib.contextmanager
def classad_errors() -> Iterator[None]:
    try:
        yield
    except (ClassAdException, TypeError, ValueError) as error:
        if isinstance(error, ClassAdException) and type(error) is not ClassAdException:
            raise
        raise (ClassAdTypeError if isinstance(error, TypeError) else ClassAdParseError)(str(error)) from None

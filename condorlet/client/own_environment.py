"""The environment as the user gave it to this process, which is what jobs and scripts may copy.

In the C locale Python sets LC_CTYPE for itself as it starts (PEP 538), over any value that the user had.
"""

import os
import sys
from collections.abc import Iterator, Mapping

_CTYPE = "LC_CTYPE"
_COERCED_TO = ("C.UTF-8", "C.utf8", "UTF-8")


def users_environ() -> Mapping[str, str]:
    """os.environ without the LC_CTYPE that Python set. It follows later changes, as os.environ does."""
    return _Uncoerced() if _may_be_coerced() else os.environ


def undo_coercion() -> None:
    """Restore the user's LC_CTYPE, in a process that is ours alone. Python keeps the locale it has set."""
    if (value := users_environ().get(_CTYPE)) is None:
        os.environ.pop(_CTYPE, None)
    else:
        os.environ[_CTYPE] = value


class _Uncoerced(Mapping[str, str]):
    """A view of os.environ with the LC_CTYPE that the process began with."""

    def __init__(self) -> None:
        self._coerced = os.environ[_CTYPE]
        self._given = _given_ctype()

    def __getitem__(self, name: str) -> str:
        value = os.environ[name]
        if (name, value) != (_CTYPE, self._coerced):
            return value
        if self._given is None:
            raise KeyError(name)
        return self._given

    def __iter__(self) -> Iterator[str]:
        return (name for name in os.environ if name in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)


def _may_be_coerced() -> bool:
    """Whether Python may have set LC_CTYPE. The C locale also turns on UTF-8 mode, by default."""
    was_c_locale = sys.flags.utf8_mode or "PYTHONUTF8" in os.environ or "utf8" in sys._xoptions
    return os.environ.get(_CTYPE) in _COERCED_TO and bool(was_c_locale)


def _given_ctype() -> str | None:
    """The LC_CTYPE that the process began with, as the kernel has it; None if it does not tell."""
    try:
        with open("/proc/self/environ", "rb") as file:
            entries = os.fsdecode(file.read()).split("\0")
    except OSError:
        return None
    return next((entry.partition("=")[2] for entry in entries if entry.startswith(f"{_CTYPE}=")), None)

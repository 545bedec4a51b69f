"""Restricts this process and its descendants to a view, with the kernel's Landlock."""

import contextlib
import ctypes
import os
import struct
from collections.abc import Iterator

from condorlet.startd.starter.identity import check, libc
from condorlet.startd.starter.view import READ, WRITE, View, is_below

GUARDS_TRUNCATION, GUARDS_SIGNALS, GUARDS_SOCKETS = 3, 6, 9
"""The versions of Landlock from which on it does so."""

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_FOLDER, _TRUNCATE, _CONNECT = (1 << n for n in (0, 1, 2, 3, 14, 16))
_ALL = (1 << 15) - 1 | _CONNECT
_ON_FILES = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE | _CONNECT
_RIGHTS = {READ: _EXECUTE | _READ_FILE | _READ_FOLDER | _CONNECT, WRITE: _ALL}
_ABSTRACT_SOCKETS_AND_SIGNALS = 3
_ONLY_ABSTRACT_SOCKETS = struct.pack("QQQ", 0, 0, 1)


def version() -> int:
    """The kernel's version of Landlock; 0 if it has none."""
    return max(_call(_CREATE_RULESET, 0, 0, 1), 0)


def restrict(view: View) -> None:
    """The process must have `no_new_privs`."""
    has = version()
    handled = _ALL if has >= GUARDS_SOCKETS else _ALL & ~_CONNECT
    attributes = struct.pack("QQQ", handled, 0, _ABSTRACT_SOCKETS_AND_SIGNALS if has >= GUARDS_SIGNALS else 0)
    check(min(ruleset := _call(_CREATE_RULESET, attributes, len(attributes), 0), 0))
    # Programs name their threads through /proc. Landlock keeps them out of other processes' memory anyway.
    for path, level in _grants(view | {"/proc": WRITE}):
        try:
            descriptor = os.open(path, os.O_PATH | os.O_NOFOLLOW)  # a rule on a link grants nothing
        except OSError:
            continue
        rights = _RIGHTS[level] & handled & (_ALL if os.path.isdir(descriptor) else _ON_FILES)
        _call(_ADD_RULE, ruleset, 1, struct.pack("=Qi", rights, descriptor), 0)
        os.close(descriptor)
    check(_call(_RESTRICT_SELF, ruleset, 0))


def close_abstract_sockets() -> None:
    """Keep to the abstract sockets of this process's descendants, if the kernel can. No mount hides one."""
    if (ruleset := _call(_CREATE_RULESET, _ONLY_ABSTRACT_SOCKETS, len(_ONLY_ABSTRACT_SOCKETS), 0)) >= 0:
        check(_call(_RESTRICT_SELF, ruleset, 0))


def _grants(view: View) -> Iterator[tuple[str, int]]:
    """Landlock can only grant, so a folder with less access somewhere below is granted entry by entry."""
    pending = [(path, level) for path, level in view.items() if level >= READ]
    lesser = {level: [path for path in view if view[path] < level] for level in _RIGHTS}
    while pending:
        path, level = pending.pop()
        if not any(is_below(other, path) for other in lesser[level]):
            yield path, level
            continue
        with contextlib.suppress(OSError):
            entries = (f"{path.rstrip('/')}/{name}" for name in os.listdir(path))
            pending += [(entry, level) for entry in entries if entry not in view]


def _call(*arguments: int | bytes) -> int:
    return int(libc.syscall(*(ctypes.c_long(each) if isinstance(each, int) else each for each in arguments)))

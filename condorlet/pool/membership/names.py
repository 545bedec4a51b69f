"""Nodes' names. Each also names a folder and a log, and is the prefix in `NAME.KNOB = ...`."""

import re

from condorlet.errors import CondorletError
from condorlet.lang.config.scope import is_subsystem

_LONGEST = 63
_OUR_OWN = ("supervisor",)


def name_from(host: str) -> str:
    """A node's name, made from a host name."""
    first = host if re.fullmatch(r"[\d.]+", host) else host.partition(".")[0]
    name = re.sub(r"[^a-z0-9_]+", "-", first.lower()).strip("-_")[:_LONGEST] or "node"
    return f"{name}-node" if _is_taken(name) else name


def checked_name(name: str) -> str:
    if not re.fullmatch(rf"[A-Za-z0-9][\w-]{{0,{_LONGEST - 1}}}", name, re.ASCII):
        raise CondorletError(
            f'a node\'s name has up to {_LONGEST} letters, digits, "-" and "_", unlike "{name}"'
        )
    if _is_taken(name):
        raise CondorletError(f"\"{name}\" is a daemon's name, and cannot be a node's")
    return name.lower()


def _is_taken(name: str) -> bool:
    return is_subsystem(name) or name.lower() in _OUR_OWN

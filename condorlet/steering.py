"""Moves a running pool's time and cuts its links, the same way whichever engine runs the daemons."""

import functools
import math
from collections.abc import Callable, Mapping
from typing import Protocol, TypeVar

from condorlet.client import Client
from condorlet.errors import CondorletError
from condorlet.proto import services
from condorlet.proto.common_pb2 import Conditions, Empty, Settled

T = TypeVar("T")

_MOST_ROUNDS = 200
"""A pool that is still busy after so many is running real jobs, or is in an endless loop: time moves on."""
_LONGEST_JUMP = 100 * 365 * 86400.0


class Steerable(Protocol):
    client: Client

    def daemons(self) -> Mapping[str, str]:
        """The address of each daemon that is meant to be running, by name."""

    def conditions(self) -> Conditions: ...

    def remember(self, conditions: Conditions) -> None:
        """Keep them for `conditions`, and for any daemon that starts from now on."""


def settle(pool: Steerable) -> list[Settled]:
    """Return once no daemon has anything left to do at the present time."""
    before: list[int] = []
    for _ in range(_MOST_ROUNDS):
        states = _ask_all(pool, lambda daemon: daemon.settle(Empty()))
        if before == (before := [state.activity for state in states]):
            break
    return states


def advance(pool: Steerable, seconds: float, until: Callable[[], bool] | None = None) -> None:
    """Jump ahead, stopping at each timer for the daemons to act on it. Ends early once `until` holds."""
    if not 0 <= seconds <= _LONGEST_JUMP:
        raise CondorletError(f"Cannot advance by {seconds} seconds: time goes forward, by at most 100 years.")
    conditions = pool.conditions()
    conditions.final_offset = conditions.offset + seconds
    states = settle(pool)
    while conditions.offset < conditions.final_offset:
        if until is not None and until():
            conditions.final_offset = conditions.offset
        due = min((state.next_offset for state in states), default=math.inf)
        # The least step keeps a timer that is always due from holding the jump up for ever.
        conditions.offset = min(max(due, conditions.offset + 0.001), conditions.final_offset)
        states = _impose(pool, conditions)


def cut_off(pool: Steerable, node: str) -> None:
    conditions = pool.conditions()
    conditions.cut_off[node] = _address_of(pool, node)
    settle(pool)
    _impose(pool, conditions)


def heal(pool: Steerable, node: str) -> None:
    _address_of(pool, node)
    conditions = pool.conditions()
    conditions.cut_off.pop(node, None)
    _impose(pool, conditions)


def _impose(pool: Steerable, conditions: Conditions) -> list[Settled]:
    pool.remember(conditions)
    _ask_all(pool, lambda daemon: daemon.set_conditions(conditions))
    return settle(pool)


def _address_of(pool: Steerable, node: str) -> str:
    nodes = {name: address for name, address in pool.daemons().items() if name.startswith("node")}
    if node not in nodes:
        raise CondorletError(f"The pool has no node {node!r}. Its nodes are: {', '.join(nodes) or 'none'}.")
    return nodes[node]


def _ask_all(pool: Steerable, call: Callable[[services.BlockingDaemon], T]) -> list[T]:
    client = pool.client
    daemons = [client.connect(services.BlockingDaemon, address) for address in pool.daemons().values()]
    return [client.patiently(functools.partial(call, daemon)) for daemon in daemons]

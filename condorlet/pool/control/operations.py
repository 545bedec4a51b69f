"""Moves a running pool's time and cuts its links, the same way whichever engine runs the daemons."""

import math
from collections.abc import Callable

from condorlet.client.requests import job_query
from condorlet.errors import CondorletError
from condorlet.lang.codes import JobStatus, Universe
from condorlet.model.outcomes import ATTRIBUTE, NODES_ATTRIBUTE
from condorlet.pool.control.engine import Engine
from condorlet.proto.common_pb2 import Conditions
from condorlet.runtime.roles import is_node

_ROUNDS_PER_CHECK = 100
"""A pool that is busy for this many rounds with no scripted job done runs real jobs or an endless loop."""
_LONGEST_JUMP = 100 * 365 * 86400.0
_UNFINISHED = f"{ATTRIBUTE} isnt undefined && JobStatus <= {JobStatus.RUNNING:d}"
_SCRIPTED_DAG = (
    f"JobUniverse == {Universe.SCHEDULER:d} && {NODES_ATTRIBUTE} isnt undefined && NumJobCompletions == 0"
)


def settle(pool: Engine) -> None:
    """Return once no daemon has anything left to do at the present time, or the pool would never rest."""
    backlog, next_check = math.inf, _ROUNDS_PER_CHECK
    dags: list[tuple[int, ...]] = []
    for rounds, _ in enumerate(pool.pacer.rounds(), 1):
        if rounds == next_check:
            next_check *= 2  # a check reads the whole queue
            earlier_backlog, earlier_dags, backlog, dags = backlog, dags, _backlog(pool), _dags(pool)
            if earlier_backlog <= backlog and earlier_dags == dags:
                break


def advance(
    pool: Engine, seconds: float, until: Callable[[], bool] | None = None, *, onward: bool = False
) -> None:
    """Jump ahead, stopping at each timer for the daemons to act on it. Ends early once `until` holds.

    With `onward` the end is only one more stop, so what only people read is not brought up to date there.
    """
    if not 0 <= seconds <= _LONGEST_JUMP:
        raise CondorletError(f"Cannot advance by {seconds} seconds: time goes forward, by at most 100 years.")
    conditions = pool.conditions()
    end = conditions.offset + seconds
    settle(pool)
    while conditions.offset < end or (
        conditions.final_offset < math.inf if onward else conditions.final_offset > end
    ):
        if until is not None and until():
            end = conditions.offset
        # The least step keeps a timer that is always due from holding the jump up for ever.
        conditions.offset = min(max(pool.pacer.next_offset(), conditions.offset + 0.001), end)
        conditions.final_offset = math.inf if onward else end
        _apply(pool, conditions)


def cut_off(pool: Engine, node: str) -> None:
    conditions = pool.conditions()
    conditions.cut_off[node] = address_of(pool, node)
    settle(pool)
    _apply(pool, conditions)


def heal(pool: Engine, node: str) -> None:
    address_of(pool, node)
    conditions = pool.conditions()
    conditions.cut_off.pop(node, None)
    _apply(pool, conditions)


def address_of(pool: Engine, node: str) -> str:
    """A node's address. Raises CondorletError if the pool has no such node."""
    nodes = {name: address for name, address in pool.daemons().items() if is_node(name)}
    if node not in nodes:
        raise CondorletError(f"The pool has no node {node!r}. Its nodes are: {', '.join(nodes) or 'none'}.")
    return nodes[node]


def _apply(pool: Engine, conditions: Conditions) -> None:
    pool.remember(conditions)
    pool.pacer.apply(conditions)
    settle(pool)


def _backlog(pool: Engine) -> int:
    query = job_query(["ProcId"], constraint=_UNFINISHED)
    return pool.client.retry(lambda: sum(len(page.jobs) for page in pool.client.schedd.queue(query)))


def _dags(pool: Engine) -> list[tuple[int, ...]]:
    """How far each scripted DAG has got. Such a DAG adds to the backlog as fast as it is worked off."""
    counts = ["ClusterId", "DAG_NodesDone", "DAG_JobsSubmitted"]
    query = job_query(counts, constraint=_SCRIPTED_DAG)
    return pool.client.retry(lambda: [tuple(map(ad.integer, counts)) for ad in pool.client.query(query)])

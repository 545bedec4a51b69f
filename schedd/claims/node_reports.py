"""What a worker of a shared pool may tell the schedd: only what a startd would, of its own attempts."""

import math

from condorlet.classad import ParseError, decode, encode, excess_in
from condorlet.model.causes import printable
from condorlet.proto.claims_pb2 import Report, SyncRequest
from condorlet.runtime.roles import CENTRAL_DAEMONS
from condorlet.runtime.rpc.callers import Caller, Level
from condorlet.runtime.rpc.errors import Forbidden, Refused

_RECORDED = ("match_", "assigned")
_END_OF_TIME = 2.0**37
"""The latest time that a report may name: one whose year a user log can write."""


def check_speaks_for(caller: Caller, node: str) -> None:
    is_that_node = caller.has(Level.NODE) and caller.name == node and node not in CENTRAL_DAEMONS
    if not (is_that_node or caller.has(Level.DAEMON)):
        raise Forbidden(f"Permission denied: {caller.name} cannot speak for the node {printable(node, 100)}.")


def vet(caller: Caller, request: SyncRequest) -> None:
    """Refuse a request that the caller's startd would not make, and drop what is not for it to record."""
    if caller.has(Level.DAEMON):
        return
    check_speaks_for(caller, request.node)
    vet_contents(request)


def vet_contents(request: SyncRequest) -> None:
    if not request.address.isprintable():
        raise Refused("The node's address is malformed.")
    for report in request.reports:
        if not _is_sound(report):
            raise Refused(f"Report {report.index} of attempt {report.attempt} is malformed.")
        if report.accepted.recorded.json:
            recorded = decode(report.accepted.recorded.json)
            allowed = recorded.only(
                frozenset(key for key in recorded.own_keys() if key.startswith(_RECORDED))
            )
            # Not refused: a job has a say in these, and a refusal would cut off the node's other jobs.
            report.accepted.recorded.json = "" if excess_in(allowed.own_items()) else encode(allowed)


def _is_sound(report: Report) -> bool:
    """Whether the report is well formed.

    Its names go into the user log, where a line break would forge an event.
    """
    accepted, usages = report.accepted, (report.usage, report.ended.usage)
    numbers = [*accepted.provisioned.values()]
    numbers += [seconds for usage in usages for seconds in (usage.user_cpu, usage.system_cpu)]
    numbers += [usage.cpus for usage in usages]
    if not (
        0 <= report.time < _END_OF_TIME
        and all(map(math.isfinite, numbers))
        and "".join([accepted.slot, *accepted.provisioned]).isprintable()
    ):
        return False
    try:
        decode(accepted.recorded.json or "{}")
        return not excess_in(decode(accepted.slot_ad.json or "{}").own_items())
    except ParseError:
        return False

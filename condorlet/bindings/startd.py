"""`htcondor2.Startd`."""

import itertools

from condorlet.bindings.ads import ClassAd
from condorlet.bindings.collector import Collector
from condorlet.bindings.enums import CompletionType, DaemonType, DrainType, VacateType
from condorlet.bindings.errors import Unsupported, require
from condorlet.bindings.lacking import with_lacking
from condorlet.bindings.location import Location
from condorlet.client.environment import user_name
from condorlet.client.nodes import LocatedNode
from condorlet.client.requests import require_utf8
from condorlet.proto.common_pb2 import Empty
from condorlet.proto.startd_pb2 import DrainRequest, VacateRequest
from condorlet.proto.text import to_field

_SPEEDS = {
    DrainType.Graceful: DrainRequest.GRACEFUL,
    DrainType.Quick: DrainRequest.QUICK,
    DrainType.Fast: DrainRequest.FAST,
}
_request_ids = itertools.count(1)


@with_lacking
class Startd:
    """The node that `location`, an ad from a Collector, describes; or else the pool's first."""

    def __init__(self, location: ClassAd | None = None) -> None:
        self._location = Location.of(Collector()._local(DaemonType.Startd) if location is None else location)

    def drainJobs(
        self,
        drain_type: DrainType = DrainType.Graceful,
        on_completion: CompletionType = CompletionType.Nothing,
        check_expr: str | None = None,
        start_expr: str | None = None,
        reason: str | None = None,
    ) -> str:
        """As `condor_drain`. Returns an id for the request."""
        if check_expr is not None:
            raise Unsupported("htcondor2.Startd.drainJobs(check_expr=)")
        if start_expr is not None:
            require(start_expr, str, "start_expr")
        if on_completion not in (CompletionType.Nothing, CompletionType.Resume):
            raise Unsupported(f"htcondor2.CompletionType.{CompletionType(on_completion).name}")
        request = DrainRequest(
            speed=_SPEEDS[DrainType(drain_type)],
            resume_on_completion=on_completion == CompletionType.Resume,
            reason=to_field(reason or f"by {user_name()}"),
            start=to_field(start_expr or ""),
        )
        with self._location.calling("startd") as (client, name):
            startd = LocatedNode(name, self._location.address).startd(client)
            client.retry(lambda: startd.drain(request))
        return str(next(_request_ids))

    def cancelDrainJobs(self, request_id: str | None = None) -> None:
        """Stop draining. A node has one drain at a time, so the id is not looked at."""
        with self._location.calling("startd") as (client, name):
            startd = LocatedNode(name, self._location.address).startd(client)
            client.retry(lambda: startd.cancel_drain(Empty()))

    def vacate(self, vacate_fast: VacateType = VacateType.Graceful) -> None:
        self._vacate("", vacate_fast)

    def vacateSlot(self, slot_name: str | None = None, vacate_fast: VacateType = VacateType.Graceful) -> None:
        if not slot_name:
            raise ValueError("slot_name cannot be empty")
        self._vacate(slot_name, vacate_fast)

    def _vacate(self, slot: str, speed: VacateType) -> None:
        with self._location.calling("startd") as (client, name):
            slot = require_utf8(slot if "@" in slot or not slot else f"{slot}@{name}")
            startd = LocatedNode(name, self._location.address).startd(client)
            client.retry(lambda: startd.vacate(VacateRequest(slot=slot, fast=speed == VacateType.Fast)))

"""The collector's service: takes updates, answers queries, and tells the negotiator when slots change."""

from __future__ import annotations

import asyncio
import logging
import math
from collections import Counter
from collections.abc import AsyncIterator, Mapping
from functools import partial

from condorlet.classad import ClassAd, encode
from condorlet.collector import bounds
from condorlet.collector.relay import RelayService
from condorlet.collector.store import AdStore
from condorlet.lang.config import Config
from condorlet.model.query import AdFilter, projected
from condorlet.proto import services
from condorlet.proto.collector_pb2 import (
    AdPage,
    ChangesPage,
    ChangesRequest,
    FindRequest,
    UpdateReply,
    UpdateRequest,
)
from condorlet.proto.internal.metrics_pb2 import Metric
from condorlet.proto.negotiator_pb2 import WakeRequest
from condorlet.runtime.clock import Timer, liveness_time
from condorlet.runtime.daemon.advertiser import daemon_ad
from condorlet.runtime.daemon.context import Context
from condorlet.runtime.daemon.duty_cycle import DutyCycle
from condorlet.runtime.daemon.metrics import labelled
from condorlet.runtime.rpc.callers import THE_POOL, Level, calling_as, current_caller

log = logging.getLogger(__name__)

_PAGE_BYTES = 256 << 10
_ADS_PER_TURN = 64
"""A query lets other calls in after looking at this many ads."""


class CollectorService:
    def __init__(self, context: Context, config: Config) -> None:
        self._context = context
        self._config = config
        self._store = AdStore()
        self.sender = self._store.sender
        self._notifier = context.background_task("waking the negotiator", self._notify)
        self._duty = DutyCycle(context.busy_time)
        self._expiries: dict[str, Timer] = {}
        self._ignores_jobs = False
        self._fetched_version: int | None = None
        """The store's version when the negotiator last asked for changes; None if it never has."""

    def interfaces(self) -> Mapping[type, object]:
        relay = RelayService(self._context, self._store, lambda: self._config)
        return {services.Collector: self, services.Relay: relay}

    def metrics(self) -> list[Metric]:
        counts: Counter[tuple[str, ...]] = Counter(
            (entry.ad.string("MyType"),) for entry, _ in self._store.of_type("")
        )
        return [labelled("ads", "Ads that the collector holds.", "type", counts)]

    async def start(self) -> None:
        host = self._config.get("FULL_HOSTNAME") or "localhost"
        own = UpdateRequest(source=self._context.name, sequence=1, lifetime=math.inf)
        own.ads["collector"].json = encode(daemon_ad(self._context, "Collector", host, host))
        with calling_as(THE_POOL):
            await self.update(own)
        # A negotiator that outlived the last collector must drop the slots that do not come back.
        self._notifier.wake()

    async def stop(self) -> None:
        for timer in self._expiries.values():
            timer.cancel()
        await self._notifier.stop()

    def reconfigure(self, config: Config) -> None:
        self._config = config

    async def update(self, request: UpdateRequest, /) -> UpdateReply:
        caller, check = current_caller(), None
        self._duty.measure(liveness_time())
        if not caller.has(Level.DAEMON):
            bounds.check_update(caller.name, request)
            bounds.check_room(self._store.texts_of(caller.name), request)
            check = partial(bounds.check_ad, caller.name, heads=self._context.addresses.values())
        version, liveness = self._store.version, self._context.node_clocks[request.source].now()
        if not self._store.update(request, liveness, self._context.clock.now(), check):
            return UpdateReply(resend=True)
        self._watch(request.source)
        self._note_changes_since(version)
        return UpdateReply(ignores_jobs=self._ignores_jobs)

    async def find(self, request: FindRequest, /) -> AsyncIterator[AdPage]:
        wanted = AdFilter(request.query)
        now = self._context.clock.now()
        page, size, found = AdPage(now=now), 0, 0
        for seen, (entry, heard) in enumerate(self._store.of_type(request.type), start=1):
            ad = ClassAd({"LastHeardFrom": int(heard)}, entry.ad)
            if entry.my_type == "collector":
                ad.update(self._duty.attributes)
            if wanted.matches(ad, now):
                text = encode(projected(ad.flattened(), wanted.names_for(ad)))
                page.ads.add(json=text)
                size += len(text)
                found += 1
                if found == request.query.limit:
                    break
            if size > _PAGE_BYTES:
                yield page
                page, size = AdPage(now=now), 0
            if seen % _ADS_PER_TURN == 0:
                await asyncio.sleep(0)
        yield page

    async def changes(self, request: ChangesRequest, /) -> AsyncIterator[ChangesPage]:
        self._ignores_jobs, self._fetched_version = request.ignores_jobs, self._store.version
        incarnation, _, version = request.cursor.partition(":")
        ours = incarnation == str(self._context.incarnation) and version.isdecimal()
        changes = self._store.slots_changed_since(int(version)) if ours else None
        cursor, reset = f"{self._context.incarnation}:{self._store.version}", changes is None
        page, size = ChangesPage(cursor=cursor, reset=reset), 0
        for node, key, text in self._store.all_slots() if changes is None else changes:
            if size > _PAGE_BYTES:
                yield page
                page, size = ChangesPage(cursor=cursor, reset=reset), 0
            change = page.changes.add(node=node, key=key)
            if text is not None:
                change.ad.json = text
            size += len(node) + len(key) + len(text or "")
        yield page

    def _note_changes_since(self, version: int) -> None:
        """Wake the negotiator for the first change that it lacks. It fetches the later ones with that."""
        if self._store.version != version and self._fetched_version in (version, None):
            self._notifier.wake()

    async def _notify(self) -> None:
        request = WakeRequest(needs_slots=self._fetched_version is None, slots_changed=True)
        await self._context.negotiator.wake(request)

    def _watch(self, source: str) -> None:
        """Set the timer that expires a daemon's ads. An earlier timer is kept: it costs only a check."""
        when, timer = self._store.expiry_of(source), self._expiries.get(source)
        if when < (timer.when if timer else math.inf):
            if timer is not None:
                timer.cancel()
            clock = self._context.node_clocks[source]
            self._expiries[source] = clock.call_at(when, lambda: self._expire(source, clock.now()))

    def _expire(self, source: str, liveness: float) -> None:
        del self._expiries[source]
        version = self._store.version
        if self._store.expire(source, liveness):
            log.warning("%s has gone quiet, and its ads have expired", source)
        self._note_changes_since(version)
        self._watch(source)

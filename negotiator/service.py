"""The negotiator's service: fetches the state of the pool, has it planned, and sends the matches."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import logging
import math
from collections.abc import AsyncIterator, Mapping
from functools import partial

from condorlet.classad import decode, encode
from condorlet.errors import CondorletError
from condorlet.lang.config import Config
from condorlet.negotiator.accounting.accountant import Accountant
from condorlet.negotiator.accounting.store import AccountStore
from condorlet.negotiator.analysis.analyzer import JobAnalyzer
from condorlet.negotiator.analysis.report import analyze, autocluster_of
from condorlet.negotiator.matching.inventory import Inventory
from condorlet.negotiator.matching.matcher import Matcher
from condorlet.negotiator.matching.placing import Match, Placer
from condorlet.negotiator.matching.planner import MatchPlan, planning
from condorlet.negotiator.settings import NegotiatorSettings
from condorlet.negotiator.snapshot import Autocluster, Snapshot
from condorlet.negotiator.steps import in_slices
from condorlet.negotiator.userprio import accounting_ads, apply_edit
from condorlet.proto import services
from condorlet.proto.collector_pb2 import ChangesRequest
from condorlet.proto.common_pb2 import Ad, Empty
from condorlet.proto.internal.metrics_pb2 import Metric
from condorlet.proto.negotiator_pb2 import (
    AccountEdit,
    AccountPage,
    AccountsRequest,
    Analysis,
    AnalyzeRequest,
    WakeRequest,
)
from condorlet.proto.schedd_pb2 import DemandRequest, MatchRequest, SlotMatch
from condorlet.runtime.clock import Timer, liveness_time
from condorlet.runtime.daemon.advertiser import HEARTBEAT, Advertiser, daemon_ad
from condorlet.runtime.daemon.background import BackgroundTask
from condorlet.runtime.daemon.context import Context
from condorlet.runtime.daemon.metrics import metric
from condorlet.runtime.ownership import owns, without_private
from condorlet.runtime.rpc.callers import current_caller
from condorlet.runtime.rpc.errors import Unavailable

log = logging.getLogger(__name__)

_FETCH_DEADLINE = 30.0
_SAVE_DELAY = 1.0
_FOLLOW_UP = 0.02
"""Seconds until the cycle that charges for new claims and reviews them. By then they have their jobs."""
_WAIT_IN_A_JUMP = 0.5
"""A jump does not go on before the cycle has run, so one cycle can wait for all the news of a moment."""
_ACCOUNTS_PER_PAGE = 500
MOST_MATCHES = 5000
"""The most matches sent in one message. The rest are planned again at once."""


class NegotiatorService:
    def __init__(self, context: Context, config: Config) -> None:
        self._context = context
        self._settings = NegotiatorSettings(config)
        self._matcher = Matcher(self._settings)
        self._snapshot = Snapshot()
        self._inventory = Inventory(self._snapshot, self._matcher)
        self._accountant = Accountant(self._settings)
        self._store: AccountStore | None = None
        self._claim_numbers = itertools.count(1)
        self._cycling = asyncio.Lock()
        self._plan: MatchPlan | None = None
        """The last plan, while it would come out the same again."""
        self._planned_for: tuple[int, ...] = ()
        self._rules_version = 0
        """Grows with each new configuration and each edit of an account."""
        self._needs_slots = True
        """Whether the next cycle is likely to read the slots. If not, it begins without their changes."""
        self._slots_are_fresh_until = -math.inf
        """The liveness time until which the collector need not be asked, unless it tells of a change."""
        self._ignored_jobs = False
        """What the collector was last told of `Matcher.ignores_jobs`."""
        self._slots_missing_until = -math.inf
        """The liveness time by which a restarted collector will have heard from every node."""
        self._plan_expires = 0.0
        self._cycles_run = self._matches_sent = self._preemptions_sent = 0
        self._cycle_seconds = 0.0
        self._observed = -1
        self._timer: Timer | None = None
        self._cycles = context.background_task("negotiating", self._negotiate)
        self._cycles.goes_last = True
        self._saver = BackgroundTask("saving the accountant's records", self._save)
        ad = daemon_ad(context, "Negotiator", self._settings.host, self._settings.host)
        self._advertiser = Advertiser(context, lambda: {"negotiator": ad})

    def interfaces(self) -> Mapping[type, object]:
        return {services.Negotiator: self}

    async def start(self) -> None:
        store = AccountStore(self._context.folder / "accountant.sqlite", self._context.connect_database)
        self._accountant = Accountant(self._settings, store.load(), store.load_leases())
        self._store = store
        self._log_problems()
        self._advertiser.changed()
        self._cycles.wake()

    async def stop(self) -> None:
        await self._cycles.stop()
        await self._saver.stop()
        if self._timer is not None:
            self._timer.cancel()
        await self._advertiser.stop()
        if self._store is not None:
            try:
                await self._save()
            finally:
                self._store.close()
                self._store = None

    def reconfigure(self, config: Config) -> None:
        self._settings = NegotiatorSettings(config)
        self._matcher = Matcher(self._settings)
        self._inventory = Inventory(self._snapshot, self._matcher)
        self._accountant.reconfigure(self._settings, self._context.clock.now())
        self._rules_version += 1
        self._observed = -1
        self._log_problems()
        self._cycles.wake()

    def metrics(self) -> list[Metric]:
        return [
            metric("negotiation_cycles_total", "Negotiation cycles begun.", self._cycles_run),
            metric("negotiation_seconds_total", "Time spent in negotiation cycles.", self._cycle_seconds),
            metric("matches_total", "Matches sent to the schedd.", self._matches_sent),
            metric("preemptions_total", "Claims that those matches preempt.", self._preemptions_sent),
        ]

    async def wake(self, request: WakeRequest, /) -> Empty:
        self._needs_slots |= request.needs_slots
        if request.slots_changed:
            self._slots_are_fresh_until = -math.inf
        if self._context.clock.is_jumping():
            self._cycles.wake_soon(_WAIT_IN_A_JUMP)
        else:
            self._cycles.wake()
        return Empty()

    async def analyze(self, request: AnalyzeRequest, /) -> Analysis:
        caller = current_caller()
        async with self._cycling:
            await self._cycle(with_slots=True)
            story = await self._context.schedd.story(request.job)
            ad = decode(story.ad.json)
            job = autocluster_of(ad if owns(caller, ad) else without_private(ad), self._matcher)
            analyzer = JobAnalyzer(await self._state(job), job, request.machine, story.claim)
            result = analyze(analyzer, story.origins, reverse=request.reverse)
        if story.waits_for and not result.hopeless:
            result.summary = story.waits_for
        if request.machine or liveness_time() < self._slots_missing_until:
            result.hopeless = False
        return result

    async def accounts(self, request: AccountsRequest, /) -> AsyncIterator[AccountPage]:
        async with self._cycling:
            # The records are worth showing even while another daemon is down.
            with contextlib.suppress(Unavailable, TimeoutError):
                await self._cycle(with_slots=True)
            state, now = await self._state(), self._context.clock.now()
            ads = list(accounting_ads(self._accountant, state, now, roll_up=request.roll_up))
        for start in range(0, len(ads), _ACCOUNTS_PER_PAGE):
            yield AccountPage(
                now=now, ads=[Ad(json=encode(ad)) for ad in ads[start : start + _ACCOUNTS_PER_PAGE]]
            )

    async def edit_account(self, request: AccountEdit, /) -> Empty:
        apply_edit(self._accountant, request, self._context.clock.now())
        self._rules_version += 1
        self._cycles.wake()
        try:
            await self._save(durably=True)
        except CondorletError as error:
            raise CondorletError(f"{error} The change holds, but a restart may lose it.") from None
        return Empty()

    async def _state(self, *more: Autocluster) -> Placer:
        """The final state of the current plan, with the matcher prepared for some more autoclusters."""
        self._matcher.prepare(self._snapshot, self._context.clock.now(), more)
        if self._plan is None or self._planned_for != self._versions():
            return (await self._new_plan()).state
        return self._plan.state

    async def _new_plan(self) -> MatchPlan:
        userprio_of = partial(self._accountant.userprio, now=self._matcher.now)
        return await in_slices(planning(self._snapshot, self._matcher, userprio_of, self._inventory))

    def _versions(self) -> tuple[int, ...]:
        """The versions of everything that a plan depends on, except the time."""
        snapshot = self._snapshot
        return snapshot.slots_version, snapshot.demand_version, self._matcher.generation, self._rules_version

    async def _negotiate(self) -> None:
        async with self._cycling:
            await self._cycle(with_slots=False)

    async def _cycle(self, *, with_slots: bool) -> None:
        """`with_slots` fetches the slots' changes even if the plan will not read them."""
        began = liveness_time()
        self._cycles_run += 1
        if with_slots:
            self._slots_are_fresh_until = -math.inf
        with_slots, self._needs_slots = with_slots or self._needs_slots, False
        try:
            await self._fetch_and_plan(with_slots)
        except BaseException:
            self._needs_slots, self._slots_are_fresh_until = True, -math.inf
            raise
        finally:
            self._cycle_seconds += liveness_time() - began

    async def _fetch_and_plan(self, with_slots: bool) -> None:
        snapshot = self._snapshot
        now = await self._fetch(with_slots)
        if not with_slots and self._plan_reads_slots() and self._may_lack_slots():
            now = await self._fetch(with_slots=True)
        if self._ignored_jobs != self._matcher.ignores_jobs:
            self._slots_are_fresh_until = -math.inf
            now = await self._fetch(with_slots=True)  # so that the nodes hear of it with their next jobs
        if self._accountant.end_leases(now):
            self._rules_version += 1
        if self._observed != snapshot.demand_version:
            self._observed = snapshot.demand_version
            usages = snapshot.claim_usages.items()
            self._accountant.observe(((usage.submitter, usage.weight, count) for usage, count in usages), now)
        if snapshot.claims or self._accountant.unsaved(now):
            self._saver.wake_within(_SAVE_DELAY)
        matched, has_retired = 0, False
        if not snapshot.autoclusters and not snapshot.claims:
            # There is nothing to place or retire. Whoever asks for the state has a plan made then.
            snapshot.reservations.observe(now, self._settings.min_interval)
            snapshot.reservations.record((), {})
            self._plan, self._plan_expires = None, math.inf
        elif self._plan is None or self._planned_for != self._versions() or now >= self._plan_expires:
            self._plan, self._planned_for = None, self._versions()
            current = await self._new_plan()
            if self._planned_for != self._versions():
                return  # the rules changed meanwhile, which has woken another cycle
            self._plan = None if current.matches or current.retire else current
            self._plan_expires, matched = current.expires, len(current.matches)
            has_retired = bool(current.retire)
            await self._send(current)
        # The jobs that were just matched stay in the snapshot until the next cycle, but wait no more.
        has_placed_all = 0 < matched == sum(job.idle for job in snapshot.autoclusters.values())
        self._needs_slots |= self._plan_reads_slots() and not has_placed_all
        if matched or (has_retired and snapshot.reservations.open_until):
            self._cycles.wake_soon(_FOLLOW_UP)
        self._set_timer(now)

    def _plan_reads_slots(self) -> bool:
        """With no idle jobs, a plan reads them only for the pool's size, which sets the groups' quotas."""
        snapshot = self._snapshot
        return bool(snapshot.autoclusters or (snapshot.claims and len(self._settings.groups.all) > 1))

    def _may_lack_slots(self) -> bool:
        return liveness_time() >= self._slots_are_fresh_until

    async def _fetch(self, with_slots: bool) -> float:
        """Bring the snapshot and the matcher up to date, and return the time that they stand at.

        Slots come first, so that the schedd's claims, which overrule them, are the newer.
        """
        snapshot, context = self._snapshot, self._context
        async with asyncio.timeout(_FETCH_DEADLINE):
            if with_slots and self._may_lack_slots():
                await self._fetch_slots()
            while True:
                significant = self._matcher.significant
                request = DemandRequest(
                    significant=sorted(significant),
                    epoch=snapshot.epoch,
                    round=snapshot.round,
                    known=snapshot.autoclusters,
                )
                snapshot.apply_demand([page async for page in context.schedd.demand(request)])
                self._matcher.prepare(snapshot, now := context.clock.now())
                if self._matcher.significant == significant:
                    return now

    async def _fetch_slots(self) -> None:
        snapshot, context = self._snapshot, self._context
        self._slots_are_fresh_until = liveness_time() + self._settings.interval
        since = ChangesRequest(cursor=snapshot.cursor, ignores_jobs=self._matcher.ignores_jobs)
        changes = [page async for page in context.collector.changes(since)]
        if changes[0].reset and snapshot.cursor:
            self._slots_missing_until = liveness_time() + 2 * HEARTBEAT
        snapshot.apply_changes(changes)
        self._ignored_jobs = since.ignores_jobs
        self._matcher.prepare(snapshot, context.clock.now())

    async def _send(self, current: MatchPlan) -> None:
        snapshot = self._snapshot
        if current.matches or current.retire:
            request = MatchRequest(epoch=snapshot.epoch, round=snapshot.round, retire=current.retire)
            for match, alike in itertools.groupby(current.matches[:MOST_MATCHES]):
                message = _message(match, ignores_jobs=self._matcher.ignores_jobs)
                for _ in alike:
                    message.claim.id = f"{self._context.nonce:x}.{next(self._claim_numbers)}"
                    request.matches.append(message)
            try:
                await self._context.schedd.match(request)
            except BaseException:
                self._cycles.wake()  # this cycle may be a caller's, which nobody would repeat
                raise
            self._matches_sent += len(request.matches)
            self._preemptions_sent += sum(len(match.victims) for match in current.matches[:MOST_MATCHES])
        snapshot.reservations.record(map(snapshot.claims.__getitem__, current.retire), current.state.reserved)
        if len(current.matches) > MOST_MATCHES:
            self._cycles.wake()

    def _set_timer(self, now: float) -> None:
        """Schedule the next cycle.

        Only the end of a plan or a lease is on pool time, so a jump need not stop for routine cycles.
        """
        clock = self._context.clock
        self._cycles.wake_within(self._settings.interval)
        if self._timer is not None:
            self._timer.cancel()
        when = self._plan_expires if self._plan_expires > now else clock.next_tick()
        when = min(when, self._accountant.next_lease_end())
        self._timer = clock.call_at(when, self._cycles.wake) if when < math.inf else None

    async def _save(self, *, durably: bool = False) -> None:
        if self._store is not None:
            # Only an edit, which is saved durably, adds or cancels a lease.
            leases = self._accountant.leases.values() if durably else None
            self._store.save(self._accountant.unsaved(self._context.clock.now()), leases, durably=durably)
            self._accountant.saved()

    def _log_problems(self) -> None:
        for problem in self._settings.groups.problems:
            log.warning("%s", problem)


def _message(match: Match, *, ignores_jobs: bool) -> SlotMatch:
    """The message for a match, complete but for the claim's id."""
    message = SlotMatch(autocluster=match.job.id, address=match.slot.address)
    claim = message.claim
    claim.node, claim.slot = match.slot.node, match.slot.name
    claim.submitter, claim.weight = match.job.submitter, match.fit.weight
    claim.group = match.group.name if match.group.parent else ""
    claim.regrouped = match.regrouped
    claim.foreseen = ignores_jobs and match.fit.until == math.inf and match.slot.divides_plainly
    for name, amount in match.fit.size:
        claim.resources[name] = amount
    for name, amount in match.fit.limits:
        claim.limits[name] = amount
    if match.cause is not None:
        claim.preempts.extend(match.victims)
        claim.cause.CopyFrom(match.cause)
    return message

"""One negotiation cycle, with no I/O: a snapshot goes in and a plan comes out.

This file decides whose turn it is and how much it may take; `placing` finds the slots. The order is
HTCondor's: groups by GROUP_SORT_EXPR, then submitters by priority, each up to its slice of the pie, again
and again with the slices of those who want no more.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter
from typing import NamedTuple

from condorlet.classad import ClassAd, as_number, is_true
from condorlet.negotiator.accounting.shares import UserPrio
from condorlet.negotiator.groups import EPSILON, Group, Quotas
from condorlet.negotiator.matching.inventory import Inventory
from condorlet.negotiator.matching.matcher import Matcher
from condorlet.negotiator.matching.placing import Match, Obstacle, Placer, Turn
from condorlet.negotiator.matching.reuse import claims_to_retire
from condorlet.negotiator.snapshot import Autocluster, Snapshot
from condorlet.negotiator.steps import Steps

_AUTOCLUSTERS_PER_STEP = 100


class MatchPlan(NamedTuple):
    """The outcome of a cycle: the new matches, and the ids of the claims to retire."""

    matches: list[Match]
    retire: list[str]
    expires: float
    """When time alone may make a new plan differ; the plan's own time if that is unknown."""
    state: Placer


def planning(
    snapshot: Snapshot,
    matcher: Matcher,
    userprio_of: Callable[[str], UserPrio],
    inventory: Inventory | None = None,
) -> Steps[MatchPlan]:
    """Make a plan. The matcher must be prepared with this snapshot, and neither may change meanwhile.

    Given the last plan's `inventory`, only nodes that have changed are looked at. That plan is then spent.
    """
    settings, now = matcher.settings, matcher.now
    snapshot.reservations.observe(now, settings.min_interval)
    autoclusters: dict[Autocluster, float] = {}
    for number, job in enumerate(snapshot.autoclusters.values()):
        if settings.job_constraint is None or is_considered(job, matcher):
            autoclusters[job] = job.cpus(now) if settings.weighted else 1.0
        if settings.job_constraint or not number % _AUTOCLUSTERS_PER_STEP:
            yield
    if settings.slot_constraint is not None:
        for slot in snapshot.slots():
            if not slot.dynamic:
                matcher.watch(settings.slot_constraint, slot.ad, None)
    placer = Placer(snapshot, matcher, inventory or Inventory(snapshot, matcher), userprio_of, autoclusters)
    yield from _Negotiation(placer).run()
    retire = yield from claims_to_retire(placer)
    expires = min(matcher.next_change, now + settings.interval if _may_drift(placer) else math.inf)
    return MatchPlan(placer.matches, retire, expires, placer)


def _may_drift(placer: Placer) -> bool:
    """Whether priorities, ranks or limits, which move at no set time, could let a waiting job in."""
    waiting = {job for job, count in placer.waiting.items() if count}
    holders = placer.snapshot.holders()
    contested = bool(waiting and holders) and len(holders.union(job.submitter for job in waiting)) > 1
    return contested or not waiting.isdisjoint(placer.matcher.drifting)


def is_considered(job: Autocluster, matcher: Matcher) -> bool:
    constraint = matcher.settings.job_constraint
    if constraint is None or is_true(constraint.evaluate(job.ad, None, matcher.now)):
        return True
    matcher.watch(constraint, job.ad, None)
    return False


class _Negotiation:
    """Gives each group and submitter its turns, until no more jobs can be placed."""

    def __init__(self, placer: Placer) -> None:
        self._placer = placer
        self._settings = placer.matcher.settings
        self._ledger = placer.ledger
        self._fair_shares = placer.fair_shares
        self._autoclusters: dict[str, list[Autocluster]] = {}
        for job in sorted(placer.waiting, key=attrgetter("order")):
            self._autoclusters.setdefault(job.submitter, []).append(job)

    def run(self) -> Steps[None]:
        tree, fair_shares = self._settings.groups, self._fair_shares
        if not self._autoclusters:
            return
        if len(tree.all) == 1:
            yield from self._share_out(fair_shares.members[tree.root], self._placer.pool_size)
            return
        # Quotas that overbook the pool are first served in proportion, so that no group shuts out the rest.
        yield from self._serve_groups(fair_shares.scaled_quotas)
        if fair_shares.quotas.subtree != fair_shares.scaled_quotas.subtree:
            yield from self._serve_groups(fair_shares.quotas)
        # What is idle now is of no use to those it was meant for, so any group may have it that can.
        for group in self._in_order():
            yield from self._share_out(fair_shares.members[group], self._placer.pool_size, preempts=False)
        regrouped = [name for group in tree.all if group.regroups for name in fair_shares.members[group]]
        if regrouped:
            self._placer.set_regrouping(True)
            yield from self._share_out(
                fair_shares.members[tree.root] + regrouped, self._placer.pool_size, regrouped=True
            )
            self._placer.set_regrouping(False)

    def _serve_groups(self, quotas: Quotas) -> Steps[None]:
        """Serve each group its allocation; then share out again whatever a group could not use."""
        demand, unsatisfied = dict(self._fair_shares.demand), self._settings.groups.all
        regrouping = any(group.regroups for group in unsatisfied)
        while True:
            allocation, done = quotas.allocate(demand), []
            for group in self._in_order():
                # With autoregroup, the submitters of no group wait to compete with those who join them.
                if group in unsatisfied and not (regrouping and group.parent is None):
                    allowed = max(allocation[group], quotas.own[group])
                    obstacles = yield from self._share_out(
                        self._fair_shares.members[group], allowed, allocation=allowed
                    )
                    short = self._ledger.group_usage[group] < allocation[group] - EPSILON
                    if short and not obstacles & {Obstacle.ALLOCATION, Obstacle.SHARE}:
                        done.append(group)
            if not done:
                return
            demand.update((group, self._ledger.group_usage[group]) for group in done)
            unsatisfied = [group for group in unsatisfied if group not in done]

    def _in_order(self) -> list[Group]:
        groups = [group for group in self._settings.groups.all if self._fair_shares.members[group]]
        return sorted(groups, key=lambda group: sort_key(self._placer, group))

    def _share_out(
        self,
        members: Sequence[str],
        pie: float,
        *,
        allocation: float = math.inf,
        regrouped: bool = False,
        preempts: bool = True,
    ) -> Steps[set[Obstacle]]:
        """Divide the pie between submitters. Returns what stood in the way of each one's last turn."""
        placer, usage = self._placer, self._ledger.usage
        submitters = sorted((name for name in members if name in self._autoclusters), key=self._precedence)
        obstacles: dict[str, set[Obstacle]] = {}

        def serve(name: str, turn: Turn) -> Steps[None]:
            turn.group_allocation, turn.regrouped = allocation, regrouped
            turn.preempts &= preempts
            obstacles[name] = yield from placer.serve(self._autoclusters[name], turn)

        for name in submitters:
            if (below_floor := self._fair_shares.userprio(name).floor - usage[name]) > EPSILON:
                yield from serve(name, Turn(below_floor))
        sharers = members if self._settings.preemption else submitters
        while submitters:
            placed, allowances = placer.placed, self._allowances(sharers, pie)
            pie_left = sum(allowances.values())
            for name in submitters:
                yield from serve(name, Turn(allowances[name], pie_left))
            wanting_more = [name for name in submitters if Obstacle.SHARE in obstacles[name]]
            if placer.placed == placed and len(wanting_more) == len(sharers):
                # No slice is large enough for a job, yet no slot should idle for that.
                for name in sorted(
                    wanting_more, key=lambda name: usage[name] * self._fair_shares.userprio(name).priority
                ):
                    yield from serve(name, Turn(preempts=False, jobs=1))
                if placer.placed == placed:
                    break
            sharers = submitters = wanting_more
        return set().union(*obstacles.values())

    def _precedence(self, name: str) -> tuple[float, tuple[int, int], str]:
        """A submitter's sort key: its priority, and then how long its next job has waited."""
        return self._fair_shares.userprio(name).priority, self._autoclusters[name][0].order[1:], name

    def _allowances(self, sharers: Sequence[str], pie: float) -> Mapping[str, float]:
        """What is left of each submitter's slice. Slices are in inverse proportion to priorities."""
        weights = {name: 1 / self._fair_shares.userprio(name).priority for name in sharers}
        total = sum(weights.values())
        return {name: max(pie * w / total - self._ledger.usage[name], 0.0) for name, w in weights.items()}


def sort_key(placer: Placer, group: Group) -> float:
    """A group's GROUP_SORT_EXPR. The group with the lowest is served first."""
    expr, fair_shares = placer.matcher.settings.group_sort, placer.fair_shares
    ad = ClassAd(
        {
            "AccountingGroup": group.name,
            "GroupQuota": fair_shares.quotas.own[group],
            "GroupResourcesInUse": placer.ledger.group_usage[group],
            "GroupResourcesAllocated": fair_shares.allocation[group],
        }
    )
    key = None if expr is None else as_number(expr.evaluate(ad, None, placer.matcher.now))
    return math.inf if key is None or math.isnan(key) else key

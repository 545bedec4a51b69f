"""Each submitter's and group's fair share in one plan, and the hard limits that nobody may pass."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from condorlet.classad import Value
from condorlet.negotiator.accounting.ledger import Ledger, remembered
from condorlet.negotiator.groups import EPSILON, NO_GROUP, Group, Quotas, divide
from condorlet.negotiator.settings import NegotiatorSettings
from condorlet.negotiator.snapshot import Autocluster
from condorlet.proto.schedd_pb2 import Claim

PRIORITY_RULE = "PREEMPTION_REQUIREMENTS"
"""The rule in the cause of a claim that was won by user priority."""


class UserPrio(NamedTuple):
    """A submitter's effective priority, where lower is better, and the floor and ceiling of its usage."""

    priority: float
    floor: float = 0.0
    ceiling: float = math.inf


class FairShares:
    """Quotas, allocations and shares for one plan, checked against the usage in a `Ledger`."""

    def __init__(
        self,
        settings: NegotiatorSettings,
        ledger: Ledger,
        userprio_of: Callable[[str], UserPrio],
        autoclusters: Mapping[Autocluster, float],
        pool_size: Callable[[], float],
    ) -> None:
        """`autoclusters` gives the slot weight that one job of each is expected to take."""
        self._settings = settings
        self._ledger = ledger
        self.userprio = remembered(userprio_of)
        self._wanted = {name: usage for name, usage in ledger.usage.items() if usage > EPSILON}
        for job, each in autoclusters.items():
            self._wanted[job.submitter] = self._wanted.get(job.submitter, 0.0) + job.idle * each
        tree = settings.groups
        self.members: dict[Group, list[str]] = {group: [] for group in tree.all}
        """The submitters that have jobs, idle or running."""
        for name in self._wanted:
            self.members[ledger.group_of(name)].append(name)
        self.demand = {group: sum(map(self._wanted.__getitem__, self.members[group])) for group in tree.all}
        self._pool_size = pool_size

    @cached_property
    def quotas(self) -> Quotas:
        return Quotas(self._settings.groups, self._pool_size(), oversubscribe=self._settings.oversubscribe)

    @cached_property
    def scaled_quotas(self) -> Quotas:
        return Quotas(self._settings.groups, self._pool_size(), oversubscribe=False)

    @cached_property
    def allocation(self) -> dict[Group, float]:
        """What each group's own submitters would get if all jobs could run anywhere."""
        return self.scaled_quotas.allocate(self.demand)

    @cached_property
    def shares(self) -> dict[str, float]:
        """Each submitter's part of its group's allocation. Preemption ends no job, so it changes none."""
        shares: dict[str, float] = {}
        for group, names in self.members.items():
            wants = [self._wanted[name] for name in names]
            priorities = [self.userprio(name).priority for name in names]
            weights = [max(priorities) / priority for priority in priorities]
            shares.update(zip(names, divide(self.allocation[group], wants, weights), strict=True))
        return shares

    def full_limits(self, limits: Sequence[tuple[str, float]]) -> list[str]:
        """The concurrency limits that have no room for these amounts."""
        limit_usage = self._ledger.limit_usage
        return [name for name, n in limits if limit_usage[name] + n > self._settings.limit(name)[1] + EPSILON]

    def full_group(self, group: Group, weight: float, victims: Sequence[Claim] = ()) -> Group | None:
        """The group, or one above it, that takes no surplus and has no room in its quota for that weight."""
        for above in group.lineage:
            if not above.accepts_surplus:
                growth = self._ledger.growth(above, weight, victims)
                if self._ledger.subtree_usage[above] + growth > self.quotas.subtree[above] + EPSILON:
                    return above
        return None

    def over_ceiling(self, submitter: str, weight: float) -> bool:
        return self._ledger.usage[submitter] + weight > self.userprio(submitter).ceiling + EPSILON

    def could_ever_hold(self, submitter: str, weight: float, limits: Sequence[tuple[str, float]]) -> bool:
        """Whether limits, quotas and ceiling would allow the job if nothing else were running."""
        group = self._ledger.group_of(submitter)
        caps = [self.quotas.subtree[g] for g in group.lineage if not (g.accepts_surplus or group.regroups)]
        if weight > min([self.userprio(submitter).ceiling, *caps]) + EPSILON:
            return False
        return all(amount <= self._settings.limit(name)[1] + EPSILON for name, amount in limits)

    def may_retake(self, submitter: str, weight: float, victims: Sequence[Claim]) -> bool:
        """Whether claims that were themselves won by priority may be preempted by priority again.

        Only if that brings the pool nearer to its fair shares. Otherwise a lax PREEMPTION_REQUIREMENTS
        would let two users take a slot from each other for ever.
        """
        usage, priority = self._ledger.usage, self.userprio(submitter).priority
        for holder in {victim.submitter for victim in victims if victim.cause.rule == PRIORITY_RULE}:
            room = self.shares.get(submitter, 0.0) - usage[submitter]
            rounds_up = room > EPSILON and priority < self.userprio(holder).priority
            is_over_share = usage[holder] > self.shares.get(holder, 0.0) + EPSILON
            if not (is_over_share and (weight <= room + EPSILON or rounds_up)):
                return False
        return True

    def attributes(self, side: str, submitter: str, *, regrouped: bool) -> dict[str, Value]:
        """What PREEMPTION_REQUIREMENTS and PREEMPTION_RANK can read; `side` is "Remote" or "Submitter"."""
        group = self._ledger.group_of(submitter)
        values: dict[str, Value] = {
            f"{side}UserPrio": self.userprio(submitter).priority,
            f"{side}UserResourcesInUse": self._ledger.usage[submitter],
        }
        if group.parent is not None or group.children:
            values[f"{side}Group"] = group.name
            values[f"{side}NegotiatingGroup"] = NO_GROUP if regrouped else group.name
            values[f"{side}GroupResourcesInUse"] = self._ledger.group_usage[group]
            values[f"{side}GroupQuota"] = self.quotas.own[group]
            values[f"{side}Autoregroup"] = regrouped and side == "Submitter"
        if side == "Submitter":
            values["SubmittorPrio"] = values["SubmitterUserPrio"]
        return values

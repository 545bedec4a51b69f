"""Who holds how much, by submitter, group and concurrency limit, as a plan grows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import TypeVar

from condorlet.negotiator.groups import Group, GroupTree
from condorlet.negotiator.snapshot import ClaimUsage, Snapshot
from condorlet.proto.schedd_pb2 import Claim

_T = TypeVar("_T")


class _Answers(dict[str, _T]):
    work_out: Callable[[str], _T]

    def __missing__(self, name: str) -> _T:
        answer = self[name] = self.work_out(name)
        return answer


def remembered(function: Callable[[str], _T]) -> Callable[[str], _T]:
    """As `functools.cache`, which takes longer to set up than a small plan does to use it."""
    answers: _Answers[_T] = _Answers()
    answers.work_out = function
    return answers.__getitem__


class Ledger:
    """Usage by existing and planned claims.

    A claim that is being preempted no longer counts against its submitter's share, but still counts against
    hard limits.
    """

    def __init__(self, tree: GroupTree, snapshot: Snapshot) -> None:
        self.group_of = remembered(tree.of)
        self.usage: defaultdict[str, float] = defaultdict(float)
        self.group_usage = dict.fromkeys(tree.all, 0.0)
        """The usage of each group's own submitters, without its subgroups."""
        self.subtree_usage = dict.fromkeys(tree.all, 0.0)
        """The most that each group and its subgroups can be running at once."""
        self.limit_usage: defaultdict[str, float] = defaultdict(float)
        """How much of each concurrency limit is in use."""
        self.preempted: set[str] = set()
        """The ids of the claims that are being preempted."""
        self.integral = all(
            _is_integral(claim_usage.weight, claim_usage.limits) for claim_usage in snapshot.claim_usages
        )
        """Whether all amounts are integers. Fractions are added one by one, or rounding would tip ties."""
        singly = ((ClaimUsage.of(claim), 1) for claim in snapshot.claims.values())
        for claim_usage, count in snapshot.claim_usages.items() if self.integral else singly:
            victims = [snapshot.claims[other] for other in claim_usage.preempts if other in snapshot.claims]
            limits = [(name, count * amount) for name, amount in claim_usage.limits]
            self.add(claim_usage.submitter, count * claim_usage.weight, limits, victims)

    def add(
        self, submitter: str, weight: float, limits: Sequence[tuple[str, float]], victims: Sequence[Claim]
    ) -> None:
        group = self.group_of(submitter)
        self.integral = self.integral and _is_integral(weight, limits)
        self.usage[submitter] += weight
        self.group_usage[group] += weight
        for above in group.lineage:
            self.subtree_usage[above] += self.growth(above, weight, victims) if victims else weight
        for name, amount in limits:
            self.limit_usage[name] += amount
        for victim in victims:
            if victim.id not in self.preempted:
                self.preempted.add(victim.id)
                self.usage[victim.submitter] -= victim.weight
                self.group_usage[self.group_of(victim.submitter)] -= victim.weight

    def growth(self, group: Group, weight: float, victims: Sequence[Claim]) -> float:
        """What a new claim adds to the usage of a group's subtree, given that its victims end first."""
        freed = sum(victim.weight for victim in victims if group in self.group_of(victim.submitter).lineage)
        return max(weight - freed, 0.0)


def _is_integral(weight: float, limits: Sequence[tuple[str, float]]) -> bool:
    return weight % 1 == 0 and all(amount % 1 == 0 for _, amount in limits)

"""Who holds how much, by submitter, group and concurrency limit, as a plan grows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from condorlet.negotiator.accounting.groups import Group, GroupTree
from condorlet.negotiator.snapshot import Snapshot, Stake
from condorlet.proto.schedd_pb2 import Claim


class Ledger:
    """A claim that is being preempted has left its holder's share, but still counts against hard limits."""

    def __init__(self, tree: GroupTree, snapshot: Snapshot) -> None:
        self._tree = tree
        self._groups: dict[str, Group] = {}
        self.usage: defaultdict[str, float] = defaultdict(float)
        self.group_usage = dict.fromkeys(tree.all, 0.0)
        """Of each group's own submitters."""
        self.subtree_usage = dict.fromkeys(tree.all, 0.0)
        """The most that each group and its subgroups can be running at once."""
        self.tokens: defaultdict[str, float] = defaultdict(float)
        self.doomed: set[str] = set()
        """The claims that are being preempted."""
        self.whole = all(_is_whole(stake.weight, stake.limits) for stake in snapshot.stakes)
        """Whether all amounts are whole. Fractions must be added one by one, or rounding would tip ties."""
        singly = ((Stake.of(claim), 1) for claim in snapshot.claims.values())
        for stake, count in snapshot.stakes.items() if self.whole else singly:
            victims = [snapshot.claims[other] for other in stake.preempts if other in snapshot.claims]
            limits = [(name, count * amount) for name, amount in stake.limits]
            self.add(stake.submitter, count * stake.weight, limits, victims)

    def group_of(self, submitter: str) -> Group:
        group = self._groups.get(submitter)
        if group is None:
            group = self._groups[submitter] = self._tree.of(submitter)
        return group

    def add(
        self, submitter: str, weight: float, limits: Sequence[tuple[str, float]], victims: Sequence[Claim]
    ) -> None:
        group = self.group_of(submitter)
        self.whole = self.whole and _is_whole(weight, limits)
        self.usage[submitter] += weight
        self.group_usage[group] += weight
        for above in group.lineage:
            self.subtree_usage[above] += self.growth(above, weight, victims) if victims else weight
        for name, amount in limits:
            self.tokens[name] += amount
        for victim in victims:
            if victim.id not in self.doomed:
                self.doomed.add(victim.id)
                self.usage[victim.submitter] -= victim.weight
                self.group_usage[self.group_of(victim.submitter)] -= victim.weight

    def growth(self, group: Group, weight: float, victims: Sequence[Claim]) -> float:
        """What a new claim adds to a subtree that it lies in. It begins only once its victims have ended."""
        freed = sum(victim.weight for victim in victims if group in self.group_of(victim.submitter).lineage)
        return max(weight - freed, 0.0)


def _is_whole(weight: float, limits: Sequence[tuple[str, float]]) -> bool:
    return weight % 1 == 0 and all(amount % 1 == 0 for _, amount in limits)

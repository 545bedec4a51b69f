"""Accounting groups: their tree, their quotas, and how unused quota is shared out."""

from __future__ import annotations

from collections.abc import Mapping

NO_GROUP = "<none>"
EPSILON = 1e-6
"""Amounts that differ by less are equal."""


class Group:
    def __init__(self, name: str, parent: Group | None) -> None:
        self.name = name
        self.parent = parent
        self.children: list[Group] = []
        self.lineage: tuple[Group, ...] = (self, *(parent.lineage if parent else ()))
        """This group and those above it, up to the root."""
        self.static = False
        self.configured = 0.0
        self.accepts_surplus = parent is None
        self.regroups = False
        self.factor = 0.0
        """The priority factor of the group's members; 0 if the group sets none."""


class GroupTree:
    """The configured groups. The root stands for the submitters that are in no group."""

    def __init__(self) -> None:
        self.root = Group(NO_GROUP, None)
        self.all = [self.root]
        """Every group, with parents before their children."""
        self.problems: list[str] = []
        self._by_name: dict[str, Group] = {}

    def add(self, group: Group) -> None:
        assert group.parent is not None
        group.parent.children.append(group)
        self.all.append(group)
        self._by_name[group.name.lower()] = group

    def named(self, name: str) -> Group | None:
        return self._by_name.get(name.lower())

    def of(self, submitter: str) -> Group:
        """The deepest group that contains a submitter.

        The last part of a name is the user, so the submitter "physics" is in no group.
        """
        name = submitter.rpartition("@")[0] or submitter
        while "." in name:
            name = name.rpartition(".")[0]
            if group := self.named(name):
                return group
        return self.root


class Quotas:
    """Each group's quota in a pool of a given size.

    Dynamic quotas divide what the static ones leave, and are scaled down if they add up to more than 1.
    Static ones that add up to more than there is are scaled down too, unless they may `oversubscribe`.
    """

    def __init__(self, tree: GroupTree, pool_size: float, *, oversubscribe: bool) -> None:
        self._tree = tree
        self.subtree = {tree.root: pool_size}
        """The quota of each group together with its subgroups."""
        self.own: dict[Group, float] = {}
        """The part of that quota which its subgroups leave to the group's own submitters."""
        for group in tree.all:
            whole = self.subtree[group]
            static = sum(child.configured for child in group.children if child.static)
            dynamic = sum(child.configured for child in group.children if not child.static)
            static_scale = 1.0 if oversubscribe or static <= whole else whole / static
            dynamic_scale = max(whole - static, 0.0) / max(dynamic, 1.0)
            for child in group.children:
                self.subtree[child] = child.configured * (static_scale if child.static else dynamic_scale)
            self.own[group] = max(whole - sum(self.subtree[child] for child in group.children), 0.0)

    def allocate(self, demand: Mapping[Group, float]) -> dict[Group, float]:
        """What each group's own submitters get: their quota as far as they want it, then any surplus.

        Surplus goes first to the giver's siblings and parent, and only then further up the tree.
        """
        given = {group: min(demand[group], self.own[group]) for group in self._tree.all}
        spare = {group: self.own[group] - given[group] for group in self._tree.all}
        for group in reversed(self._tree.all):
            left = self._hand_down(group, spare[group], demand, given)
            if group.parent is not None:
                spare[group.parent] += left
        return given

    def _unmet(self, group: Group, demand: Mapping[Group, float], given: Mapping[Group, float]) -> float:
        below = sum(self._unmet(child, demand, given) for child in group.children if child.accepts_surplus)
        return demand[group] - given[group] + below

    def _hand_down(
        self, group: Group, surplus: float, demand: Mapping[Group, float], given: dict[Group, float]
    ) -> float:
        """Share surplus between the group itself and its accepting children. Returns what is left."""
        if surplus < EPSILON:
            return 0.0
        takers = [child for child in group.children if child.accepts_surplus]
        wants = [self._unmet(child, demand, given) for child in takers] + [demand[group] - given[group]]
        weights = [self.subtree[child] for child in takers] + [self.own[group]]
        parts = divide(surplus, wants, weights)
        rest = [want - part for want, part in zip(wants, parts, strict=True)]
        extra = divide(surplus - sum(parts), rest, [1.0] * len(wants))  # for groups with no quota
        parts = [part + more for part, more in zip(parts, extra, strict=True)]
        given[group] += parts[-1]
        for child, part in zip(takers, parts, strict=False):
            self._hand_down(child, part, demand, given)
        return surplus - sum(parts)


def divide(amount: float, wants: list[float], weights: list[float]) -> list[float]:
    """Divide an amount in proportion to the weights, giving nobody more than it wants."""
    parts = [0.0] * len(wants)
    takers = sorted((i for i, w in enumerate(weights) if w > EPSILON), key=lambda i: wants[i] / weights[i])
    total = sum(weights[i] for i in takers)
    for i in takers:
        parts[i] = max(min(wants[i], amount * weights[i] / max(total, weights[i])), 0.0)
        amount -= parts[i]
        total -= weights[i]
    return parts

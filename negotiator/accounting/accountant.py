"""Usage and priorities. A real priority moves towards present usage, halfway in each PRIORITY_HALFLIFE.

Usage changes in steps, so an account is worked out in closed form when it is asked for. Nothing ticks.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from condorlet.negotiator.accounting.shares import UserPrio
from condorlet.negotiator.settings import NegotiatorSettings

BEST_PRIORITY = 0.5
LEASABLE = ("factor", "floor", "ceiling")


class Account(NamedTuple):
    """A submitter's or a group's record, as of the time `updated`. Usage is in weighted seconds."""

    name: str
    updated: float
    priority: float = BEST_PRIORITY
    factor: float | None = None
    """The priority factor that was set for this account; None to follow the configuration."""
    floor: float = 0.0
    ceiling: float | None = None
    claims: int = 0
    weight: float = 0.0
    usage: float = 0.0
    unweighted_usage: float = 0.0
    first_used: float = 0.0
    last_used: float = 0.0

    def at(self, now: float, halflife: float) -> Account:
        """The account as of a later time, if its claims have not changed meanwhile."""
        elapsed = now - self.updated
        if elapsed <= 0:
            return self._replace(updated=now) if elapsed else self
        kept = 0.5 ** (elapsed / halflife)
        return self._replace(
            updated=now,
            priority=max(self.priority * kept + self.weight * (1 - kept), BEST_PRIORITY),
            usage=self.usage + self.weight * elapsed,
            unweighted_usage=self.unweighted_usage + self.claims * elapsed,
            last_used=now if self.claims else self.last_used,
        )


class Lease(NamedTuple):
    """A value that stands in for an account's factor, floor or ceiling until a time."""

    name: str
    field: str
    value: float | None
    until: float


class Accountant:
    """Every submitter's and group's account, in memory. `unsaved` gives what is to be stored."""

    def __init__(
        self, settings: NegotiatorSettings, accounts: Iterable[Account] = (), leases: Iterable[Lease] = ()
    ) -> None:
        self.leases = {(lease.name, lease.field): lease for lease in leases}
        """The leases, by account and field. An account keeps the value that returns when one ends."""
        self._settings = settings
        self._accounts = {account.name: account for account in accounts}
        self._active = {account.name for account in self._accounts.values() if account.claims}
        self._resuming = True
        self._unsaved: set[str] = set()

    def reconfigure(self, settings: NegotiatorSettings, now: float) -> None:
        for name in self._accounts:
            self.put(self.account(name, now))
        self._settings = settings

    def names(self) -> list[str]:
        return sorted(self._accounts)

    def account(self, name: str, now: float) -> Account:
        known = self._accounts.get(name)
        return Account(name, now) if known is None else known.at(now, self._settings.halflife)

    def in_force(self, name: str, now: float) -> Account:
        """The account with its leased values. It is for reading, and not to be put back."""
        account = self.account(name, now)
        for field in LEASABLE if self.leases else ():
            if (lease := self.leases.get((name, field))) and now < lease.until:
                leased: dict[str, Any] = {field: lease.value}
                account = account._replace(**leased)
        return account

    def end_leases(self, now: float) -> bool:
        """Drop the leases that have run out. Returns whether there were any."""
        if now < self.next_lease_end():
            return False
        self.leases = {key: lease for key, lease in self.leases.items() if now < lease.until}
        return True

    def next_lease_end(self) -> float:
        return min(lease.until for lease in self.leases.values()) if self.leases else math.inf

    def factor(self, account: Account) -> float:
        return account.factor or self._settings.default_factor(account.name)

    def userprio(self, name: str, now: float) -> UserPrio:
        account = self.in_force(name, now)
        ceiling = math.inf if account.ceiling is None else account.ceiling
        return UserPrio(account.priority * self.factor(account), account.floor, ceiling)

    def observe(self, claim_counts: Iterable[tuple[str, float, int]], now: float) -> None:
        """Record all the claims that exist from now on, as a submitter, a weight and a count."""
        held = self._by_account(claim_counts)
        if self._resuming:
            # Nobody saw the time since the last save. Charge it only for what was held before and after.
            self._resuming = False
            for name in self._active:
                old, (claims, weight) = self._accounts[name], held.get(name, (0, 0.0))
                self.put(old._replace(claims=min(old.claims, claims), weight=min(old.weight, weight)))
        for name in self._active | held.keys():
            claims, weight = held.get(name, (0, 0.0))
            known = self._accounts.get(name)
            if known is None or (known.claims, known.weight) != (claims, weight):
                account = self.account(name, now)
                began = account.first_used or now
                self.put(account._replace(claims=claims, weight=weight, first_used=began, last_used=now))
        self._active = set(held)

    def put(self, account: Account) -> None:
        self._accounts[account.name] = account
        self._unsaved.add(account.name)

    def delete(self, name: str, now: float) -> None:
        """Delete an account. A submitter that still has claims begins a new one."""
        old = self._accounts.pop(name, None)
        self._unsaved.add(name)
        self.leases = {key: lease for key, lease in self.leases.items() if lease.name != name}
        if old is not None and name in self._active:
            self.put(Account(name, now, claims=old.claims, weight=old.weight, first_used=now, last_used=now))

    def unsaved(self, now: float) -> dict[str, Account | None]:
        """The records that differ from the saved ones; None for one that was deleted."""
        names = self._unsaved if self._resuming else self._unsaved | self._active
        return {name: self.account(name, now) if name in self._accounts else None for name in sorted(names)}

    def saved(self) -> None:
        self._unsaved.clear()

    def _by_account(self, claim_counts: Iterable[tuple[str, float, int]]) -> Mapping[str, tuple[int, float]]:
        held: dict[str, list[tuple[int, float]]] = {}
        for submitter, weight, count in claim_counts:
            held.setdefault(submitter, []).append((count, count * weight))
        for submitter in list(held):
            held.setdefault(self._settings.groups.of(submitter).name, []).extend(held[submitter])
        return {name: (sum(n for n, _ in each), math.fsum(w for _, w in each)) for name, each in held.items()}

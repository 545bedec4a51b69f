"""The accountant's records as `condor_userprio` shows and edits them."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from condorlet.classad import ClassAd
from condorlet.errors import CondorletError
from condorlet.negotiator.accounting.accountant import BEST_PRIORITY, LEASABLE, Account, Accountant, Lease
from condorlet.negotiator.groups import Group
from condorlet.negotiator.matching.placing import Placer
from condorlet.negotiator.matching.planner import sort_key
from condorlet.proto.negotiator_pb2 import AccountEdit

_LEAST = {"factor": 1.0, "ceiling": -math.inf}
_MOST = 1e18


def accounting_ads(accountant: Accountant, state: Placer, now: float, *, roll_up: bool) -> Iterator[ClassAd]:
    tree = state.matcher.settings.groups
    for group in tree.all:
        within = [each for each in tree.all if group in each.lineage] if roll_up else [group]
        accounts = [accountant.account(each.name, now) for each in within]
        ad = _account_ad(accountant, _summed(accounts), now)
        _describe_group(ad, group, state)
        yield ad
    waiting = (name for members in state.fair_shares.members.values() for name in members)
    for name in sorted({*accountant.names(), *waiting}):
        if "@" in name:
            account = accountant.in_force(name, now)
            ad = _account_ad(accountant, account, now)
            ad.update({"IsAccountingGroup": False, "AccountingGroup": tree.of(name).name})
            ad["Floor"] = int(account.floor)
            ad["Ceiling"] = -1 if account.ceiling is None else int(account.ceiling)
            ad["SubmitterLimit"] = state.fair_shares.shares.get(name, 0.0)
            yield ad


def apply_edit(accountant: Accountant, edit: AccountEdit, now: float) -> None:
    change = edit.WhichOneof("change")
    if change is None:
        raise CondorletError("the edit changes nothing")
    if edit.lease_seconds and (change not in LEASABLE or edit.lease_seconds < 0):
        raise CondorletError("a lease is of a factor, a floor or a ceiling, and lasts a second or more")
    if change == "reset_all_usage":
        for name in accountant.names():
            accountant.put(_without_usage(accountant.account(name, now)))
        return
    if "@" not in edit.name:
        raise CondorletError(f"{edit.name!r} is not a submitter's full name, such as ann@example.org")
    account = accountant.account(edit.name, now)
    if change == "delete":
        accountant.delete(edit.name, now)
    elif change == "reset_usage":
        accountant.put(_without_usage(account))
    elif change == "cancel_lease":
        if not _lease(accountant, edit.name, edit.cancel_lease, now):
            raise CondorletError(f"no {_worded(edit.cancel_lease)} lease in effect for {edit.name}")
        del accountant.leases[edit.name, edit.cancel_lease]
    else:
        value, least = getattr(edit, change), _LEAST.get(change, 0.0)
        if not least <= value <= _MOST:
            raise CondorletError(
                f"{value:g} is out of range for the {change.replace('_', ' ')} of {edit.name}"
            )
        if change == "priority":
            value = max(value, BEST_PRIORITY)
        _set(accountant, account, change, None if value < 0 else value, edit.lease_seconds)


def _set(accountant: Accountant, account: Account, field: str, value: float | None, seconds: int) -> None:
    """Set or lease a value. As in HTCondor, one that is set during a lease ends with the lease."""
    name, now = account.name, account.updated
    lease = _lease(accountant, name, field, now)
    if lease and seconds:
        raise CondorletError(
            f"{_worded(field)} lease for {name} is already in effect (expires at {int(lease.until)})"
        )
    if lease or seconds:
        accountant.leases[name, field] = Lease(name, field, value, lease.until if lease else now + seconds)
        accountant.put(account)
    else:
        changes: dict[str, Any] = {field: value}
        accountant.put(account._replace(**changes))


def _lease(accountant: Accountant, name: str, field: str, now: float) -> Lease | None:
    lease = accountant.leases.get((name, field))
    return lease if lease and now < lease.until else None


def _worded(field: str) -> str:
    return "priority-factor" if field == "factor" else field


def _without_usage(account: Account) -> Account:
    return account._replace(usage=0.0, unweighted_usage=0.0, first_used=account.updated)


def _summed(accounts: list[Account]) -> Account:
    return accounts[0]._replace(
        claims=sum(account.claims for account in accounts),
        weight=sum(account.weight for account in accounts),
        usage=sum(account.usage for account in accounts),
        unweighted_usage=sum(account.unweighted_usage for account in accounts),
        first_used=min((account.first_used for account in accounts if account.first_used), default=0.0),
        last_used=max(account.last_used for account in accounts),
    )


def _account_ad(accountant: Accountant, account: Account, now: float) -> ClassAd:
    factor = float(accountant.factor(account))
    return ClassAd(
        {
            "MyType": "Accounting",
            "Name": account.name,
            "Priority": account.priority * factor,
            "PriorityFactor": factor,
            "ResourcesUsed": account.claims,
            "WeightedResourcesUsed": account.weight,
            "AccumulatedUsage": account.unweighted_usage,
            "WeightedAccumulatedUsage": account.usage,
            "BeginUsageTime": int(account.first_used),
            "LastUsageTime": int(account.last_used),
            "LastUpdate": int(now),
        }
    )


def _describe_group(ad: ClassAd, group: Group, state: Placer) -> None:
    fair_shares = state.fair_shares
    ad.update(
        {
            "IsAccountingGroup": True,
            "AccountingGroup": (group.parent or group).name,
            "ConfigQuota": float(group.configured),
            "EffectiveQuota": fair_shares.quotas.own[group],
            "SubtreeQuota": fair_shares.quotas.subtree[group],
            "Requested": float(fair_shares.demand[group]),
            "GroupSortKey": float(min(sort_key(state, group), 3.4e38)),
            "SurplusPolicy": "regroup" if group.regroups else "byquota" if group.accepts_surplus else "no",
        }
    )

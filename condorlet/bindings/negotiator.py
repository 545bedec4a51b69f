"""`htcondor2.Negotiator`."""

from collections.abc import ValuesView
from typing import Any

from condorlet import classad as own
from condorlet.bindings.ads import ClassAd
from condorlet.bindings.collector import Collector
from condorlet.bindings.enums import DaemonType
from condorlet.bindings.errors import require
from condorlet.bindings.location import Location
from condorlet.client.requests import require_utf8
from condorlet.proto import services
from condorlet.proto.negotiator_pb2 import AccountEdit, AccountsRequest
from condorlet.proto.text import to_field


class Negotiator:
    """Users' priorities and usage, as `condor_userprio` shows and sets them."""

    def __init__(self, location: ClassAd | None = None) -> None:
        self._location = Location.of(
            Collector()._local(DaemonType.Negotiator) if location is None else location
        )

    def getPriorities(self, rollup: bool = False) -> ValuesView[ClassAd]:
        """An ad for each group and submitter. With `rollup`, a group's usage includes its subgroups'."""
        with self._location.calling("negotiator") as (client, _):
            negotiator = client.connect(services.BlockingNegotiator, "negotiator")
            pages = client.stream(lambda: negotiator.accounts(AccountsRequest(roll_up=bool(rollup))))
            ads = [own.decode(ad.json) for page in pages for ad in page.ads]
        for ad in ads:
            ad.discard("MyType")
            ad.discard("LastUpdate")
        return _as_htcondor_gives(ads)

    def getResourceUsage(self, user: str) -> ValuesView[ClassAd]:
        """The `Name` and `StartTime` of each slot that the user holds."""
        constraint = to_field(f"(AccountingGroup ?: RemoteUser) == {own.unparse(_submitter(user))}")
        with self._location.calling("negotiator") as (client, _):
            slots = list(client.ads("Machine", constraint, ["Name", "MyAddress", "EnteredCurrentState"]))
        held = {f"{slot['Name']}@{slot['MyAddress']}": slot["EnteredCurrentState"] for slot in slots}
        return _as_htcondor_gives([own.ClassAd({"Name": name, "StartTime": at}) for name, at in held.items()])

    def deleteUser(self, user: str) -> None:
        self._edit(_submitter(user), delete={})

    def resetAllUsage(self) -> None:
        self._edit("", reset_all_usage={})

    def resetUsage(self, user: str) -> None:
        self._edit(_submitter(user), reset_usage={})

    def setBeginUsage(self, user: str, when: int) -> None:
        self._edit(_submitter(user), first_used=int(when))

    def setLastUsage(self, user: str, when: int) -> None:
        self._edit(_submitter(user), last_used=int(when))

    def setCeiling(self, user: str, ceiling: int) -> None:
        self._edit(_submitter(user), ceiling=int(_at_least(0, ceiling, "ceiling")))

    def setFactor(self, user: str, factor: float) -> None:
        self._edit(_submitter(user), factor=_at_least(1, factor, "factor"))

    def setPriority(self, user: str, priority: float) -> None:
        self._edit(_submitter(user), priority=_at_least(0, priority, "priority"))

    def setUsage(self, user: str, usage: float) -> None:
        self._edit(_submitter(user), usage=_at_least(0, usage, "usage"))

    def _edit(self, user: str, **change: Any) -> None:
        with self._location.calling("negotiator") as (client, _):
            edit = AccountEdit(name=require_utf8(user), **change)
            negotiator = client.connect(services.BlockingNegotiator, "negotiator")
            client.retry(lambda: negotiator.edit_account(edit))


def _as_htcondor_gives(ads: list[own.ClassAd]) -> ValuesView[ClassAd]:
    """HTCondor's bindings return a dict's values, which cannot be indexed."""
    return dict(enumerate(map(ClassAd._of, ads))).values()


def _submitter(user: str) -> str:
    require(user, str, "user")
    if "@" not in user:
        raise ValueError(f'user must be a submitter\'s full name, such as "{user}@<UID_DOMAIN>"')
    return user


def _at_least(least: int, value: float, name: str) -> float:
    if value < least:
        raise ValueError(f"{name} must be at least {least}")
    return value

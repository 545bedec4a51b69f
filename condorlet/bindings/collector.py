"""`htcondor2.Collector`."""

import re
from collections.abc import Iterable, Sequence

from condorlet import classad as own
from condorlet.bindings import backend
from condorlet.bindings.ads import ClassAd, constraint_text
from condorlet.bindings.advertising import OF_DAEMONS, advertise
from condorlet.bindings.enums import MY_TYPES, AdType, DaemonType
from condorlet.bindings.errors import HTCondorException, Unpicklable, Unsupported, reported_as, require
from condorlet.bindings.job_spec import checked
from condorlet.bindings.location import at_address
from condorlet.client.client import Client

_LOCATION = ["Name", "Machine", "MyAddress", "CondorVersion"]


class Collector(Unpicklable):
    """The collector at `pool`, HOST[:PORT], or else the selected pool's. Of several, the first.

    Given the address of another daemon that a Collector has located, it has only that daemon's ads.
    """

    def __init__(self, pool: str | ClassAd | Sequence[str] | None = None, security: object = None) -> None:
        if security is not None:
            raise Unsupported("htcondor2.Collector(security=)")
        if isinstance(pool, ClassAd):
            if "MyAddress" not in pool:
                raise ValueError("a ClassAd that names a pool needs MyAddress")
            pool = str(pool["MyAddress"])
        if pool is not None:
            require(pool, (str, list, tuple), "pool")
        names = pool.replace(",", " ").split() if isinstance(pool, str) else list(pool or ())
        self._made_for = backend.current()
        located = self._made_for.target_of.get(names[0]) if names else None
        self._target = located or self._made_for.target(names[0].strip("<>") if names else None)
        self._address = names[0] if located else ""

    def query(
        self,
        ad_type: AdType = AdType.Any,
        constraint: object = None,
        projection: list[str] | None = None,
        statistics: str | None = None,
    ) -> list[ClassAd]:
        """The ads of a kind. They have the same attributes whatever `statistics` asks for."""
        require(ad_type, AdType, "ad_type")
        if projection is not None:
            require(projection, list, "projection")
        my_type = MY_TYPES.get(ad_type, ad_type.name)
        pool = backend.current(self._made_for)
        with reported_as(HTCondorException):
            client = pool.client(self._target)
            text = constraint_text(constraint)
            if self._address and not self._is_the_collector(client):
                text = at_address(self._address) + (text and f" && ({checked(text)})")
            ads = list(client.ads(my_type, text, attribute_names(projection)))
        for ad in ads:
            if ad.string("MyType", my_type) in OF_DAEMONS and (address := ad.string("MyAddress")):
                pool.target_of[address] = self._target
        return [ClassAd._of(ad) for ad in ads]

    def locate(self, daemon_type: DaemonType, name: str | None = None) -> ClassAd | None:
        """Where the daemon of that name is, or None. With no name: the first of its kind."""
        is_whole = name is None and daemon_type in (DaemonType.Schedd, DaemonType.Negotiator)
        return self._one(daemon_type, name, None if is_whole else [*_LOCATION, "MyType"])

    def locateAll(self, daemon_type: DaemonType) -> list[ClassAd]:
        return self.query(_ad_type(daemon_type), projection=_LOCATION)

    def directQuery(
        self,
        daemon_type: DaemonType,
        name: str | None = None,
        projection: list[str] | None = None,
        statistics: str | None = None,
    ) -> ClassAd:
        """One daemon's ad. Daemons send each change at once, so the collector's copy serves."""
        if (ad := self._one(daemon_type, name, projection)) is None:
            raise HTCondorException(f"The pool has no {daemon_type.name} named {name!r}.")
        return ad

    def advertise(
        self, ad_list: list[ClassAd], command: str = "UPDATE_AD_GENERIC", use_tcp: bool = True
    ) -> None:
        """Add or replace ads of your own types, or with INVALIDATE_ADS_GENERIC remove them."""
        require(ad_list, list, "ad_list")
        for ad in ad_list:
            require(ad, ClassAd, "each member of ad_list")
        if ad_list:
            with reported_as(HTCondorException):
                client = backend.current(self._made_for).client(self._target)
                advertise(client, [ad._ad for ad in ad_list], command)

    def _is_the_collector(self, client: Client) -> bool:
        return any(True for _ in client.ads("Collector", at_address(self._address), ["Name"]))

    def _local(self, daemon_type: DaemonType) -> ClassAd:
        return self.directQuery(daemon_type, projection=_LOCATION)

    def _one(self, daemon_type: DaemonType, name: str | None, projection: list[str] | None) -> ClassAd | None:
        is_host = daemon_type == DaemonType.Startd and "@" not in (name or "")
        constraint = name and f"{'Machine' if is_host else 'Name'} == {own.unparse(name)}"
        ads = self.query(_ad_type(daemon_type), constraint, projection)
        if not ads and name is None:
            raise HTCondorException(f"Unable to locate the daemon. The pool has no {daemon_type.name}.")
        return ads[0] if ads else None


def attribute_names(projection: Iterable[str] | None) -> list[str]:
    """As in HTCondor, one member may hold several names, with commas or spaces between them."""
    if isinstance(projection, str):
        raise TypeError(f"projection is a list of names, such as [{projection!r}]")
    names = []
    for member in projection or ():
        require(member, str, "each name in projection")
        names += re.findall(r"[^\s,]+", member)
    return names


def _ad_type(daemon_type: DaemonType) -> AdType:
    require(daemon_type, DaemonType, "daemon_type")
    if daemon_type in (DaemonType.none, DaemonType.Any):
        raise ValueError(f"DaemonType.{daemon_type.name} is no kind of daemon")
    return AdType[daemon_type.name]

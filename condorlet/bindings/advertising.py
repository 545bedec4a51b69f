"""The ads that a program itself gives the collector, through `Collector.advertise`."""

import re
import time
from collections.abc import Iterator, Sequence
from functools import partial

from condorlet.bindings.errors import Unsupported
from condorlet.classad import ClassAd, encode, is_true
from condorlet.client.client import Client
from condorlet.errors import CondorletError
from condorlet.proto import services
from condorlet.proto.collector_pb2 import UpdateRequest
from condorlet.proto.text import to_field

OF_DAEMONS = ("Collector", "DaemonMaster", "Machine", "Negotiator", "Scheduler", "StartD", "Submitter")
"""The types of the pool's own ads. The pool acts on them, so a program may not add any."""

_LIFETIME = 900


def advertise(client: Client, ads: Sequence[ClassAd], command: str) -> None:
    if command == "UPDATE_AD_GENERIC":
        updates = list(map(_addition, ads))
    elif command == "INVALIDATE_ADS_GENERIC":
        updates = [_update(ad) for query in ads for ad in _selected(client, query)]
    elif re.fullmatch(r"(UPDATE|MERGE)_\w*AD\w*|INVALIDATE_\w*ADS", command):
        raise Unsupported(f"{command} in htcondor2.Collector.advertise")
    else:
        raise ValueError(f"invalid command {command}")
    collector = client.connect(services.BlockingCollector, "collector")
    for update in updates:
        client.retry(partial(collector.update, update))


def _update(ad: ClassAd) -> UpdateRequest:
    """An update that removes the ad. Each ad is a source of its own, and so has its own lifetime."""
    source = to_field(f"advertised:{ad.string('MyType').lower()}:{ad.string('Name')}")
    return UpdateRequest(source=source, incarnation=time.time_ns(), sequence=1)


def _addition(ad: ClassAd) -> UpdateRequest:
    if not (ad.string("MyType") and ad.string("Name")):
        raise CondorletError("An ad needs both MyType and Name. Nothing was advertised.")
    if ad.string("MyType").lower() in map(str.lower, OF_DAEMONS):
        raise Unsupported(f"ads of type {ad.string('MyType')} in htcondor2.Collector.advertise")
    update = _update(ad)
    update.ads["ad"].json, update.lifetime = encode(ad), ad.integer("ClassAdLifetime", _LIFETIME)
    return update


def _selected(client: Client, query: ClassAd) -> Iterator[ClassAd]:
    """The ads of the query's TargetType that have its Name, or if it has none, that meet its Requirements."""
    name = query.string("Name")
    for ad in client.ads(to_field(query.string("TargetType") or "Generic")):
        if ad.string("Name") == name if name else is_true(query.evaluate("Requirements", ad, client.now)):
            yield ad

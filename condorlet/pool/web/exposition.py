"""Asks every daemon for its figures, and writes them as Prometheus reads them."""

import asyncio
import re
from collections.abc import Iterator, Mapping, Sequence

from prometheus_client import exposition
from prometheus_client.metrics_core import Metric as Family

from condorlet.proto import services
from condorlet.proto.common_pb2 import Empty, Query
from condorlet.proto.internal.metrics_pb2 import Metric
from condorlet.runtime.daemon.advertiser import find_ads
from condorlet.runtime.daemon.context import Network
from condorlet.runtime.daemon.metrics import metric
from condorlet.runtime.rpc.errors import RpcError

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_TIMEOUT = 3.0
"""Seconds for each of two rounds of calls. Prometheus waits ten."""
_COUNTER = "_total"
_NODE_METRIC = re.compile(r"condorlet_(node|process)_[a-z_]+")
_LABEL = re.compile(r"[a-z]+")


async def scrape(network: Network, central: Mapping[str, str], members: Sequence[str] = ()) -> bytes:
    """`members` are the nodes that have joined. Those that send no ads count as down."""
    daemons = {**await _nodes(network.connect(services.Collector, central["collector"])), **central}
    readings = await asyncio.gather(
        *(_read(network, address, name not in central) for name, address in daemons.items())
    )
    silent = {name: [_up(False)] for name in members}
    return exposition.generate_latest(_Families(silent | dict(zip(daemons, readings, strict=True))))


async def _nodes(collector: services.Collector) -> dict[str, str]:
    try:
        async with asyncio.timeout(_TIMEOUT):
            ads = await find_ads(collector, "StartD", Query(projection=["Name", "MyAddress"]))
    except (RpcError, TimeoutError):
        return {}
    return {ad.string("Name"): ad.string("MyAddress").strip("<>") for ad in ads}


async def _read(network: Network, address: str, is_node: bool) -> list[Metric]:
    try:
        async with asyncio.timeout(_TIMEOUT):
            found = list((await network.connect(services.Metrics, address).read(Empty())).metrics)
    except (RpcError, TimeoutError):
        found = []
    return [_up(bool(found)), *(filter(_is_node_metric, found) if is_node else found)]


def _up(has_answered: bool) -> Metric:
    return metric("up", "Whether the daemon answered.", has_answered)


def _is_node_metric(figure: Metric) -> bool:
    """Whether a node may report this: a bad name would fail the scrape, and the head's falsify it."""
    labels = (label for sample in figure.samples for label in sample.labels)
    return bool(_NODE_METRIC.fullmatch(figure.name)) and all(map(_LABEL.fullmatch, labels))


class _Families:
    """Each metric once, with the samples of every daemon that has it."""

    def __init__(self, readings: Mapping[str, list[Metric]]) -> None:
        self._readings = readings

    def collect(self) -> Iterator[Family]:
        families: dict[str, Family] = {}
        for daemon, metrics in sorted(self._readings.items()):
            for each in metrics:
                if each.name not in families:
                    kind = "counter" if each.name.endswith(_COUNTER) else "gauge"
                    families[each.name] = Family(each.name.removesuffix(_COUNTER), each.help, kind)
                for sample in each.samples:
                    families[each.name].add_sample(
                        each.name, {**sample.labels, "daemon": daemon}, sample.value
                    )
        return iter(families.values())

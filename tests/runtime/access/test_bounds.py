"""A node speaks to the collector only of itself."""

import asyncio
import math

import pytest

from condorlet.classad import ClassAd, decode, encode, parse
from condorlet.collector.service import CollectorService
from condorlet.errors import CondorletError
from condorlet.lang.config import from_text
from condorlet.proto import services
from condorlet.proto.collector_pb2 import FindRequest, UpdateRequest
from condorlet.proto.common_pb2 import Empty
from condorlet.proto.internal.relay_pb2 import NodeName
from condorlet.runtime.clock import Clock
from condorlet.runtime.daemon.context import Context
from condorlet.runtime.rpc.callers import THE_POOL, Caller, Level, calling_as
from condorlet.runtime.rpc.errors import Denied, Forbidden, Unavailable

HEAD = {"collector": "10.0.0.1:9618", "schedd": "10.0.0.1:9619", "negotiator": "10.0.0.1:9620"}


class Network:
    def __init__(self):
        self.called = []
        self.failure = None

    def connect(self, interface, address):
        if interface is services.Daemon:
            self._address = address
        return self

    async def wake(self, _request):
        return Empty()

    async def reconfig(self, _request):
        self.called.append(self._address)
        if self.failure:
            raise self.failure
        return Empty()


@pytest.fixture
def with_collector(tmp_path):
    async def run(test):
        network = Network()
        context = Context("collector", HEAD["collector"], 1, tmp_path, Clock(), network, HEAD)
        collector = CollectorService(context, from_text(""))
        try:
            with calling_as(THE_POOL):
                await test(collector, network)
        finally:
            await collector.stop()

    return lambda test: asyncio.run(run(test))


def slot(node, **changes):
    ad = {"MyType": "Machine", "Name": f"slot1@{node}", "Machine": node, "MyAddress": f"<{node}:7>"}
    return ClassAd(ad | changes)


async def advertise(collector, node, *ads, source=None, lifetime=30):
    request = UpdateRequest(source=source or node, incarnation=1, sequence=1, lifetime=lifetime)
    for number, ad in enumerate(ads):
        request.ads[str(number)].json = encode(ad)
    with calling_as(Caller(node, Level.NODE)):
        await collector.update(request)


async def names(collector):
    return [decode(ad.json)["Name"] async for page in collector.find(FindRequest()) for ad in page.ads]


@pytest.mark.parametrize(
    ("changes", "options"),
    [
        ({}, {"source": "b"}),
        ({}, {"source": "schedd"}),
        ({}, {"lifetime": math.inf}),
        ({}, {"lifetime": math.nan}),
        ({"MyType": "Scheduler"}, {}),
        ({"MyType": "Negotiator", "Name": "a"}, {}),
        ({"MyType": "Submitter"}, {}),
        ({"MyType": "StartD", "Name": "b"}, {}),
        ({"Name": "slot1@b"}, {}),
        ({"Name": "slot1@b@a"}, {}),
        ({"Name": "b"}, {}),
        ({"Machine": "b"}, {}),
        ({"Machine": parse('isUndefined(TARGET.Owner) ? "a" : "b"')}, {}),
        ({"Name": parse('isUndefined(TARGET.Owner) ? "slot1@a" : "slot1@b"')}, {}),
        ({"MyAddress": f"<{HEAD['schedd']}>"}, {}),
        ({"MyAddress": "<unix:/run/something>"}, {}),
        ({"Cpus": 10**400}, {}),
        ({"Name": "slot\udcff@a"}, {}),
        ({"MachineResources": "Cpus Memory \udcff"}, {}),
        ({"MachineResources": parse('strcat("Cpus ", Other)')}, {}),
        ({"MachineResources": "Cpus " * 1000}, {}),
    ],
)
def test_an_update_that_is_not_all_about_its_node_changes_nothing(with_collector, changes, options):
    async def test(collector, _network):
        await advertise(collector, "b", slot("b"))
        with pytest.raises(Forbidden):
            await advertise(collector, "a", slot("a", Name="slot2@a"), slot("a", **changes), **options)
        assert await names(collector) == ["slot1@b"]
        await advertise(collector, "a", slot("a"), slot("a", MyType="StartD", Name="a"))
        assert await names(collector) == ["slot1@a", "slot1@b", "a"]

    with_collector(test)


def test_the_relay_calls_only_a_known_node_at_an_address_that_is_its_alone(with_collector):
    async def test(collector, network):
        relay = collector.interfaces()[services.Relay]
        await collector.start()
        await advertise(collector, "a", slot("a"))
        await relay.reconfig(NodeName(node="a"))
        for stranger in ("b", "collector", "a:7", ""):
            with pytest.raises(CondorletError, match="has no node"):
                await relay.reconfig(NodeName(node=stranger))
        await advertise(collector, "b", slot("b", MyAddress="<a:7>"))
        with pytest.raises(CondorletError, match="b and a both give a:7"):
            await relay.reconfig(NodeName(node="b"))
        assert network.called == ["a:7"]

    with_collector(test)


@pytest.mark.parametrize(
    ("failure", "kind", "words"),
    [
        (Unavailable("gone"), Unavailable, "a does not answer the head"),
        (Denied("who?"), CondorletError, "does not accept the head"),
    ],
)
def test_the_relay_blames_the_node_for_its_failures(with_collector, failure, kind, words):
    async def test(collector, network):
        await advertise(collector, "a", slot("a"))
        network.failure = failure
        with pytest.raises(CondorletError, match=words) as caught:
            await collector.interfaces()[services.Relay].reconfig(NodeName(node="a"))
        assert caught.type is kind

    with_collector(test)


@pytest.mark.parametrize(("bound", "value"), [("MOST_ADS", 2), ("MOST_CHARACTERS", 200)])
def test_a_nodes_ads_are_bounded_however_many_updates_bring_them(with_collector, monkeypatch, bound, value):
    monkeypatch.setattr(f"condorlet.collector.bounds.{bound}", value)

    async def test(collector, _network):
        await advertise(collector, "a", slot("a"), slot("a", Name="slot2@a"))
        more = UpdateRequest(source="a", incarnation=1, sequence=2, base=1, lifetime=30)
        more.ads["new"].json = encode(slot("a", Name="slot3@a"))
        with calling_as(Caller("a", Level.NODE)):
            with pytest.raises(Forbidden, match="a node may have at most"):
                await collector.update(more)
            more.removed.append("0")
            await collector.update(more)
        assert await names(collector) == ["slot2@a", "slot3@a"]

    with_collector(test)

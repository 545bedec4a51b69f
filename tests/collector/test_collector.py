"""The collector, with a negotiator that only counts its wake-ups."""

import asyncio
import contextlib
from types import SimpleNamespace

import pytest

from condorlet.classad import ClassAd, decode, encode, parse
from condorlet.collector.service import CollectorService
from condorlet.collector.store import AdStore
from condorlet.errors import CondorletError
from condorlet.lang.config import from_text
from condorlet.proto.collector_pb2 import ChangesRequest, FindRequest, UpdateRequest
from condorlet.proto.common_pb2 import Query
from condorlet.runtime.clock import Clock
from condorlet.runtime.daemon.context import Context
from condorlet.runtime.rpc.callers import THE_POOL, calling_as


def update(sequence, base=0, *, incarnation=1, source="node1", lifetime=30, removed=(), **ads):
    request = UpdateRequest(
        source=source,
        incarnation=incarnation,
        sequence=sequence,
        base=base,
        lifetime=lifetime,
        removed=removed,
    )
    for key, attributes in ads.items():
        request.ads[key].json = encode(ClassAd({"MyType": "Machine", "Name": key, **attributes}))
    return request


def names(store, my_type="Machine"):
    return [entry.name for entry, _ in store.of_type(my_type)]


@contextlib.asynccontextmanager
async def collector(incarnation=1):
    wakes = asyncio.Queue()
    network = SimpleNamespace(connect=lambda *_: SimpleNamespace(wake=wakes.put))
    context = Context("collector", "here:1", incarnation, None, Clock(), network, {"negotiator": "there:1"})
    service = CollectorService(context, from_text(""))
    await service.start()
    await wakes.get()
    with calling_as(THE_POOL):
        yield service, wakes, context.clock
    await service.stop()


async def find(service, my_type="Machine", **query):
    pages = service.find(FindRequest(type=my_type, query=Query(**query)))
    return [decode(ad.json) async for page in pages for ad in page.ads]


async def changes(service, cursor=""):
    pages = [page async for page in service.changes(ChangesRequest(cursor=cursor))]
    found = {change.key: change.HasField("ad") for page in pages for change in page.changes}
    return found, pages[0].reset, pages[-1].cursor


def test_an_update_changes_some_ads_or_replaces_them_all():
    store = AdStore()
    assert store.update(update(1, a={}, b={}), 0, 0)
    assert store.update(update(2, 1, removed=["a", "unknown"], c={}), 0, 0)
    assert names(store) == ["b", "c"]
    assert store.update(update(3, d={}), 0, 0)
    assert names(store) == ["d"]


def test_a_late_update_is_ignored_and_one_with_a_missing_base_is_asked_for_again():
    store = AdStore()
    assert not store.update(update(2, 1, a={}), 0, 0)
    store.update(update(1, incarnation=2, b={}), 0, 0)
    store.update(update(9, incarnation=1, old={}), 0, 0)
    assert not store.update(update(3, 2, incarnation=2, c={}), 0, 0)
    assert not store.update(update(2, 1, incarnation=3, c={}), 0, 0)
    assert names(store) == ["b"]


@pytest.mark.parametrize("text", ["{", "{}"])
def test_an_update_with_a_bad_ad_changes_nothing(text):
    store = AdStore()
    store.update(update(1, a={}), 0, 0)
    request = update(2, b={})
    request.ads["c"].json = text
    with pytest.raises(CondorletError, match="'c' from node1"):
        store.update(request, 0, 0)
    assert names(store) == ["a"]


def test_ads_expire_unless_renewed_and_must_then_be_sent_whole():
    store = AdStore()
    store.update(update(1, a={}), 0, 0)
    store.update(update(1, source="node2", b={}), 0, 0)
    store.update(update(2, 1, source="node2"), 20, 0)
    assert (store.expire("node1", 30), store.expire("node2", 30)) == (True, False)
    assert (names(store), store.expiry_of("node2")) == (["b"], 50)
    assert not store.update(update(2, 1), 31, 0)


def test_the_record_of_removals_is_bounded_and_too_old_a_version_is_refused():
    store = AdStore()
    for number in range(1, 9000):
        store.update(update(number, **{f"slot{number}": {}}), 0, 0)
    assert store.slots_changed_since(1) is None
    assert [change.key for change in store.slots_changed_since(store.version - 2)] == ["slot8998", "slot8999"]


def test_queries_select_by_type_constraint_and_limit_and_project():
    async def scenario():
        async with collector() as (service, _, _):
            double = parse("Cpus * 2")
            await service.update(update(1, **{f"s{n}": {"Cpus": n, "Double": double} for n in range(4)}))
            found = await find(service, "machine", constraint="Double > 1", projection=["double"], limit=2)
            assert [dict(ad.items()) for ad in found] == [{"Cpus": n, "Double": double} for n in (1, 2)]
            assert [ad.string("MyAddress") for ad in await find(service, "Collector")] == ["<here:1>"]
            assert len(await find(service, "", constraint="LastHeardFrom > 0")) == 5
            with pytest.raises(CondorletError, match="invalid constraint 'Cpus >'"):
                await find(service, constraint="Cpus >")

    asyncio.run(scenario())


def test_a_large_reply_comes_in_pages_that_show_one_moment():
    async def scenario():
        async with collector() as (service, _, _):
            await service.update(update(1, **{f"s{n}": {"Text": "x" * 10_000} for n in range(200)}))
            pages = []
            async for page in service.find(FindRequest(type="Machine")):
                pages.append(page)
                await service.update(update(2))
            assert sum(len(page.ads) for page in pages) == 200
            assert max(page.ByteSize() for page in pages) < 300_000

    asyncio.run(scenario())


def test_the_negotiator_is_given_only_the_slots_that_changed():
    async def scenario():
        async with collector() as (service, wakes, _), collector(incarnation=2) as (restarted, _, _):
            await service.update(update(1, a={}, b={}, c={}, daemon={"MyType": "StartD"}))
            await wakes.get()
            found, reset, cursor = await changes(service)
            assert (found, reset) == ({"a": True, "b": True, "c": True}, True)
            await service.update(update(2, a={}, b={"Cpus": 1}))
            found, reset, cursor = await changes(service, cursor)
            assert (found, reset) == ({"b": True, "c": False}, False)
            assert await changes(service, cursor) == ({}, False, cursor)
            assert (await changes(restarted, cursor))[:2] == ({}, True)

    asyncio.run(scenario())


def test_expiry_follows_liveness_time_and_wakes_the_negotiator():
    async def scenario():
        async with collector() as (service, wakes, clock):
            await service.update(update(1, lifetime=3600, a={}))
            await service.update(update(1, source="node2", lifetime=0.01, b={}))
            clock.advance(86400)
            while len(await find(service)) > 1:
                await wakes.get()
            assert [ad.string("Name") for ad in await find(service)] == ["a"]

    asyncio.run(scenario())

"""The negotiator's copy of the claims, kept up by updates."""

from condorlet.negotiator.snapshot import Snapshot
from condorlet.proto.schedd_pb2 import Claim, DemandRequest, MatchRequest, NodesGoneRequest, SlotMatch
from support.schedd import job, with_schedd


async def ask(schedd, snapshot):
    request = DemandRequest(epoch=snapshot.epoch, round=snapshot.round, known=snapshot.autoclusters)
    return [page async for page in schedd.schedd.demand(request)]


async def fetch(schedd, snapshot):
    """Returns the ids of the claims that were sent, and of those reported as ended."""
    snapshot.apply_demand(pages := await ask(schedd, snapshot))
    return [c.id for page in pages for c in page.claims], [id for page in pages for id in page.ended]


async def match(schedd, snapshot, *ids, **terms):
    (wanted,) = snapshot.autoclusters
    claims = [Claim(id=id, node="node1", slot="slot1@node1", **terms) for id in ids]
    matches = [SlotMatch(autocluster=wanted, claim=claim, address="node1:1") for claim in claims]
    await schedd.schedd.match(MatchRequest(epoch=snapshot.epoch, round=snapshot.round, matches=matches))


async def lose_the_node(schedd):
    await schedd.schedd.nodes_gone(NodesGoneRequest(nodes=["node1"]))


async def watching(schedd, jobs=5):
    await schedd.submit(job(count=jobs))
    await fetch(schedd, snapshot := Snapshot())
    return snapshot


@with_schedd()
async def test_a_claim_is_sent_when_it_begins_and_when_it_ends_and_never_between(schedd):
    snapshot = await watching(schedd)
    await match(schedd, snapshot, "a", "b")
    assert await fetch(schedd, snapshot) == (["a", "b"], [])
    version = snapshot.demand_version
    assert await fetch(schedd, snapshot) == ([], [])
    assert (list(snapshot.claims), snapshot.demand_version) == (["a", "b"], version)
    await lose_the_node(schedd)
    assert await fetch(schedd, snapshot) == ([], ["a", "b"])
    assert not snapshot.claims


@with_schedd()
async def test_an_autocluster_is_sent_only_when_it_changes(schedd):
    async def sent():
        snapshot.apply_demand(pages := await ask(schedd, snapshot))
        return [row.idle for page in pages for row in page.autoclusters]

    snapshot = await watching(schedd, 2)
    assert await sent() == []
    await match(schedd, snapshot, "a")
    assert await sent() == [1]
    await match(schedd, snapshot, "b")
    assert (await sent(), snapshot.autoclusters) == ([0], {})
    await lose_the_node(schedd)
    assert await sent() == [each.idle for each in snapshot.autoclusters.values()] == [2]


@with_schedd()
async def test_a_claim_that_came_and_went_between_cycles_is_not_sent(schedd):
    snapshot = await watching(schedd)
    await match(schedd, snapshot, "a")
    await lose_the_node(schedd)
    assert await fetch(schedd, snapshot) == ([], [])


@with_schedd()
async def test_all_claims_are_sent_after_a_reply_was_lost(schedd):
    snapshot = await watching(schedd)
    await match(schedd, snapshot, "a")
    await fetch(schedd, snapshot)
    await match(schedd, snapshot, "b")
    await ask(schedd, snapshot)
    assert await fetch(schedd, snapshot) == (["a", "b"], [])
    await lose_the_node(schedd)
    await ask(schedd, snapshot)
    await fetch(schedd, snapshot)
    assert not snapshot.claims


@with_schedd()
async def test_a_restarted_schedd_sends_the_claims_that_it_still_has(schedd):
    snapshot = await watching(schedd)
    await match(schedd, snapshot, "stored")
    await schedd.sync()
    await fetch(schedd, snapshot)
    await match(schedd, snapshot, "unanswered")
    await fetch(schedd, snapshot)
    await schedd.restart()
    assert await fetch(schedd, snapshot) == (["stored"], [])
    assert list(snapshot.claims) == ["stored"]


@with_schedd()
async def test_claims_are_paged_by_size(schedd):
    snapshot = await watching(schedd, 40)
    await match(schedd, snapshot, *map(str, range(40)), submitter="s" * 100_000)
    snapshot.apply_demand(pages := await ask(schedd, snapshot))
    assert len(snapshot.claims) == 40
    assert max(page.ByteSize() for page in pages) < 2 << 20

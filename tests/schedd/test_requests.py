"""Queries, actions, edits, and the site's rules for submits."""

import pytest

from condorlet.classad import decode, encode
from condorlet.model.query import jobs_in
from condorlet.proto.common_pb2 import JobId, Query
from condorlet.proto.schedd_pb2 import ActRequest, ActResult, JobQuery, Selection
from condorlet.runtime.rpc.errors import Refused
from support.schedd import job, with_schedd


async def ids(schedd, rpc, **request):
    jobs = await schedd._jobs(getattr(schedd.schedd, rpc)(JobQuery(**request)))
    return " ".join(f"{ad['ClusterId']}.{ad['ProcId']}" for ad in jobs)


@with_schedd()
async def test_a_selection_is_the_union_of_its_ids_clusters_and_owners(schedd):
    for owner in ("ann", "ann", 'b"ob', "ann"):
        await schedd.submit(job(count=2), owner=owner)
    selection = Selection(jobs=[JobId(cluster=4, proc=1), JobId(cluster=9)], clusters=[1], owners=['b"ob'])
    assert await ids(schedd, "queue", selection=selection) == "1.0 1.1 3.0 3.1 4.1"
    assert await ids(schedd, "queue", query=Query(constraint="ProcId == 1", limit=2)) == "1.1 2.1"


@with_schedd()
async def test_history_runs_backwards_unless_asked_and_stops_where_told(schedd):
    for _ in range(3):
        await schedd.submit(job())
    for cluster in (2, 1, 3):
        await schedd.act("REMOVE", cluster)
    assert await ids(schedd, "history") == "3.0 1.0 2.0"
    assert await ids(schedd, "history", forwards=True, selection=Selection(clusters=[1, 2])) == "2.0 1.0"
    assert await ids(schedd, "history", until="ClusterId == 2") == "3.0 1.0"


@with_schedd()
async def test_a_projection_brings_what_a_jobs_own_expression_reads(schedd):
    await schedd.submit("executable = /bin/true\n+Base = 7\n+Size = 1\nqueue\n+Size = Base * 2\nqueue")
    jobs = await schedd._jobs(schedd.schedd.queue(JobQuery(query=Query(projection=["Size"]))))
    assert [(ad.evaluate("Size"), "Cmd" in ad) for ad in jobs] == [(1, False), (14, False)]


@with_schedd()
async def test_a_long_queue_comes_in_pages_with_its_clusters_ad_once(schedd):
    await schedd.submit(job(count=4500))
    pages = [page async for page in schedd.schedd.queue(JobQuery())]
    assert len(pages) > 2
    assert [len(page.clusters) for page in pages] == [1] + [0] * (len(pages) - 1)
    assert [decode(j.ad.json)["ProcId"] for page in pages for j in page.jobs] == list(range(4500))


@with_schedd()
async def test_tables_give_the_same_jobs_as_single_ads(schedd):
    values = (
        ["1"] * 40
        + ['"a \\"b"'] * 40
        + ["Base + 1", '"é"', "2.5", "true", "undefined"]
        + ["$(Process)"] * 2100
    )
    varied = "+Base = 7\n+Size = $(v)\nqueue v from (\n" + "\n".join(values) + "\n)"
    await schedd.submit("executable = /bin/true\n" + varied)
    await schedd.submit(job(count=50))

    async def ask(takes_tables, **query):
        request = JobQuery(query=Query(**query), takes_tables=takes_tables)
        pages, clusters = [page async for page in schedd.schedd.queue(request)], {}
        ads = [encode(ad.flattened()) for page in pages for ad in jobs_in(page, clusters)]
        return ads, sum(bool(each.table) for page in pages for each in page.jobs)

    for query in ({}, {"limit": 30}, {"constraint": "ProcId % 2 == 0"}):
        for projection in (["Size", "ClusterId"], ["ProcId"]):
            singly, none = await ask(False, projection=projection, **query)
            in_tables, tables = await ask(True, projection=projection, **query)
            assert (in_tables, none) == (singly, 0)
            assert tables


@with_schedd()
async def test_each_action_says_how_it_went(schedd):
    await schedd.submit(job("leave_in_queue = true"))
    steps = ["RELEASE", "VACATE", "FORCE_REMOVE", "HOLD", "HOLD", "REMOVE", "REMOVE", "HOLD", "FORCE_REMOVE"]
    outcomes = [ActResult.Outcome.Name((await schedd.act(step, 1))[0]) for step in steps]
    wrong, done, again = "WRONG_STATUS", "DONE", "ALREADY_DONE"
    assert outcomes == [wrong, wrong, wrong, done, again, done, again, wrong, done]
    request = ActRequest(action="HOLD", selection=Selection(jobs=[JobId(cluster=1)]))
    assert [r.outcome async for page in schedd.schedd.act(request) for r in page.results] == [
        ActResult.NOT_FOUND
    ]


@with_schedd()
async def test_an_edit_that_touches_a_fixed_attribute_changes_nothing(schedd):
    await schedd.submit(job("request_memory = 100"))
    with pytest.raises(Refused, match="owner cannot be edited"):
        await schedd.edit(1, RequestMemory="5", owner='"root"')
    assert await schedd.values("RequestMemory Owner") == [100, "ann"]


@with_schedd("""
    JOB_TRANSFORM_NAMES = Pin
    JOB_TRANSFORM_Pin @=end
        REQUIREMENTS ProcId == 1
        SET Requirements $(MY.Requirements) && TARGET.Pinned
    @end
    SUBMIT_REQUIREMENT_NAMES = Few, Small
    SUBMIT_REQUIREMENT_Few = ProcId < 2
    SUBMIT_REQUIREMENT_Few_REASON = strcat("job ", ProcId, " is one too many")
    SUBMIT_REQUIREMENT_Small = RequestCpus < 2
    SUBMIT_REQUIREMENT_Small_IS_WARNING = true
""")
async def test_site_rules_apply_to_each_job_and_one_refusal_refuses_all(schedd):
    with pytest.raises(Refused, match="job 2 is one too many"):
        await schedd.submit(job(count=3))
    cluster = await schedd.submit(job("request_cpus = 2", count=2))
    assert ["Pinned" in str(ad["Requirements"]) for ad in await schedd.queue()] == [False, True]
    origins = {origin.clause: origin.source for origin in (await schedd.story(cluster, 1)).origins}
    assert origins["TARGET.Pinned"] == "JOB_TRANSFORM_Pin"


@with_schedd()
async def test_each_job_is_told_the_origins_of_its_own_lines(schedd):
    cluster = await schedd.submit("executable = /bin/true\nrequirements = A\nqueue\nrequirements = A\nqueue")
    for proc, line in enumerate(["job.sub:2", "job.sub:4"]):
        origins = (await schedd.story(cluster, proc)).origins
        assert {origin.clause: origin.source for origin in origins}["A"] == line


@pytest.mark.parametrize("items", ["true false", "false true"])
@with_schedd()
async def test_only_the_jobs_submitted_on_hold_count_a_hold(schedd, items):
    await schedd.submit(f"executable = /bin/true\nhold = $(Item)\nqueue in ({items})")
    assert {(ad["JobStatus"], ad.get("NumHolds")) for ad in await schedd.queue()} == {(5, 1), (1, None)}

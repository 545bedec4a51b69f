"""The negotiator with the real collector, schedd and startds, and the examples on them."""

import asyncio
from collections import Counter
from pathlib import Path

import pytest

from condorlet.classad import decode
from condorlet.errors import InputError
from condorlet.lang.config import from_text
from condorlet.proto.common_pb2 import JobId
from condorlet.proto.negotiator_pb2 import AccountEdit, AccountsRequest, Analysis, AnalyzeRequest
from support.local import BASE, LocalPool

EXAMPLES = Path(__file__).parents[2] / "examples" / "matchmaking"
SLEEP = "executable = /bin/sleep\narguments = 600\n"
RUNNING = "JobStatus == 2"


def in_a_pool(config="", nodes=1):
    def wrap(scenario):
        def test(tmp_path):
            async def run():
                async with LocalPool(tmp_path, config, nodes) as pool:
                    await scenario(pool)

            asyncio.run(run())

        return test

    return wrap


def example(name, nodes=1):
    return in_a_pool((EXAMPLES / f"{name}.conf").read_text(), nodes)


async def analyze(pool, cluster, proc=0):
    return await pool.negotiator.analyze(AnalyzeRequest(job=JobId(cluster=cluster, proc=proc)))


async def running(pool, attribute, jobs):
    return Counter(job.evaluate(attribute) for job in await pool.reach(RUNNING, jobs))


async def account(pool, name):
    ads = [decode(ad.json) async for page in pool.negotiator.accounts(AccountsRequest()) for ad in page.ads]
    return next(ad for ad in ads if ad.string("Name") == name)


@example("tiers")
async def test_the_tiers_example_evicts_the_lower_tier(pool):
    text = (EXAMPLES / "tiers.sub").read_text()
    await pool.submit(f"count = 2\n{text}")
    await pool.reach(RUNNING, 2)
    await pool.submit(f"tier = 10\n{text}")
    await pool.reach(f"{RUNNING} && Tier == 10")
    assert await running(pool, "Tier", 2) == {1: 1, 10: 1}
    (victim,) = await pool.queue("JobStatus == 1")
    assert (await analyze(pool, 1, victim.integer("ProcId"))).verdict == Analysis.BUSY
    assert (await pool.story(1, victim.integer("ProcId"))).events[-1].cause.rule == "RANK"


@example("affinity")
async def test_the_affinity_example_lends_each_unit_once(pool):
    await pool.submit(EXAMPLES / "affinity.sub")
    assert await running(pool, "AssignedAffinity", 2) == {"1,2": 1, "3,4": 1}
    assert "It needs 2 affinity, and slot1@node1 has 0 free." in (await analyze(pool, 1, 2)).summary


@example("quotas")
async def test_the_quotas_example_splits_the_node(pool):
    await pool.submit(EXAMPLES / "quotas.sub")
    assert await running(pool, "AcctGroup", 8) == {"physics": 6, "chemistry": 2}
    assert (await analyze(pool, 1, 7)).verdict == Analysis.QUOTA


@example("licences")
async def test_the_licences_example_runs_out_of_tokens(pool):
    await pool.submit(EXAMPLES / "licences.sub")
    await pool.reach(RUNNING, 2)
    assert "solver, and 4 of 5 are in use" in (await analyze(pool, 1, 3)).summary
    assert len(await pool.queue(RUNNING)) == 2


@example("idle", nodes=2)
async def test_the_idle_example_is_explained_and_runs_once_edited(pool):
    await pool.submit(EXAMPLES / "idle.sub")
    analysis = await analyze(pool, 1)
    assert analysis.hopeless
    assert 'TARGET.Project =?= "vip" (START)' in analysis.summary
    assert "RequestMemory = 8192; slots have Memory = 4096 or 32768" in analysis.summary
    origins = {condition.text: condition.origin for condition in analysis.conditions}
    assert origins['TARGET.OpSys == "LINUX"'].endswith(".sub:5")
    assert "because of request_memory" in origins["TARGET.Memory >= RequestMemory"]
    assert [(edit.name, edit.text) for edit in analysis.edits] == [("RequestMemory", "4096")]
    await pool.edit(1, RequestMemory="4096")
    await pool.finish(1)


@in_a_pool("NEGOTIATOR_INTERVAL = 1000000")
async def test_a_job_that_waits_for_a_time_starts_when_the_clock_gets_there(pool):
    await pool.submit("executable = /bin/true\nrequirements = time() > QDate + 3600\nqueue")
    analysis = await analyze(pool, 1)
    assert (analysis.verdict, analysis.hopeless) == (Analysis.NOT_YET, False)
    pool.clock.advance(3602)
    await pool.finish(1)


@in_a_pool("PRIORITY_HALFLIFE = 1000\nNUM_CPUS = 4")
async def test_usage_follows_pool_time_and_outlives_the_negotiator(pool):
    await pool.negotiator.edit_account(AccountEdit(name="ann@test", factor=10))
    await pool.submit(SLEEP + "request_cpus = 4\nqueue")
    await pool.reach(RUNNING)
    await account(pool, "ann@test")
    pool.clock.advance(1000)
    await pool.stop("negotiator")
    await pool.start("negotiator")
    ad = await account(pool, "ann@test")
    assert ad.number("Priority") == pytest.approx(22.5, rel=0.05)
    assert ad.number("WeightedAccumulatedUsage") >= 4000


@in_a_pool("NUM_CPUS = 2")
async def test_reused_claims_give_way_to_another_user(pool):
    pool.write("job.sh", "#!/bin/sh\nwhile [ ! -e @WORK@/go ]; do sleep 0.01; done\n")
    await pool.submit("executable = job.sh\nqueue 2")
    await pool.reach(RUNNING, 2)
    await pool.submit(SLEEP + "queue 2")
    await analyze(pool, await pool.submit(SLEEP + "queue 2", owner="bob"))
    pool.write("go", "")
    await pool.finish(1, 2)
    assert await running(pool, "Owner", 2) == {"ann": 1, "bob": 1}


@in_a_pool("NUM_CPUS = 4\nRANK = TARGET.Tier\nALLOW_PSLOT_PREEMPTION = true\nMaxJobRetirementTime = 500")
async def test_a_large_job_gathers_dynamic_slots_once_their_retirement_is_over(pool):
    await pool.submit(SLEEP + "queue 3")
    await pool.reach(RUNNING, 3)
    await pool.submit(SLEEP + "+Tier = 1\nrequest_cpus = 3\nqueue")

    async def waits_for_retirement():
        return "3 claimed slot(s): its job still has retirement time" in (await analyze(pool, 2)).summary

    await pool.until(waits_for_retirement)
    pool.clock.advance(502)
    await pool.reach(f"{RUNNING} && ClusterId == 2")
    assert await running(pool, "ClusterId", 2) == {1: 1, 2: 1}


@in_a_pool(
    "NUM_CPUS = 5\nRANK = TARGET.Tier\nALLOW_PSLOT_PREEMPTION = true\nMaxJobRetirementTime = 5000\n"
    "NEGOTIATOR_CONSIDER_EARLY_PREEMPTION = true\nNEGOTIATOR_PRE_JOB_RANK = 0"
)
async def test_room_kept_for_a_preempting_job_is_counted_once(pool):
    await pool.submit(SLEEP + "request_cpus = 2\nqueue")
    await pool.reach(RUNNING)
    await pool.submit(SLEEP + "+Tier = 1\nrequest_cpus = 4\nqueue")
    await pool.until(lambda: pool.slots('Activity == "Retiring"'))
    assert (await analyze(pool, 2)).verdict == Analysis.MATCHED
    await pool.finish(await pool.submit("executable = /bin/true\nqueue"))


@in_a_pool("X_LIMIT = 1")
async def test_new_settings_apply_at_once_and_bad_ones_are_refused(pool):
    await pool.submit(SLEEP + "concurrency_limits = x\nqueue 3")
    await pool.reach(RUNNING)
    with pytest.raises(InputError):
        pool.services["negotiator"].reconfigure(from_text(BASE + "X_LIMIT = 3\nPRIORITY_HALFLIFE = soon"))
    assert (await analyze(pool, 1, 2)).verdict == Analysis.LIMIT
    pool.services["negotiator"].reconfigure(from_text(BASE + "X_LIMIT = 3"))
    await pool.reach(RUNNING, 3)


@in_a_pool("node2.MEMORY = 65536", nodes=2)
async def test_no_job_is_given_up_while_a_restarted_collector_may_lack_nodes(pool):
    await pool.submit(SLEEP + "request_cpus = 4\nrequest_memory = 32GB\nqueue 2")
    await pool.reach(RUNNING)
    await pool.stop("collector")
    pool.cut_off.add("node2")
    await pool.start("collector")
    await pool.stop("node1")
    await pool.start("node1")
    await pool.until(pool.slots)
    analysis = await analyze(pool, 1, 1)
    assert (analysis.tally.rejected_by_job, analysis.hopeless) == (1, False)

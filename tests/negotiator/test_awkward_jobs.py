"""Jobs and policies that could stall the negotiator, hide from it, or keep it from coming to rest."""

import asyncio
import math

import pytest

from condorlet.lang.config import from_text
from condorlet.negotiator import service
from condorlet.proto.common_pb2 import JobId
from condorlet.proto.negotiator_pb2 import AccountEdit, Analysis, AnalyzeRequest
from support.local import BASE, LocalPool
from support.negotiating import START, ModelPool

SLEEP = "executable = /bin/sleep\narguments = 600\n"


@pytest.mark.parametrize(
    "start",
    [
        'eval("TARGET.Vip1")',
        'eval(strcat("Vip", SlotID))',
        'TARGET[strcat("Vip", SlotID)]',
        "eval(Rule)",
        'eval("eval(Rule)")',
    ],
)
def test_a_job_attribute_is_significant_if_a_slot_computes_its_name(start):
    pool = ModelPool()
    pool.node("node1", 4, Start=start, Rule='"TARGET.Vip1"')
    pool.plan()
    assert "vip1" in pool.matcher.significant


def test_a_knob_may_read_the_job_through_eval():
    pool = ModelPool('NEGOTIATOR_PRE_JOB_RANK = eval("TARGET.Home")\nNEGOTIATOR_JOB_CONSTRAINT = eval("Go")')
    assert {"home", "go"} <= pool.matcher.significant


def test_text_that_evaluates_itself_is_followed_only_so_far():
    pool = ModelPool()
    pool.node("node1", 4, Start='isError(eval(Again)) && isError(eval("1 +"))', Again='"eval(Again)"')
    pool.plan()
    assert "requirements" not in pool.matcher.significant


def test_a_start_that_reads_the_job_through_eval_lets_the_right_job_in(tmp_path):
    async def scenario():
        async with LocalPool(tmp_path, 'START = eval("TARGET.Vip =?= true")', 1) as pool:
            await pool.submit(SLEEP + "queue")
            cluster = await pool.submit("executable = /bin/true\n+Vip = true\nqueue")
            await pool.finish(cluster)

    asyncio.run(scenario())


def test_a_plan_is_made_again_if_time_may_raise_a_waiting_jobs_rank():
    pool = ModelPool()
    pool.node("node1", 1, Rank="TARGET.Urgent && time() - TARGET.QDate > 100")
    pool.submit(QDate=START, Urgent=False)
    pool.settle()
    assert pool.plan().expires == math.inf
    pool.submit(QDate=START, Urgent=True)
    assert pool.plan().expires == START + 60
    pool.now += 120
    assert pool.plan().matches


def test_a_plan_is_made_again_if_time_may_change_a_waiting_jobs_limits():
    pool = ModelPool("DAY_LIMIT = 0")
    pool.node("node1", 1)
    pool.submit(ConcurrencyLimits=f'time() > {START + 100} ? "" : "day"')
    assert pool.plan().expires == START + 60


def test_a_start_that_reads_the_time_does_not_make_a_busy_pool_plan_again():
    pool = ModelPool()
    pool.slot("node1", Start="time() > 0", Rank="TARGET.Tier")
    pool.submit(count=2)
    pool.settle()
    assert pool.plan().expires == math.inf


def test_a_rank_that_reads_the_slots_size_comes_to_rest():
    pool = ModelPool("ALLOW_PSLOT_PREEMPTION = true")
    pool.node("node1", 2, Rank="Memory")
    pool.submit(count=3)
    assert pool.settle() == {"ann": 2}
    assert not pool.evictions


def test_what_is_known_of_thousands_of_autoclusters_is_kept_from_plan_to_plan():
    pool = ModelPool()
    pool.node("node1", 1, Rank="TARGET.Size", Start="TARGET.Size < 0")
    for size in range(2100):
        pool.submit(Size=size)
    pool.plan()
    generation = pool.matcher.generation
    pool.plan()
    assert pool.matcher.generation == generation


def test_limits_too_long_to_send_with_each_claim_keep_only_their_own_job_idle():
    pool = ModelPool()
    pool.node("node1", 100)
    jobs = pool.submit(count=100, ConcurrencyLimits=f'"{"x" * 1_000_000}"')
    pool.submit("bob")
    assert pool.settle() == {"bob": 1}
    analysis = pool.analyze(jobs)
    assert analysis.hopeless
    assert "concurrency limits are longer than 1000 characters" in analysis.summary


@pytest.mark.parametrize("change", ["limit", "ceiling"])
def test_a_long_plan_lets_calls_in_and_is_dropped_if_they_change_the_rules(tmp_path, monkeypatch, change):
    async def scenario():
        async with LocalPool(tmp_path, "", 1) as pool:
            negotiator, planning, midway = pool.services["negotiator"], service.planning, asyncio.Event()
            go_on = asyncio.Event()

            def slow_planning(snapshot, *rest):
                result = yield from planning(snapshot, *rest)
                while result.matches and not go_on.is_set():
                    midway.set()
                    yield
                return result

            monkeypatch.setattr(service, "planning", slow_planning)
            await pool.submit(SLEEP + "concurrency_limits = x\nqueue 3")
            await midway.wait()
            if change == "limit":
                negotiator.reconfigure(from_text(BASE + "X_LIMIT = 1"))
            else:
                await negotiator.edit_account(AccountEdit(name="ann@test", ceiling=1))
            go_on.set()
            await pool.reach("JobStatus == 2")
            analysis = await pool.negotiator.analyze(AnalyzeRequest(job=JobId(cluster=1, proc=2)))
            assert analysis.verdict == (Analysis.LIMIT if change == "limit" else Analysis.QUOTA)

    asyncio.run(scenario())


def test_planning_can_pause_after_each_autocluster_that_it_judges(monkeypatch):
    pool = ModelPool()
    pool.node("node1", 2)
    pool.submit("bob", count=2)
    pool.settle()
    pool.node("node2", 1, Start=False)
    for size in range(50):
        pool.submit(RequestCpus=3 + size)
    judged, evaluate_fit = [0], service.Matcher.fit

    def counting(*arguments):
        judged[-1] += 1
        return evaluate_fit(*arguments)

    monkeypatch.setattr(service.Matcher, "fit", counting)
    for _ in pool.planning():
        judged.append(0)
    assert sum(judged) >= 150
    assert max(judged) <= 5

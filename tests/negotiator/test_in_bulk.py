"""Runs of equal matches are decided at once, and must come out as they would one by one."""

import os
import random
from collections import Counter

import pytest

from condorlet.negotiator.matching import placing, requests
from condorlet.negotiator.matching.matcher import Matcher
from condorlet.negotiator.matching.placing import Placer
from condorlet.negotiator.matching.search import IdleSearch
from support.negotiating import ModelPool

SEEDS = range(int(os.environ.get("CONDORLET_RANDOM_POOLS", "30")))
USERS = ("ann", "bob", "a.u", "a.sub.u", "b.u")
GROUPS = "GROUP_NAMES = a a.sub b\nGROUP_QUOTA_a = 40\nGROUP_QUOTA_a.sub = 9\nGROUP_QUOTA_b = 17\n"
KNOBS = (
    ("", "PREEMPTION_REQUIREMENTS = true", "PREEMPTION_REQUIREMENTS = true\nALLOW_PSLOT_PREEMPTION = true"),
    ("", GROUPS, GROUPS + "GROUP_ACCEPT_SURPLUS = true", GROUPS + "GROUP_AUTOREGROUP = true"),
    ("", "", *(f"NEGOTIATOR_PRE_JOB_RANK = {rank}" for rank in ("Cpus", "Cpus % 3", "0"))),
    ("", "x_LIMIT = 5", "x_LIMIT = 23"),
)


def history(seed):
    """Every decision in the life of a random pool."""
    dice = random.Random(seed)
    pool = ModelPool("\n".join(map(dice.choice, KNOBS)))
    pool.priority("ann", dice.choice([500, 1500]))
    pool.priority("bob", 500, ceiling=dice.choice([7, 1000]), floor=dice.choice([0, 5]))
    weight = dice.choice(["Cpus", "Cpus", "Cpus * 0.1", "Memory / 1000.0"])
    for number in range(dice.randint(4, 10)):
        policy = {"Rank": dice.choice([0, 0, 0, "TARGET.Tier"]), "SlotWeight": weight}
        if dice.random() < 0.7:
            pool.node(f"node{number}", dice.choice([5, 8, 8]), dice.choice([4096, 16384]), **policy)
        else:
            pool.static(4, f"node{number}", cpus=dice.randint(1, 2), **policy)
    for _ in range(4):
        pool.submit(
            dice.choice(USERS),
            dice.randint(5, 40),
            RequestCpus=dice.choice([1, 1, 2, "TARGET.Cpus > 4 ? 2 : 1"]),
            RequestMemory=dice.choice([128, 700]),
            Tier=dice.randint(0, 2),
            Rank=dice.choice([0, 0, "Memory", "-Memory"]),
            ConcurrencyLimits=dice.choice(['""', '""', '"x"', '"x:2"']),
        )
        plan = pool.negotiate()
        yield [(m.job.id, m.slot.name, m.group.name, m.fit, m.victims, m.regrouped) for m in plan.matches]
        yield plan.retire, plan.expires, plan.state.ledger.usage, plan.state.ledger.limit_usage
        pool.grant()
        for held in [held for held in pool.held.values() if dice.random() < 0.2]:
            pool.finish(held, linger=dice.random() < 0.5)
    yield pool.analyze(pool.jobs[-1])


@pytest.mark.parametrize("seed", SEEDS)
def test_decisions_in_bulk_are_those_made_one_job_at_a_time(seed, monkeypatch):
    in_bulk = list(history(seed))
    monkeypatch.setattr(Placer, "_repeat", lambda *_: iter(()))
    assert in_bulk == list(history(seed))


def count_calls(monkeypatch, calls, owner, name):
    original = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args: calls.update([name]) or original(*args))


def test_a_run_of_equal_matches_costs_a_step_for_each_slot_and_few_checks(monkeypatch):
    calls = Counter()
    count_calls(monkeypatch, calls, Placer, "_check")
    count_calls(monkeypatch, calls, IdleSearch, "peek")
    pool = ModelPool()
    for node in range(50):
        pool.node(f"node{node}", 8)
    for user in ("ann", "bob"):
        pool.submit(user, 1000)
    assert Counter(match.job.submitter for match in pool.plan().matches) == {"ann@test": 200, "bob@test": 200}
    assert calls["_check"] < 40
    assert calls["peek"] < 50 + 20


def test_a_random_rank_is_drawn_afresh_for_each_job():
    pool = ModelPool("NEGOTIATOR_PRE_JOB_RANK = random()")
    for node in range(20):
        pool.node(f"node{node}", 50)
    pool.submit(count=1000)
    assert len({match.slot for match in pool.plan().matches[:50]}) > 1


def test_with_no_idle_job_claims_are_still_held_to_their_limits_without_a_look_at_each_slot(monkeypatch):
    pool = ModelPool()
    pool.node("node1", 8)
    pool.submit(count=4)
    pool.settle()
    monkeypatch.delattr(placing.Inventory, "refresh")
    assert not pool.plan().retire
    pool.priority("ann", 500, ceiling=2)
    assert pool.plan().retire == sorted(pool.held)


def test_a_request_is_worked_out_once_for_all_the_slots_that_it_cannot_tell_apart(monkeypatch):
    calls = Counter()
    count_calls(monkeypatch, calls, requests, "request_of")
    pool = ModelPool()
    for node in range(5):
        pool.node(f"node{node}", 8, 4096 + node, ModifyRequestMemory="quantize(RequestMemory, {128})")
    pool.submit(count=40, RequestMemory=200)
    assert [dict(match.fit.size)["Memory"] for match in pool.plan().matches] == [256] * 40
    assert calls["request_of"] == 1


@pytest.mark.parametrize(
    ("slot", "job"),
    [
        ({}, {"RequestMemory": "100 * TARGET.Cpus"}),
        ({"Fair": "Each * Cpus"}, {"RequestMemory": "Fair", "Each": 100}),
        ({"Fair": "TARGET.Wish"}, {"RequestMemory": "TARGET.Fair", "Wish": "100 * TARGET.Cpus"}),
        ({"ModifyRequestMemory": "100 * TARGET.Cpus"}, {}),
        ({"ModifyRequestMemory": "Wish"}, {"Wish": "100 * Cpus"}),
        ({}, {"RequestMemory": 'eval("100 * TARGET.Cpus")'}),
    ],
)
def test_a_request_follows_what_is_left_of_the_slot_however_it_reads_that(slot, job):
    pool = ModelPool()
    pool.node("node1", 3, **slot)
    pool.submit(count=3, **job)
    assert [dict(match.fit.size)["Memory"] for match in pool.plan().matches] == [300, 200, 100]


def test_slots_that_round_differently_do_not_share_a_request():
    pool = ModelPool()
    pool.node("a", 1)
    pool.node("b", 1, ModifyRequestMemory="quantize(RequestMemory, {512})")
    pool.node("c", 1, ModifyRequestMemory=300)
    pool.submit(count=3)
    sizes = {match.slot.node: dict(match.fit.size)["Memory"] for match in pool.plan().matches}
    assert sizes == {"a": 128, "b": 512, "c": 300}


def test_a_job_that_reads_a_new_attribute_has_one_slot_of_each_new_shape_classified(monkeypatch):
    pool, calls = ModelPool(), Counter()
    for node in range(60):
        pool.slot(f"node{node}", Rack=node % 3)
    pool.plan()
    count_calls(monkeypatch, calls, Matcher, "_classify")
    pool.submit(count=60, Requirements="Rack == 1")
    assert [match.slot.ad["Rack"] for match in pool.plan().matches] == [1] * 20
    assert calls["_classify"] == 3

"""Which slot a job gets, when nobody else is in the way."""

import math

import pytest

from condorlet.negotiator.matching import matcher
from condorlet.proto.schedd_pb2 import Avoid
from support.negotiating import FITS, START, ModelPool


def test_both_sides_requirements_must_hold():
    pool = ModelPool()
    pool.slot("small", memory=100)
    pool.slot("fussy", Start='TARGET.Project == "vip"')
    pool.slot("good")
    jobs = pool.submit(count=3)
    pool.settle()
    assert pool.where(jobs) == ["slot1@good"]


def test_a_partitionable_slot_is_filled_in_one_cycle_and_no_further():
    pool = ModelPool()
    pool.node("node1", cpus=8, memory=1000, ModifyRequestMemory="quantize(RequestMemory, {128})")
    pool.submit(count=20, RequestMemory=200)
    sizes = [dict(match.fit.size)["Memory"] for match in pool.negotiate().matches]
    assert sizes == [256, 256, 256, 200]


@pytest.mark.parametrize("add", [lambda pool: pool.node("node1", 2), lambda pool: pool.static(2)])
def test_claims_that_no_ad_shows_yet_are_taken_off_their_slots(add):
    pool = ModelPool()
    add(pool)
    pool.submit()
    assert len(pool.negotiate().matches) == 1
    pool.submit(count=5)
    assert len(pool.negotiate().matches) == 1
    assert not pool.negotiate().matches


@pytest.mark.parametrize(
    ("wish", "matches"),
    [('stringListMember("b", TARGET.AssignedAffinity)', 3), ('member("b", TARGET.AvailableAffinity)', 2)],
)
def test_a_carved_unit_stays_assigned_but_is_no_longer_available(wish, matches):
    pool = ModelPool()
    units = {"AssignedAffinity": '"a,b,c"', "AvailableAffinity": '{"a", "b", "c"}'}
    pool.node("node1", 8, resources={"Affinity": 3}, **units)
    pool.submit(count=4, RequestAffinity=1, Requirements=wish)
    assert len(pool.negotiate().matches) == matches


@pytest.mark.parametrize(("rank", "node"), [("Speed", "b"), ("-TARGET.Speed", "a"), ("Speed == 5", "c")])
def test_job_rank_picks_among_slots_that_the_pool_ranks_equally(rank, node):
    pool = ModelPool("NEGOTIATOR_PRE_JOB_RANK = 0")
    for name, speed in (("a", 1), ("b", 9), ("c", 5)):
        pool.node(name, 4, Speed=speed)
    jobs = pool.submit(Rank=rank)
    pool.settle()
    assert pool.where(jobs) == [f"slot1@{node}"]


def test_pre_job_rank_beats_job_rank_which_beats_post_job_rank():
    pool = ModelPool("NEGOTIATOR_PRE_JOB_RANK = Pre\nNEGOTIATOR_POST_JOB_RANK = Post")
    for name, pre, own, post in (("a", 0, 9, 9), ("b", 1, 0, 9), ("c", 1, 1, 0), ("d", 1, 1, 1)):
        pool.slot(name, Pre=pre, Own=own, Post=post)
    pool.submit(count=4, Rank="Own")
    assert [match.slot.node for match in pool.negotiate().matches] == ["d", "c", "b", "a"]


def test_by_default_the_fullest_node_is_filled_first():
    pool = ModelPool()
    pool.node("big", 8)
    pool.node("small", 2)
    pool.submit(count=3)
    assert [match.slot.node for match in pool.negotiate().matches] == ["small", "small", "big"]


def test_ranks_are_evaluated_again_after_each_carve():
    pool = ModelPool("NEGOTIATOR_PRE_JOB_RANK = Cpus")
    pool.node("a", 4)
    pool.node("b", 4)
    pool.submit(count=4)
    assert [match.slot.node for match in pool.negotiate().matches] == ["a", "b", "a", "b"]


def test_the_pools_rank_may_read_the_job():
    pool = ModelPool("NEGOTIATOR_PRE_JOB_RANK = MY.Site == TARGET.Home")
    for site in "abc":
        pool.node(site, 4, Site=f'"{site}"')
    jobs = [pool.submit(Home=f'"{site}"') for site in "cb"]
    pool.settle()
    assert [pool.where(each) for each in jobs] == [["slot1@c"], ["slot1@b"]]
    assert "home" in pool.matcher.significant


def test_a_users_jobs_go_by_priority_and_then_by_age():
    pool = ModelPool()
    pool.static(4)
    for priority in (0, 5, -3, 5, 1):
        pool.submit(JobPrio=priority)
    assert [match.job.id for match in pool.negotiate().matches] == [2, 4, 5, 1]


def test_a_job_that_fits_nowhere_holds_up_no_other():
    pool = ModelPool()
    pool.node("node1", 2)
    pool.submit(RequestCpus=64, JobPrio=9)
    pool.submit(RequestMemory='"lots"', Requirements=True)
    pool.submit(count=2)
    assert [match.job.id for match in pool.negotiate().matches] == [3, 3]


def test_avoided_nodes_are_left_out_for_one_autocluster_or_all():
    pool = ModelPool()
    for name in "abc":
        pool.node(name, 1)
    first, second = pool.submit(count=3), pool.submit(count=3)
    pool.avoid = [Avoid(node="a"), Avoid(node="b", autocluster=first.id)]
    pool.settle()
    assert (pool.where(first), pool.where(second)) == (["slot1@c"], ["slot1@b"])


def test_slot_and_job_constraints_narrow_what_is_considered():
    pool = ModelPool(
        'NEGOTIATOR_SLOT_CONSTRAINT = Machine != "a"\nNEGOTIATOR_JOB_CONSTRAINT = Parked =!= true'
    )
    pool.node("a", 4)
    pool.node("b", 4)
    parked, other = pool.submit(Parked=True), pool.submit()
    pool.settle()
    assert (pool.where(parked), pool.where(other)) == ([], ["slot1@b"])
    assert "parked" in pool.matcher.significant


def test_a_new_job_can_tell_apart_slots_that_were_alike_so_far():
    pool = ModelPool()
    for name, colour in (("a", '"red"'), ("b", '"blue"')):
        pool.node(name, 4, Colour=colour, Nice='Colour == "blue" && TARGET.Polite')
    pool.submit()
    pool.settle()
    jobs = pool.submit(Requirements="TARGET.Nice", Polite=True)
    pool.settle()
    assert pool.where(jobs) == ["slot1@b"]
    assert "polite" in pool.matcher.significant


def test_values_that_python_confuses_are_told_apart():
    pool = ModelPool()
    for name, flag in (("a", 1), ("b", 1.0), ("c", True), ("d", "{1}"), ("e", "{true}")):
        pool.slot(name, Flag=flag)
    jobs = pool.submit(count=5, Requirements="Flag =?= true || (isList(Flag) && Flag[0] =?= true)")
    pool.settle()
    assert pool.where(jobs) == ["slot1@c", "slot1@e"]


def test_a_computed_name_may_read_any_attribute_of_a_slot():
    pool = ModelPool()
    pool.slot("a", Secret=1)
    pool.slot("b", Secret=2)
    jobs = pool.submit(count=2, Requirements='eval(strcat("TARGET.Sec", "ret")) == 2')
    pool.settle()
    assert pool.where(jobs) == ["slot1@b"]


@pytest.mark.parametrize("side", ["job", "slot"])
def test_the_plan_says_when_time_may_allow_a_match(side):
    pool, later = ModelPool(), f"time() >= {START + 500}"
    pool.node("node1", 1, Start=later if side == "slot" else True)
    pool.submit(Requirements=later if side == "job" else True)
    result = pool.negotiate()
    assert (result.matches, result.expires) == ([], START + 500)
    pool.now += 499
    assert pool.negotiate().expires == START + 500
    pool.now += 1
    assert len(pool.negotiate().matches) == 1


def test_a_match_that_time_has_closed_is_not_remembered():
    pool = ModelPool()
    pool.static(2, Start=f"time() < {START + 10}")
    pool.submit(count=2, ConcurrencyLimits='"x"')
    assert len(pool.plan().matches) == 2
    pool.now += 10
    result = pool.plan()
    assert (result.matches, result.expires) == ([], math.inf)


def test_autoclusters_are_matched_with_slot_shapes_and_only_once(monkeypatch):
    judged, evaluate_fit = [], matcher.evaluate_fit
    monkeypatch.setattr(
        matcher, "evaluate_fit", lambda *args, **kw: judged.append(1) or evaluate_fit(*args, **kw)
    )
    pool = ModelPool()
    for node in range(60):
        pool.static(5, f"node{node}", Kind=node % 3)
    for number in range(10):
        pool.submit(count=200, Requirements=f"{FITS} && Kind == {number}")
    assert len(pool.negotiate().matches) == 300
    assert len(judged) <= 3 * 10
    pool.settle()
    pool.finish(next(iter(pool.held.values())))
    judged.clear()
    assert len(pool.negotiate().matches) == 1
    assert not judged


ODD = ['real("NaN")', 'real("INF")', "-1", "1e300", '"text"', "{1}", "[a = 1]", "error", "undefined", "Self"]


@pytest.mark.parametrize("value", ODD)
def test_no_odd_value_in_a_job_or_slot_stops_others_from_matching(value):
    pool = ModelPool("GROUP_NAMES = g\nGROUP_ACCEPT_SURPLUS = true\nPREEMPTION_REQUIREMENTS = true")
    for name in ("SlotWeight", "Rank", "CurrentRank", "Start", "RetirementTimeRemaining"):
        pool.node(name, 2, Self="Self", **{name: value})
    pool.node("plain", 4, Plain=True)
    for name in ("RequestCpus", "RequestMemory", "Rank", "Requirements", "ConcurrencyLimits", "JobPrio"):
        odd = {"Self": "Self", "Requirements": "Plain =!= true", name: value}
        pool.submit(f"g.{name}", 1 if name == "Requirements" else 3, **odd)
    plain = pool.submit("g.plain", 3, Requirements="Plain")
    pool.settle()
    assert plain.idle == 0
    assert all(pool.analyze(jobs, reverse=True).summary for jobs in pool.jobs)

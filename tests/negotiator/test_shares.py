"""Fair share, group quotas and concurrency limits."""

import pytest

from condorlet.classad import ClassAd
from condorlet.errors import InputError
from condorlet.model.job_terms import limits_of
from condorlet.negotiator.groups import divide
from support.negotiating import ModelPool, settings_of

TWO_GROUPS = """
GROUP_NAMES = a, b
GROUP_QUOTA_DYNAMIC_a = 0.75
GROUP_QUOTA_DYNAMIC_b = 0.25
"""
LAB = """
GROUP_NAMES = lab, lab.x, lab.y, guests
GROUP_QUOTA_lab = 8
GROUP_QUOTA_DYNAMIC_lab.x = 0.25
GROUP_QUOTA_DYNAMIC_lab.y = 0.75
GROUP_QUOTA_guests = 4
GROUP_ACCEPT_SURPLUS_lab.x = True
"""


def pool_of(config, cpus, static=False):
    pool = ModelPool(config)
    pool.static(cpus) if static else pool.node("node1", cpus)
    return pool


@pytest.mark.parametrize("static", [False, True])
@pytest.mark.parametrize(
    ("priorities", "wanted", "expected"),
    [
        ((500, 1500), (8, 8), (6, 2)),
        ((500, 1000), (8, 8), (6, 2)),  # the better priority gets what does not divide
        ((500, 500.1), (8, 8), (4, 4)),
        ((500, 1500), (1, 8), (1, 7)),
        ((500, 5e9), (8, 8), (8, 0)),
        ((500, 5e9), (3, 8), (3, 5)),
    ],
)
def test_slots_are_shared_in_inverse_proportion_to_priority(static, priorities, wanted, expected):
    pool = pool_of("", 8, static)
    for user, priority, count in zip(("ann", "bob"), priorities, wanted, strict=True):
        pool.priority(user, priority)
        pool.submit(user, count)
    running = pool.settle()
    assert (running.get("ann", 0), running.get("bob", 0)) == expected


def test_shares_are_weighted_by_slot_weight():
    pool = pool_of("", 8)
    pool.submit("ann", 8, RequestCpus=2)
    pool.submit("bob", 8)
    assert pool.settle() == {"ann": 2, "bob": 4}


def test_slot_weight_may_be_any_expression():
    pool = ModelPool()
    pool.node("node1", 16, memory=8192, SlotWeight="Memory / 1024")
    pool.submit("ann", 8, RequestMemory=2048)
    pool.submit("bob", 8, RequestMemory=1024)
    assert pool.settle() == {"ann": 2, "bob": 4}


def test_a_job_larger_than_any_share_still_runs():
    pool = pool_of("", 8)
    for user in "abcdefghijklmnopqrst":
        pool.submit(user, RequestCpus=8)
    assert sum(pool.settle().values()) == 1


def test_a_floor_is_served_first_and_a_ceiling_is_never_passed():
    pool = pool_of("", 8)
    pool.priority("ann", 1, ceiling=4)
    pool.priority("bob", 1e6, floor=3)
    for user in ("ann", "bob", "cat"):
        pool.submit(user, 8)
    assert pool.settle() == {"ann": 4, "bob": 3, "cat": 1}


@pytest.mark.parametrize("static", [False, True])
@pytest.mark.parametrize(
    ("config", "cpus", "wanted", "expected"),
    [
        (TWO_GROUPS, 8, {"b.u": 8}, {"b.u": 2}),
        (TWO_GROUPS, 8, {"B.u": 8, "a.u": 8}, {"B.u": 2, "a.u": 6}),
        (TWO_GROUPS, 8, {"a.u": 8, "a.v": 8}, {"a.u": 3, "a.v": 3}),
        (TWO_GROUPS, 8, {"b": 8}, {"b": 8}),
        (TWO_GROUPS, 8, {"b.first.last": 8}, {"b.first.last": 2}),
        (TWO_GROUPS, 8, {"other": 8, "b.u": 8}, {"other": 6, "b.u": 2}),
        (TWO_GROUPS, 10, {"a.u": 10, "b.u": 10}, {"a.u": 7, "b.u": 2}),
        (TWO_GROUPS + "GROUP_ACCEPT_SURPLUS = true", 8, {"a.u": 3, "b.u": 8}, {"a.u": 3, "b.u": 5}),
        (TWO_GROUPS + "GROUP_ACCEPT_SURPLUS_b = true", 10, {"a.u": 10, "b.u": 10}, {"a.u": 7, "b.u": 3}),
        (TWO_GROUPS + "GROUP_AUTOREGROUP_b = true", 8, {"b.u": 8, "a.u": 1}, {"b.u": 7, "a.u": 1}),
        (TWO_GROUPS + "GROUP_QUOTA_DYNAMIC_b = 0.75", 8, {"a.u": 8, "b.u": 8}, {"a.u": 4, "b.u": 4}),
        (TWO_GROUPS + "GROUP_QUOTA_b = 4", 8, {"a.u": 8, "b.u": 8}, {"a.u": 3, "b.u": 4}),
        (TWO_GROUPS + "GROUP_QUOTA_a = 12\nGROUP_QUOTA_b = 4", 8, {"a.u": 8, "b.u": 8}, {"a.u": 6, "b.u": 2}),
        (TWO_GROUPS + "GROUP_QUOTA_a = 12\nGROUP_QUOTA_b = 4", 8, {"b.u": 8}, {"b.u": 4}),
        (
            TWO_GROUPS
            + "GROUP_QUOTA_a = 12\nGROUP_QUOTA_b = 4\nNEGOTIATOR_ALLOW_QUOTA_OVERSUBSCRIPTION = false",
            8,
            {"b.u": 8},
            {"b.u": 2},
        ),
        (LAB, 12, {"lab.x.u": 12, "lab.y.u": 3}, {"lab.x.u": 5, "lab.y.u": 3}),
        (LAB, 12, {"lab.y.u": 12}, {"lab.y.u": 6}),
        (LAB, 12, {"lab.u": 12, "lab.y.u": 12}, {"lab.u": 2, "lab.y.u": 6}),
        (
            LAB + "GROUP_ACCEPT_SURPLUS_lab = true",
            12,
            {"lab.x.u": 12, "guests.u": 1},
            {"lab.x.u": 11, "guests.u": 1},
        ),
    ],
)
def test_groups_get_their_quotas_and_the_surplus_that_they_accept(static, config, cpus, wanted, expected):
    pool = pool_of(config, cpus, static)
    for user, count in wanted.items():
        pool.submit(user, count)
    assert pool.settle() == expected


def test_quota_that_a_group_cannot_use_becomes_surplus():
    quotas = "GROUP_QUOTA_a = 4\nGROUP_QUOTA_b = 3\nGROUP_QUOTA_c = 1"
    pool = pool_of(
        "GROUP_NAMES = a b c\nGROUP_ACCEPT_SURPLUS = true\n" + quotas,
        8,
    )
    pool.submit("a.u", 8, Requirements=False)
    pool.submit("b.u", 8)
    pool.submit("c.u", 8)
    assert pool.settle() == {"b.u": 6, "c.u": 2}


@pytest.mark.parametrize("first", "ab")
def test_group_sort_expr_says_who_picks_first(first):
    pool = ModelPool(TWO_GROUPS + f'GROUP_SORT_EXPR = ifThenElse(AccountingGroup == "{first}", 1, 2)')
    pool.static(7)
    pool.slot("special", Special=True)
    for user in ("a.u", "b.u"):
        pool.submit(user, Requirements="Special")
    assert pool.settle() == {f"{first}.u": 1}


@pytest.mark.parametrize(
    ("limits", "expected"),
    [
        ("Solver:2", 2),
        ("other", 1),
        ("other:0.5", 2),
        ("db.a", 2),
        ("db.big", 3),
        ("solver,db.big", 3),
        ("shut", 0),
    ],
)
def test_concurrency_limits_are_never_passed(limits, expected):
    config = "SOLVER_LIMIT = 5\nSHUT_LIMIT = 0\ndb.big_LIMIT = 3\nCONCURRENCY_LIMIT_DEFAULT_db = 2\n"
    pool = pool_of(config + "CONCURRENCY_LIMIT_DEFAULT = 1", 12)
    for user in ("ann", "bob"):
        pool.submit(user, 6, ConcurrencyLimits=f'"{limits}"')
    assert sum(pool.settle().values()) == expected


def test_a_limit_expression_may_read_the_slot():
    pool = ModelPool("NET_A_LIMIT = 1\nNET_B_LIMIT = 2")
    pool.node("a", 4, Net='"a"')
    pool.node("b", 4, Net='"b"')
    jobs = pool.submit(count=8, ConcurrencyLimits='strcat("net_", TARGET.Net)')
    pool.settle()
    assert pool.where(jobs) == ["slot1@a", "slot1@b", "slot1@b"]


def test_odd_counts_in_a_limit_mean_one():
    job = ClassAd({"ConcurrencyLimits": "A:2, a b:-3,c:x d: e:nan"})
    assert limits_of(job, ClassAd(), 0) == {"a": 3, "b": 1, "c": 1, "d": 1, "e": 1}


@pytest.mark.parametrize(
    "line",
    ["GROUP_QUOTA_DYNAMIC_a = 40", "GROUP_QUOTA_a = -1", "PRIORITY_HALFLIFE = 0", "PREEMPTION_RANK = 1 +"],
)
def test_a_knob_that_cannot_be_used_is_refused_with_its_line(line):
    with pytest.raises(InputError, match=rf"<config>:3: .*{line.split()[0]}"):
        settings_of(f"GROUP_NAMES = a\n{line}")


def test_priority_factors_come_from_the_group_or_the_kind_of_user():
    settings = settings_of(LAB + "GROUP_PRIO_FACTOR_lab = 10\nACCOUNTANT_LOCAL_DOMAIN = test")
    names = ["lab.u@test", "lab", "lab.x.u@test", "u@test", "nice-user.u@test", "u@afar"]
    assert [settings.default_factor(name) for name in names] == [10, 10, 1000, 1000, 1e10, 1e7]


def test_weights_too_far_apart_to_add_up_are_still_divided():
    assert divide(8, [2, 9], [1e20, 1]) == [2, 6]

"""Which claims the schedd may go on reusing, and how a large job gets in among short ones."""

from support.negotiating import ModelPool

GROUPS = "GROUP_NAMES = a, b\nGROUP_QUOTA_a = 2\nGROUP_QUOTA_b = 2\nGROUP_ACCEPT_SURPLUS = true\n"


def busy_pool(config="", user="ann", **job):
    pool = ModelPool(config)
    pool.node("node1", 4)
    pool.submit(user, 100, **job)
    pool.settle()
    return pool


def retired_of(pool):
    return sorted(held.jobs.user for id, held in pool.held.items() if id in pool.retired)


def end_one(pool, spare=()):
    pool.finish(next(held for held in pool.held.values() if held not in spare))
    pool.settle()


def test_nothing_is_retired_while_nobody_else_waits():
    assert not busy_pool().retired


def test_nothing_is_retired_while_shares_are_fair():
    pool = ModelPool()
    pool.node("node1", 8)
    pool.priority("bob", 1500)
    pool.submit("ann", 100)
    pool.submit("bob", 100)
    assert pool.settle() == {"ann": 6, "bob": 2}
    assert not pool.retired


def test_a_holder_over_its_share_gives_way_as_its_jobs_end():
    pool = busy_pool()
    pool.submit("bob", 100)
    pool.settle()
    assert retired_of(pool) == ["ann"] * 4
    for _ in range(4):
        end_one(pool)
    assert (pool.running(), retired_of(pool)) == ({"ann": 2, "bob": 2}, [])


def test_a_waiting_job_that_could_not_use_the_slot_retires_nothing():
    pool = busy_pool()
    pool.submit("bob", RequestCpus=64)
    pool.settle()
    assert not pool.retired


def test_a_group_gives_back_surplus_when_its_owner_wants_it():
    pool = busy_pool(GROUPS, "a.u")
    pool.priority("b.u", 1e9)
    pool.submit("b.u", 100)
    pool.settle()
    assert retired_of(pool) == ["a.u"] * 4


def test_the_holder_of_a_full_limit_gives_way_though_slots_are_free():
    pool = busy_pool("X_LIMIT = 2", ConcurrencyLimits='"x"')
    pool.submit("ann", 1)
    pool.submit("bob", ConcurrencyLimits='"x"')
    pool.settle()
    assert [dict(pool.held[id].claim.limits) for id in pool.retired] == [{"x": 1}] * 2


def test_claims_over_a_quota_that_has_shrunk_are_retired():
    pool = ModelPool("GROUP_NAMES = a\nGROUP_QUOTA_DYNAMIC_a = 0.5")
    pool.node("node1", 4)
    spare = pool.node("node2", 4, Start=False)
    pool.submit("a.u", 100)
    assert (pool.settle(), pool.retired) == ({"a.u": 4}, set())
    del pool.slots[spare]
    pool.settle()
    assert retired_of(pool) == ["a.u"] * 4


def test_room_is_kept_for_another_users_large_job_while_short_ones_end():
    pool = busy_pool()
    pool.priority("ann", 600)
    pool.submit("bob", RequestCpus=4)
    pool.settle()
    for _ in range(4):
        pool.now += 4
        end_one(pool)
    assert pool.running() == {"bob": 1}


def test_a_users_own_small_jobs_do_not_starve_the_large_one_ahead_of_them():
    pool = busy_pool()
    large = pool.submit("ann", RequestCpus=3, JobPrio=1)
    pool.settle()
    for _ in range(3):
        end_one(pool)
    assert large.idle == 0


def test_room_is_not_kept_for_long_and_not_again_behind_a_long_job():
    pool = busy_pool()
    pool.priority("ann", 600)
    pool.submit("bob", RequestCpus=4)
    pool.settle()
    long = [next(iter(pool.held.values()))]
    for _ in range(3):
        end_one(pool, long)
    assert (pool.running(), pool.plan().expires) == ({"ann": 1}, pool.now + 5)
    pool.now += 5
    assert pool.settle() == {"ann": 4}
    end_one(pool, long)
    assert pool.running() == {"ann": 4}


def test_a_small_job_passes_a_large_one_at_once_when_nothing_is_ending():
    pool = ModelPool()
    pool.node("node1", 4)
    pool.submit("ann", 3)
    pool.settle()
    pool.submit("bob", RequestCpus=4)
    pool.settle()
    pool.submit("ann")
    assert pool.settle() == {"ann": 4}

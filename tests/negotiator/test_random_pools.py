"""What must hold in any pool, checked on seeded random ones by code that shares nothing with the planner."""

import os
import random
from collections import Counter
from dataclasses import replace

import pytest

from condorlet.classad import ClassAd, symmetric_match
from condorlet.negotiator.matching.matcher import Matcher
from condorlet.proto.schedd_pb2 import Claim
from support.negotiating import FITS, ModelPool

SEEDS = range(int(os.environ.get("CONDORLET_RANDOM_POOLS", "60")))
USERS = ("ann", "bob", "a.u", "a.v", "a.sub.u", "b.u")
POLICIES = (
    "false",
    "true",
    "RemoteUserPrio > SubmitterUserPrio * 1.2",
    "RemoteGroupResourcesInUse > RemoteGroupQuota",
)


class RandomPool(ModelPool):
    def __init__(self, seed):
        self.dice = dice = random.Random(seed)
        self.limits = {"x": dice.randint(0, 6), "y": dice.randint(1, 3)}
        self.quotas = {"a": dice.randint(0, 12), "a.sub": dice.randint(0, 4), "b": dice.randint(1, 8)}
        self.quotas = self.quotas if dice.random() < 0.6 else {}
        self.surplus = {group: dice.random() < 0.4 for group in self.quotas}
        lines = [f"{name}_LIMIT = {limit}" for name, limit in self.limits.items()]
        lines += [
            f"GROUP_QUOTA_{g} = {quota}\nGROUP_ACCEPT_SURPLUS_{g} = {self.surplus[g]}"
            for g, quota in self.quotas.items()
        ]
        lines += [
            f"GROUP_NAMES = {' '.join(self.quotas)}",
            f"PREEMPTION_REQUIREMENTS = {dice.choice(POLICIES)}",
        ]
        super().__init__("\n".join([*lines, f"ALLOW_PSLOT_PREEMPTION = {dice.random() < 0.5}"]))
        for user in USERS:
            self.priority(user, dice.choice([500, 500, 510, 1500, 1e6]))
        for number in range(dice.randint(1, 4)):
            policy = {
                "Rank": dice.choice([0, 0, "TARGET.Tier", "-TARGET.Tier"]),
                "Start": dice.choice([True, True, "TARGET.Tier > 0"]),
                "Colour": dice.randint(0, 1),
            }
            if dice.random() < 0.6:
                self.node(f"node{number}", dice.randint(1, 8), dice.choice([1024, 4096]), **policy)
            else:
                self.static(dice.randint(1, 3), f"node{number}", cpus=dice.randint(1, 2), **policy)

    def stir(self):
        """Jobs come and go, and the slot ads may lag behind."""
        dice = self.dice
        for _ in range(dice.randint(0, 2)):
            self.submit(
                dice.choice(USERS),
                dice.randint(1, 6),
                RequestCpus=dice.choice([1, 1, 1, 2, 4]),
                RequestMemory=dice.choice([128, 512, 2048]),
                Tier=dice.randint(0, 2),
                JobPrio=dice.randint(0, 1),
                Requirements=FITS + dice.choice(["", "", " && Colour == 1"]),
                ConcurrencyLimits=dice.choice(['""', '""', '"x"', '"x:2,y"']),
            )
        for held in [held for held in self.held.values() if held.shown and dice.random() < 0.15]:
            self.finish(held, linger=dice.random() < 0.5)
        if dice.random() < 0.6:
            self.grant()

    def room(self, name, claims):
        slot = self.slots[name]
        mine = [claim for claim in claims if claim.slot == name]
        if not slot.boolean("PartitionableSlot"):
            return {"Cpus": slot.number("Cpus") * (1 - len(mine)), "Memory": slot.number("Memory")}
        return {r: slot.number(r) - sum(claim.resources[r] for claim in mine) for r in ("Cpus", "Memory")}

    def excesses(self, claims):
        tokens = sum((Counter(dict(claim.limits)) for claim in claims), Counter())
        found = [name for name, limit in self.limits.items() if tokens[name] > limit]
        for group, quota in self.quotas.items():
            used = sum(claim.weight for claim in claims if claim.submitter.startswith(f"{group}."))
            found += [group] if used > quota and not self.surplus[group] else []
        return found + [name for name in self.slots if min(self.room(name, claims).values()) < 0]

    def possible_moments(self):
        """The claims that may be running at once, as any of the preemptions under way is carried out."""
        claims = [held.claim for held in self.held.values()]
        underway = [claim for claim in claims if any(victim in self.held for victim in claim.preempts)]
        for chance in (0, 0.5, 1):
            done = [claim for claim in underway if self.dice.random() < chance]
            absent = {v for claim in done for v in claim.preempts} | {c.id for c in underway if c not in done}
            yield [claim for claim in claims if claim.id not in absent]


@pytest.fixture(params=SEEDS)
def pool(request):
    return RandomPool(request.param)


def check_nothing_is_exceeded(pool):
    for claims in pool.possible_moments():
        assert not pool.excesses(claims)
    victims = [v for held in pool.held.values() for v in held.claim.preempts if v in pool.held]
    assert len(victims) == len(set(victims))
    for held in pool.held.values():
        assert symmetric_match(held.jobs.ad, pool.slots[held.claim.slot])


def check_no_job_waits_beside_a_slot_that_it_may_have(pool):
    claims = [held.claim for held in pool.held.values()]
    for jobs in (jobs for jobs in pool.jobs if jobs.idle):
        for name, slot in pool.slots.items():
            if symmetric_match(jobs.ad, ClassAd(pool.room(name, claims), slot)):
                cpus = (
                    jobs.ad.number("RequestCpus")
                    if slot.boolean("PartitionableSlot")
                    else slot.number("Cpus")
                )
                limits = {"": {}, "x": {"x": 1}, "x:2,y": {"x": 2, "y": 1}}[
                    jobs.ad.string("ConcurrencyLimits")
                ]
                one_more = Claim(submitter=jobs.user, weight=cpus, limits=limits)
                assert pool.excesses([*claims, one_more]), f"class {jobs.id} could run in {name}"


def check_every_eviction_was_allowed(pool):
    for victim, winner in pool.evictions:
        assert winner.rank >= victim.rank
        if winner.rank == victim.rank:
            assert pool.settings.priority_preemption
            assert winner.jobs.user != victim.jobs.user


def test_no_slot_quota_or_limit_is_exceeded_no_slot_is_wasted_and_preemption_comes_to_rest(pool):
    for _ in range(8):
        pool.stir()
        pool.negotiate()
        check_nothing_is_exceeded(pool)
    pool.settle()
    pool.now += pool.settings.min_interval
    pool.settle()
    check_nothing_is_exceeded(pool)
    check_no_job_waits_beside_a_slot_that_it_may_have(pool)
    check_every_eviction_was_allowed(pool)
    for jobs in (jobs for jobs in pool.jobs if jobs.idle):
        check_hopeless_means_that_an_empty_pool_would_not_do(pool, jobs)


def test_a_plan_that_builds_on_the_last_inventory_is_the_one_made_from_scratch(pool):
    for _ in range(12):
        pool.stir()
        pool.now += pool.dice.choice([0, 0, pool.settings.min_interval])
        if pool.dice.random() < 0.3:
            pool.plan()  # as for an analysis: nobody acts on it
        expected, got = pool.plan_from_scratch(), pool.negotiate()
        assert (got.matches, got.retire, got.expires) == (expected.matches, expected.retire, expected.expires)


def check_hopeless_means_that_an_empty_pool_would_not_do(pool, jobs):
    empty = ModelPool()
    empty.settings, empty.matcher, empty.slots = pool.settings, Matcher(pool.settings), pool.slots
    empty.jobs = [replace(jobs, id=1, idle=1)]
    assert pool.analyze(jobs).hopeless == (not empty.settle())

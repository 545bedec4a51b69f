"""A simulated job costs the same however long the queue and however large the pool. Calls are counted."""

import cProfile
import itertools

import pytest

from condorlet.model.outcomes import Runs
from support.simulated import Simulated


@pytest.fixture
def consistent_schedd():
    """Switched off, since it reads the whole queue at each commit."""


def calls_in(work):
    with cProfile.Profile() as profile:
        work()
    return sum(entry.callcount for entry in profile.getstats())


def test_the_calls_that_a_waiting_job_costs_grow_with_neither_the_queue_nor_the_pool():
    def cost(nodes, waiting):
        with Simulated("NUM_CPUS = 4", nodes) as pool:
            pool.submit("", Runs(days=9), count=4 * (nodes - 1))
            for size in (1, 2, 3, 4):
                pool.submit(f"request_memory = {size}G", Runs(hours=1), count=waiting // 4)
            pool.advance(1.5 * 3600)
            calls = calls_in(lambda: pool.run_to(pool.now() + 4 * 3600))
            assert len(pool.history()) == 20
            return calls

    cost(2, 120)  # the first run has expressions compiled
    assert cost(20, 4000) < 1.1 * cost(2, 120)


@pytest.mark.parametrize(("jump", "most"), [("run_to", 1.1), ("advance", 1.25)])
def test_the_calls_that_a_job_submitted_alone_costs_do_not_grow_with_the_pool(jump, most):
    def cost(nodes):
        def one_at_a_time():
            for size in itertools.islice(itertools.cycle((1, 2, 3)), 6):
                pool.client.submit(pool.describe(f"request_memory = {size}G"), [Runs(hours=1)])
                pool.run_to(pool.now() + 4000) if jump == "run_to" else pool.advance(4000)

        with Simulated("NUM_CPUS = 4", nodes) as pool:
            pool.submit("", Runs(days=9), count=4 * (nodes - 1))
            one_at_a_time()
            calls = calls_in(one_at_a_time)
            assert len(pool.history()) == 12
            return calls

    assert cost(20) < most * cost(2)

"""Real pools for any test that asks for one. They share one Ray with those of `condor_pool`."""

import contextlib
import itertools

import pytest


@pytest.fixture(scope="session")
def ray_host():
    from condorlet.testing.hosting import shared_host

    with shared_host(nodes=2) as host:
        yield host


@pytest.fixture
def start_pool(ray_host, tmp_path):
    """`start_pool(config="", nodes=1)` gives a new, running `support.pools.Pool`, stopped after the test."""
    from support.pools import Pool

    numbers = itertools.count(1)
    with contextlib.ExitStack() as stack:

        def start(config="", nodes=1):
            pool = Pool(tmp_path / str(next(numbers)), config)
            stack.callback(pool.stop)
            pool.start(ray_host, nodes)
            return pool

        yield start


@pytest.fixture
def pool(start_pool):
    """A pool of one node, with 4 CPUs and 16 GB."""
    return start_pool()

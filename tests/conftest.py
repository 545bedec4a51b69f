"""Real pools for any test that asks for one. They share one Ray with those of `condor_pool`."""

import contextlib
import itertools
import signal
import sys

import pytest


@pytest.fixture(autouse=True, scope="session")
def signals_are_heeded():
    """Under nohup, or in a script's background, the programs that tests signal would inherit SIG_IGN."""
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        if signal.getsignal(number) is signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.fixture(autouse=True)
def consistent_schedd():
    """Fails a test in which a schedd of this process found its own state inconsistent."""
    from support.validation import validating

    with validating() as faults:
        yield faults
    assert faults[:5] == []


@pytest.fixture(autouse=True)
def no_shadow_is_left():
    """A shadow that still has jobs would wait for its head for a month."""
    yield
    while (access := sys.modules.get("support.access")) and access.PEOPLE:
        access.PEOPLE.pop().end_shadows()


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


@pytest.fixture
def start_head(ray_host, tmp_path):
    """`start_head(config="", nodes=0)` gives a running `support.shared.Head`, stopped with its workers."""
    from support.shared import Head

    numbers = itertools.count(1)
    with contextlib.ExitStack() as stack:

        def start(config="", nodes=0, host="127.0.0.1"):
            head = Head(ray_host, tmp_path / f"head{next(numbers)}", config, host)
            stack.callback(head.close)
            head.up("--nodes", nodes)
            return head

        yield start


@pytest.fixture
def head(start_head):
    """The head of a shared pool on loopback, with no node until a worker joins."""
    return start_head()

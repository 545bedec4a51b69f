"""What an order still stops when daemons die, or other orders come, while it waits for jobs."""

import asyncio
from types import SimpleNamespace

import pytest

from condorlet.pool.supervisor.master import ManagedDaemon
from condorlet.pool.supervisor.switching import Shutdown
from condorlet.proto.common_pb2 import Retirement


class Master:
    def __init__(self, *names):
        actors, port = SimpleNamespace(take=str), SimpleNamespace(address="", nearest="")
        self.daemons = {name: ManagedDaemon(name, actors, port, None) for name in names}
        self.stopped = []

    def order(self, action):
        for daemon in self.daemons.values():
            daemon.serving, daemon.is_off = True, action == "off"
        return Shutdown(self, action, list(self.daemons.values()))

    async def turn_off(self, names):
        self.stopped += names


@pytest.mark.parametrize(("action", "due"), [("off", 2), ("exit", 2), ("restart", 1)])
def test_a_daemon_that_dies_and_comes_back_meanwhile_is_spared_only_a_restart(action, due):
    master = Master("node1", "node2")
    shutdown = master.order(action)
    master.daemons["node2"].starts += 1
    asyncio.run(shutdown.turn_off())
    assert master.stopped == ["node1", "node2"][:due]


def test_a_node_that_later_orders_have_started_anew_or_that_is_lost_is_left_alone():
    master = Master("schedd", "node1", "node2", "node3")
    shutdown = master.order("off")
    master.order("on")
    master.daemons["node2"].starts += 1
    del master.daemons["node3"]
    asyncio.run(shutdown.turn_off())
    assert master.stopped == ["node1", "schedd"]


@pytest.mark.parametrize(("manner", "unasked"), [("peaceful", 0), ("graceful", 1)])
def test_only_a_peaceful_order_waits_until_the_schedd_has_the_last_results(manner, unasked):
    answers = [Retirement(), Retirement(has_reports=True), Retirement(jobs=1)]

    async def retire(_request):
        return answers.pop()

    network = SimpleNamespace(connect=lambda *_: SimpleNamespace(retire=retire))
    asyncio.run(Master("node1").order("off").await_jobs(manner, network, None))
    assert len(answers) == unasked

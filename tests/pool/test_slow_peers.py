"""Starts and stops whose other side is a few seconds late."""

import asyncio
import concurrent.futures
import contextlib
import threading
from types import SimpleNamespace

import grpc
import pytest

from condorlet import __version__
from condorlet.pool.daemons.ports import HeldPort
from condorlet.pool.membership import head_client
from condorlet.pool.ray import cluster
from condorlet.pool.supervisor import cluster_head
from condorlet.proto.internal.membership_pb2 import CheckInReply
from condorlet.proto.text import to_field
from condorlet.runtime.rpc.errors import Unavailable
from condorlet.runtime.rpc.peers import GrpcNetwork
from condorlet.runtime.rpc.security import Private
from condorlet.runtime.rpc.server import serve
from support.startd import run_on_virtual_time


def network_with(**calls):
    return SimpleNamespace(connect=lambda *_: SimpleNamespace(**calls))


@pytest.mark.parametrize(
    ("starting", "failures", "verdict"), [(True, 2, ""), (True, 99, "no answer"), (False, 1, "no answer")]
)
def test_one_missed_call_back_does_not_end_a_workers_start(monkeypatch, starting, failures, verdict):
    causes = iter(["no answer"] * failures)

    async def check_in(_):
        return CheckInReply(version=__version__, unreachable=next(causes, ""))

    monkeypatch.setattr(head_client, "GrpcNetwork", lambda _: network_with(check_in=check_in))
    reply = asyncio.run(head_client.HeadClient("head:9618", None).check_in("worker:1", starting=starting))
    assert reply.unreachable == verdict


@pytest.mark.parametrize(("lingers", "is_gone"), [(0, True), (20, True), (3600, False)])
def test_a_startd_that_outlives_its_raylet_for_a_while_is_still_seen_to_go(lingers, is_gone):
    async def check(_):
        if asyncio.get_running_loop().time() > lingers:
            raise Unavailable("no answer")
        return ""

    async def watch():
        found = await cluster_head.stops_answering(SimpleNamespace(check_health=check), "node:1")
        return found, asyncio.get_running_loop().time() > lingers

    assert run_on_virtual_time(watch()) == (is_gone, is_gone)


class _WantsAToken(grpc.GenericRpcHandler):
    def service(self, _):
        return grpc.unary_unary_rpc_method_handler(
            lambda _, context: context.abort(grpc.StatusCode.UNAUTHENTICATED, "no token")
        )


def test_a_ray_that_is_slow_to_answer_is_not_called_something_else():
    """Until it is started, a gRPC server takes connections and says nothing, as a stalled one does."""
    with concurrent.futures.ThreadPoolExecutor(1) as threads:
        server = grpc.server(threads, [_WantsAToken()])
        address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
        (late := threading.Timer(2.5, server.start)).start()
        try:
            cluster._require_tokens(address)
        finally:
            late.join()
            server.stop(None).wait()


@pytest.mark.parametrize("has_sockets", [True, False])
def test_a_daemon_on_this_machine_is_found_by_the_first_call_after_it_listens(tmp_path, has_sockets):
    """A settle gives a step that has failed one more try, which must not get the verdict of the last."""

    async def scenario(address):
        async with contextlib.AsyncExitStack() as stack:
            network = GrpcNetwork(security.credentials_for)
            stack.push_async_callback(network.close)
            for _ in range(3):
                with pytest.raises(Unavailable):
                    await network.check_health(address)
            server = await serve(address, security, {})
            stack.push_async_callback(server.stop, None)
            assert await network.check_health(address) == ""

    security = Private("secret", str(tmp_path) if has_sockets else "")
    with contextlib.closing(HeldPort()) as port:
        asyncio.run(scenario(port.address))


@pytest.mark.parametrize("cause", ["no room in caf\udce9", "é" * 5000], ids=["latin-1", "long"])
def test_the_health_check_carries_the_cause_for_as_long_as_it_lasts(cause):
    async def scenario(address):
        causes = iter([to_field(cause), ""])
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback((network := GrpcNetwork(security.credentials_for)).close)
            stack.push_async_callback((await serve(address, security, {}, causes.__next__)).stop, None)
            return [await network.check_health(address) for _ in range(2)]

    security = Private("secret")
    with contextlib.closing(HeldPort()) as port:
        assert asyncio.run(scenario(port.address)) == [cause[:1200], ""]

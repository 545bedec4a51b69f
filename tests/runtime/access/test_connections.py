"""The bounds on connections, at servers of our own on loopback."""

import asyncio
import contextlib
import select
import socket

import grpc
import pytest

from condorlet.proto.common_pb2 import Empty
from condorlet.runtime.rpc import wire
from condorlet.runtime.rpc.connections import BoundedListener, Limits, to_close
from support.access import Doorman

WHO_AM_I = "/condorlet.v1.Access/WhoAmI"


@pytest.fixture
def door(tmp_path, monkeypatch):
    monkeypatch.setattr(Limits, "here", lambda: Limits(total=40, per_name=3, strangers=5))
    monkeypatch.setattr("condorlet.runtime.rpc.connections._SWEEP_EVERY", 0.02)
    with Doorman(tmp_path / "secrets").on_duty() as door:
        yield door


@pytest.fixture
def stack():
    with contextlib.ExitStack() as stack:
        yield stack


def channel(door, token):
    return wire.channel(grpc, door.address, token.to_head())


def call(channel, token):
    channel.unary_unary(WHO_AM_I)(Empty().SerializeToString(), metadata=wire.metadata(token.text))


def idle(stack, door, count, source="127.0.0.2"):
    host, _, port = door.address.rpartition(":")
    return [
        stack.enter_context(socket.create_connection((host, port), 10, (source, 0))) for _ in range(count)
    ]


def is_closed(connection, patience=10):
    return bool(select.select([connection], [], [], patience)[0])


def test_the_host_with_most_connections_loses_its_oldest():
    peers = [("a", 1), ("b", 1), ("b", 2), ("b", 3), ("c", 1), ("b", 4)]
    assert to_close(peers, 6) == to_close(peers, 9) == []
    assert to_close(peers, 3) == [("b", 1), ("b", 2), ("b", 3)]
    assert to_close(peers, 2)[-1] == ("a", 1)


def test_idle_strangers_displace_each_other_and_never_a_member(door, stack):
    token = door.token("ann")
    call(kept := stack.enter_context(channel(door, token)), token)
    states = []
    kept.subscribe(states.append)
    (bystander,) = idle(stack, door, 1, "127.0.0.3")
    for _ in range(4):  # more in all than the server would hold
        strangers = idle(stack, door, 20)
        while len(strangers) > 4:
            closed = select.select(strangers, [], [], 10)[0]
            assert closed
            strangers = [each for each in strangers if each not in closed]
    with channel(door, token) as new:
        call(new, token)
    assert not is_closed(bystander, 0) and set(states) == {grpc.ChannelConnectivity.READY}
    kept.unsubscribe(states.append)


def test_a_persons_connections_are_bounded_until_one_closes(door, stack):
    ann, bob = door.token("ann"), door.token("bob")
    first, *others, extra = [stack.enter_context(channel(door, ann)) for _ in range(4)]
    for each in (first, *others):
        call(each, ann)
    with pytest.raises(grpc.RpcError, match="ann has 3 connections open"):
        call(extra, door.token("ann"))
    call(first, ann)
    call(stack.enter_context(channel(door, bob)), bob)
    first.close()
    for _ in range(5000):
        with contextlib.suppress(grpc.RpcError):
            return call(extra, ann)
    pytest.fail("the closed connection still counts")


def test_a_new_caller_of_the_status_page_displaces_the_oldest():
    async def main():
        listener, writers = BoundedListener(socket.create_server(("127.0.0.1", 0)), 2), []

        def greet(_reader, writer):
            writers.append(writer)
            writer.write(b"hi")

        async with await asyncio.start_server(greet, sock=listener):
            readers = []
            for _ in range(3):
                reader, writer = await asyncio.open_connection(*listener.getsockname())
                assert await reader.readexactly(2) == b"hi"
                readers.append(reader)
                writers.append(writer)
            assert await readers[0].read() == b"" and not readers[1].at_eof()
            for writer in writers:
                writer.close()

    asyncio.run(asyncio.wait_for(main(), 30))

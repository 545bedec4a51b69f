"""What stands before every method: streams end with their tokens, and strangers cost little."""

import asyncio
import logging
import queue
import threading

import grpc
import pytest

from condorlet.proto import services
from condorlet.proto.common_pb2 import Empty
from condorlet.proto.schedd_pb2 import JobPage, JobQuery, NewClusterReply, SubmitPart, SubmitReply
from condorlet.runtime.rpc import blocking, wire
from condorlet.runtime.rpc.callers import current_caller
from condorlet.runtime.rpc.errors import Denied
from support.access import Doorman


class Endless:
    """A schedd whose streams go on for as long as they are let."""

    def __init__(self):
        self.parts = []
        self.got_one = threading.Event()
        self.go_on = threading.Event()
        self.callers = queue.Queue()

    async def new_cluster(self, _request):
        self._note_caller()
        self._afterwards = asyncio.create_task(asyncio.to_thread(self.go_on.wait))
        self._afterwards.add_done_callback(lambda _: self._note_caller())
        return NewClusterReply()

    def _note_caller(self):
        try:
            self.callers.put(current_caller().name)
        except RuntimeError:
            self.callers.put(None)

    async def queue(self, _request):
        yield JobPage()
        await asyncio.to_thread(self.go_on.wait)
        yield JobPage()

    async def submit(self, parts):
        async for part in parts:
            self.parts.append(part.cluster)
            self.got_one.set()
        return SubmitReply()


@pytest.fixture
def schedd():
    return Endless()


@pytest.fixture
def door(tmp_path, schedd):
    with Doorman(tmp_path / "secrets", {services.Schedd: schedd}).on_duty() as door:
        yield door
        schedd.go_on.set()


def test_outside_a_call_there_is_no_caller():
    with pytest.raises(RuntimeError, match="no caller"):
        current_caller()


def test_work_that_outlives_a_call_has_no_caller(door, schedd):
    blocking.connect(services.BlockingSchedd, door.address, door.token("ann").to_head()).new_cluster(Empty())
    schedd.go_on.set()
    assert [schedd.callers.get(), schedd.callers.get()] == ["ann", None]


def test_a_download_ends_when_its_token_is_revoked(door, schedd):
    token = door.token("ann")
    pages = blocking.connect(services.BlockingSchedd, door.address, token.to_head()).queue(JobQuery())
    next(pages)
    door.authority.revoke(token.id)
    schedd.go_on.set()
    with pytest.raises(Denied, match="revoked"):
        next(pages)


def test_an_upload_ends_when_its_token_expires(door, schedd, monkeypatch):
    token = door.token("ann", lifetime=3600)

    def parts():
        yield SubmitPart(cluster=1)
        schedd.got_one.wait()
        monkeypatch.setattr("condorlet.runtime.security.authority.wall_time", lambda: token.expires)
        yield SubmitPart(cluster=2)

    with pytest.raises(Denied, match="expired"):
        blocking.connect(services.BlockingSchedd, door.address, token.to_head()).submit(parts())
    assert schedd.parts == [1]


def test_a_strangers_message_is_neither_read_nor_logged(door, caplog):
    """Were it read, it would be refused for its size, or as malformed."""
    caplog.set_level(logging.INFO)
    with wire.channel(grpc, door.address, door.token("ann").to_head()) as channel:
        for path in ("/condorlet.v1.Schedd/Edit", "/no.such/Method"):
            for message in (b"\xff", bytes(wire.MAX_MESSAGE_BYTES + 1)):
                with pytest.raises(grpc.RpcError) as caught:
                    channel.unary_unary(path)(message, metadata=wire.metadata("x" * 4000))
                assert caught.value.code() == grpc.StatusCode.UNAUTHENTICATED
    assert caplog.records == []

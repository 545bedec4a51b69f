"""The Sessions service: runs condor_ssh_to_job's shells and commands in this node's jobs."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import secrets
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable
from typing import TYPE_CHECKING

from condorlet.classad import is_true
from condorlet.errors import CondorletError
from condorlet.lang.config import Config
from condorlet.model.job_terms import as_submitted
from condorlet.proto.internal.relay_pb2 import InputTaken, SessionInput, SessionOutput, SessionRequest, Window
from condorlet.proto.text import from_field
from condorlet.runtime.daemon.background import closed_with_the_call
from condorlet.runtime.rpc.security import is_secret
from condorlet.startd.claims.attempt import Attempt
from condorlet.startd.launch.sessions import Entered, NotYet, Wish

if TYPE_CHECKING:
    from condorlet.startd.launch.session_streams import Streams

log = logging.getLogger(__name__)

_MOST_IN_A_JOB, _MOST_ON_A_NODE = 16, 128
_HEARTBEAT = 5.0
"""Seconds between messages at most. The head checks the person's token at each."""
_WRITE_TIMEOUT = 5.0
_BY_A_SIGNAL = 255
"""What ssh exits with when the remote command is killed."""
_LAST_READS = 64
"""How often a terminal is read after its shell's end. What the shell left running may write for ever."""


class _Session:
    def __init__(self, attempt: int, caller: str) -> None:
        self.attempt = attempt
        self.caller = caller
        self.streams: Streams | None = None
        self.taken = 0
        self.writing = asyncio.Lock()


class SessionsService:
    """Only the head calls it, once it has checked that the caller owns the job."""

    def __init__(
        self, attempts: Callable[[], Iterable[Attempt]], config: Callable[[], Config], secret: str
    ) -> None:
        self.secret = secret
        self._attempts = attempts
        self._config = config
        self._sessions: dict[str, _Session] = {}

    def open(self, request: SessionRequest, /) -> AsyncIterator[SessionOutput]:
        return closed_with_the_call(self._serve(request))

    async def _serve(self, request: SessionRequest) -> AsyncGenerator[SessionOutput, None]:
        from condorlet.startd.launch.session_streams import Streams

        with contextlib.ExitStack() as stack:
            try:
                attempt = self._admit(request)
                id, launch = secrets.token_hex(16), attempt.launch
                session = self._sessions[id] = _Session(attempt.number, request.caller)
                stack.callback(self._sessions.pop, id)
                entered = await launch.plan.runtime.enter(launch, _wish(request))
            except NotYet as cause:
                yield SessionOutput(not_yet=str(cause))
                return
            stack.callback(entered.close)
            session.streams = streams = Streams(entered.descriptors)
            stack.callback(streams.close)
            log.info("job %d.%d: its owner has begun a session", *attempt.job_id)
            yield SessionOutput(session=id)
            async for output in _output(entered, streams):
                yield output

    def _admit(self, request: SessionRequest) -> Attempt:
        if not is_secret(request.node_secret, self.secret):
            raise NotYet("The job's node has started again since the head last heard from it.")
        job_id = (request.job.cluster, request.job.proc)
        for attempt in self._attempts():
            launch = attempt.launch
            if attempt.job_id == job_id and as_submitted(launch.job).string("Owner") == from_field(
                request.owner
            ):
                break
        else:
            raise NotYet("Job {}.{} is not running.".format(*job_id))
        rule = self._config().expr("ENABLE_SSH_TO_JOB")
        if rule and not is_true(rule.evaluate(launch.slot.ad, launch.job, launch.clock.now())):
            raise CondorletError(f"{launch.slot.name} refuses the session: ENABLE_SSH_TO_JOB is not true.")
        if launch.resumed:
            raise NotYet("The job is suspended.")
        if launch.is_leaving:
            raise NotYet("The job is leaving its slot.")
        if sum(each.attempt == attempt.number for each in self._sessions.values()) >= _MOST_IN_A_JOB:
            raise CondorletError(f"The job has {_MOST_IN_A_JOB} sessions already. End one of them.")
        if len(self._sessions) >= _MOST_ON_A_NODE:
            raise CondorletError(f"The job's node has {_MOST_ON_A_NODE} sessions already.")
        return attempt

    async def write(self, request: SessionInput, /) -> InputTaken:
        session = self._sessions.get(request.session)
        if not (session and session.caller == request.caller and (streams := session.streams)):
            raise CondorletError("You have no such session.")
        if request.HasField("window"):
            streams.resize(*_size(request.window))
            return InputTaken(offset=session.taken)
        async with session.writing:
            if request.offset > session.taken:
                raise CondorletError("Some of the session's input is missing.")
            end = request.offset + len(request.data)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_WRITE_TIMEOUT):
                    while session.taken < end:
                        session.taken += streams.write(request.data[session.taken - request.offset :])
                        if session.taken < end:
                            await streams.wait_for_room(_WRITE_TIMEOUT)
            if request.is_last and session.taken >= end and not streams.is_terminal:
                streams.close_input()
        return InputTaken(offset=session.taken)


def _size(window: Window) -> list[int]:
    return [min(window.rows, 0xFFFF), min(window.columns, 0xFFFF)]


def _wish(request: SessionRequest) -> Wish:
    window = _size(request.window) if request.HasField("window") else []
    shells = [from_field(shell) for shell in request.shells]
    return Wish(from_field(request.command), shells, window, from_field(request.term))


async def _output(entered: Entered, streams: Streams) -> AsyncIterator[SessionOutput]:
    """As with ssh, a terminal ends with its shell, and pipes once nothing can write to them."""
    ended, last_reads = entered.ended, _LAST_READS
    ended.add_done_callback(lambda _: streams.wake())
    loop = asyncio.get_running_loop()
    while last_reads:
        is_over = ended.done()
        if found := streams.read():
            yield SessionOutput(stdout=found.get("stdout"), stderr=found.get("stderr"))
            last_reads -= is_over and streams.is_terminal
        elif is_over and (streams.is_terminal or not streams.has_output):
            break
        else:
            began = loop.time()
            await streams.wait_for_output(_HEARTBEAT)
            if loop.time() - began >= _HEARTBEAT * 0.9:
                yield SessionOutput()
    if lost := ended.exception():
        raise CondorletError(str(lost))
    ending = ended.result()
    yield SessionOutput(exit_code=ending.code if ending.HasField("code") else _BY_A_SIGNAL)

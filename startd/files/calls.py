"""Calling the schedd until it answers, and turning what went wrong into a hold."""

import asyncio
import contextlib
import errno
import math
from collections.abc import Awaitable, Callable, Iterator
from enum import Enum
from typing import TypeVar

from condorlet.errors import CondorletError
from condorlet.lang.codes import Reason
from condorlet.model.transfer.faults import Fault
from condorlet.proto import services
from condorlet.proto.internal.files_pb2 import Caller, Failure
from condorlet.proto.text import from_field
from condorlet.runtime.clock import liveness_time
from condorlet.runtime.rpc.errors import Unavailable

T = TypeVar("T")

STALL_TIMEOUT = 60.0
"""Seconds without progress after which a call is made afresh. Doubled each time, for a slow link's sake."""

_ANSWER_WITHIN = 20.0
_FIRST_RETRY = 0.05
_SLOWEST_RETRY = 1.0
_DETAILS = ". Details: "


class TransferFailed(CondorletError):
    """The job should be held, with this HoldReasonCode, HoldReasonSubCode and HoldReason."""

    def __init__(self, code: int, subcode: int, reason: str) -> None:
        super().__init__(reason)
        self.code = code
        self.subcode = subcode
        self.reason = reason

    def naming(self, access_point: str, slot: str) -> str:
        """The reason, with the two sides' names where HTCondor has them."""
        head, _, details = self.reason.partition(_DETAILS)
        if not (details and head.startswith("Transfer ")):
            return self.reason
        for side, name in (("access point", access_point), ("execution point", slot)):
            head = head.replace(side, f"{side} {name}", 1)
        return f"{head}{_DETAILS}{details}"


class Transfer(Enum):
    """A kind of transfer. Its value is the hold code that its failure usually has."""

    INPUT = Reason.TransferInputError
    OUTPUT = Reason.TransferOutputError
    CHECKPOINT = Reason.FailedToCheckpoint

    def failed(self, failure: Failure, *, here: bool) -> TransferFailed:
        detail = from_field(failure.detail)
        if failure.code == Reason.UnableToOpenOutputStream:
            return TransferFailed(failure.code, 0, detail)  # HTCondor gives no errno
        if failure.code == Reason.IwdError:
            return TransferFailed(failure.code, failure.subcode, detail)
        side, other = ("execution point", "access point") if here else ("access point", "execution point")
        doing = "receiving files from" if here == (self is Transfer.INPUT) else "sending files to"
        head = f"Transfer {self.name.lower()} files failure at {side} while {doing} {other}"
        count = f"{failure.unread} total failures: first failure: " if failure.unread else ""
        reason = f"{head}{_DETAILS}{count}{detail}"
        if self is Transfer.CHECKPOINT:
            return TransferFailed(int(self.value), -1, reason)
        return TransferFailed(failure.code or int(self.value), failure.subcode, reason)


class StallDetector:
    """Tells a call that has stalled from one that is only slow, on this side or on the schedd's."""

    def __init__(self, files: services.Files, caller: Caller) -> None:
        self.tries = 0
        """How many times the call has been made, including the present one."""
        self._files = files
        self._caller = caller
        self._advanced = 0.0
        self._at_work = 0

    @contextlib.contextmanager
    def at_work(self) -> Iterator[None]:
        """Mark a time in which the call waits for our own disk, and so has not stalled."""
        self._at_work += 1
        try:
            yield
        finally:
            self._at_work -= 1
            self._advanced = liveness_time()

    async def run(self, call: Callable[["StallDetector"], Awaitable[T]], stall_timeout: float) -> T:
        """Make the call. Raises TimeoutError once neither side has done anything for that many seconds."""
        self.tries += 1
        self._advanced = liveness_time()
        async with asyncio.timeout(None) as timeout:
            detecting = asyncio.create_task(self._expire_when_stalled(timeout, stall_timeout))
            try:
                return await call(self)
            finally:
                detecting.cancel()

    async def _expire_when_stalled(self, timeout: asyncio.Timeout, stall_timeout: float) -> None:
        while (left := self._advanced + stall_timeout - liveness_time()) > 0:
            await asyncio.sleep(left)
            if self._advanced + stall_timeout <= liveness_time():
                idle = 0.0 if self._at_work else await self._schedd_idle_seconds()
                self._advanced = max(self._advanced, liveness_time() - (0.0 if self._at_work else idle))
        timeout.reschedule(liveness_time())

    async def _schedd_idle_seconds(self) -> float:
        try:
            async with asyncio.timeout(_ANSWER_WITHIN):
                return (await self._files.progress(self._caller)).idle_seconds
        except Exception:  # Whatever keeps the answer away, detection must go on.
            return math.inf


async def retry(
    transfer: Transfer, detector: StallDetector, call: Callable[[StallDetector], Awaitable[T]]
) -> T:
    """Repeat a call until the schedd answers."""
    delay, stall_timeout = _FIRST_RETRY, STALL_TIMEOUT
    while True:
        try:
            return await detector.run(call, stall_timeout)
        except TimeoutError:
            stall_timeout *= 2
        except Unavailable:
            await asyncio.sleep(delay)
            delay = min(2 * delay, _SLOWEST_RETRY)
        except TransferFailed:
            raise
        except CondorletError as error:
            raise transfer.failed(Fault(str(error), errno.ECANCELED).message(), here=False) from error

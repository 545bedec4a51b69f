"""Calling the schedd until it answers, and turning what went wrong into a hold."""

import asyncio
import errno
from collections.abc import Awaitable, Callable
from enum import Enum
from typing import TypeVar

from condorlet.codes import Reason
from condorlet.errors import CondorletError
from condorlet.proto.files_pb2 import Failure
from condorlet.proto.text import from_field
from condorlet.rpc.errors import Unavailable
from condorlet.transfer.faults import Fault

T = TypeVar("T")

PATIENCE = 60.0
"""Seconds without progress after which a call is made afresh. Doubled each time, for a slow disk's sake."""

_FIRST_RETRY = 0.05
_SLOWEST_RETRY = 1.0


class TransferFailed(CondorletError):
    """The job should be held, with this HoldReasonCode, HoldReasonSubCode and HoldReason."""

    def __init__(self, code: int, subcode: int, reason: str) -> None:
        super().__init__(reason)
        self.code = code
        self.subcode = subcode
        self.reason = reason


class Transfer(Enum):
    """The value is the usual hold code."""

    INPUT = Reason.TransferInputError
    OUTPUT = Reason.TransferOutputError
    CHECKPOINT = Reason.FailedToCheckpoint

    def failed(self, failure: Failure, *, here: bool) -> TransferFailed:
        detail = from_field(failure.detail)
        if failure.code in (Reason.IwdError, Reason.UnableToOpenOutputStream):
            return TransferFailed(failure.code, failure.subcode, detail)
        side, other = ("execution point", "access point") if here else ("access point", "execution point")
        doing = "receiving files from" if here == (self is Transfer.INPUT) else "sending files to"
        head = f"Transfer {self.name.lower()} files failure at {side} while {doing} {other}"
        reason = f"{head}. Details: {detail}"
        if self is Transfer.CHECKPOINT:
            return TransferFailed(int(self.value), -1, reason)
        return TransferFailed(failure.code or int(self.value), failure.subcode, reason)


async def persist(transfer: Transfer, call: Callable[[Callable[[], None]], Awaitable[T]]) -> T:
    """Repeat a call until the schedd answers. The call is handed a function with which to report progress."""
    delay, patience = _FIRST_RETRY, PATIENCE
    while True:
        try:
            return await _watched(call, patience)
        except TimeoutError:
            patience *= 2
        except Unavailable:
            await asyncio.sleep(delay)
            delay = min(2 * delay, _SLOWEST_RETRY)
        except TransferFailed:
            raise
        except CondorletError as error:
            raise transfer.failed(Fault(str(error), errno.ECANCELED).message(), here=False) from error


async def _watched(call: Callable[[Callable[[], None]], Awaitable[T]], patience: float) -> T:
    loop = asyncio.get_running_loop()
    running = True

    def progress() -> None:
        if running and not timeout.expired():
            timeout.reschedule(loop.time() + patience)

    try:
        async with asyncio.timeout(patience) as timeout:
            return await call(progress)
    finally:
        running = False

"""Takes the submits of many DAG nodes in one call. They stay separate submits, and share a commit."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence

from condorlet.errors import CondorletError
from condorlet.proto.schedd_pb2 import SubmitEachReply, SubmitPart, SubmitReply
from condorlet.proto.text import to_field
from condorlet.runtime.rpc.errors import Refused, Unavailable
from condorlet.runtime.rpc.streams import each_of

_MOST = 100

Submit = Callable[[AsyncIterator[SubmitPart]], Awaitable[SubmitReply]]


def check_count(count: int) -> int:
    if count > _MOST:
        raise Refused(f"One call takes at most {_MOST} clusters, not {count}.")
    return count


async def submit_each(submit: Submit, parts: Sequence[SubmitPart]) -> SubmitEachReply:
    check_count(len(parts))
    reply = SubmitEachReply()
    for outcome in await asyncio.gather(*(submit(each_of([part])) for part in parts), return_exceptions=True):
        if isinstance(outcome, SubmitReply):
            reply.outcomes.add(queued=outcome)
        elif isinstance(outcome, CondorletError) and not isinstance(outcome, Unavailable):
            reply.outcomes.add(refusal=to_field(str(outcome)))
        else:
            raise outcome
    return reply

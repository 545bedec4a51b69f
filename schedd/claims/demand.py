"""What the schedd tells the negotiator in each cycle: its idle jobs by autocluster, and its claims."""

from collections.abc import Container

from condorlet.proto.schedd_pb2 import DemandPage
from condorlet.schedd.claims.dispatch import Dispatcher
from condorlet.schedd.job import split_key
from condorlet.schedd.queue.job_queue import JobQueue

_PAGE_BYTES = 1 << 20
_ID_BYTES = 4
"""What an id takes in a message beyond its own characters."""


def view(
    queue: JobQueue, dispatcher: Dispatcher, epoch: str, round: int, known: Container[int], *, update: bool
) -> list[DemandPage]:
    """The pages of one reply, without the ads of `known` autoclusters or, in an `update`, what is old."""
    avoid = dispatcher.avoidance.listed(queue.jobs)
    pages = [DemandPage(epoch=epoch, round=round, update=update, avoid=avoid)]
    size = 0

    def page_for(more: int) -> DemandPage:
        nonlocal size
        if size > _PAGE_BYTES:
            pages.append(DemandPage(epoch=epoch, round=round, update=update))
            size = 0
        size += more
        return pages[-1]

    for id, claim in dispatcher.report_claims(update=update).items():
        if claim is None:
            page_for(len(id) + _ID_BYTES).ended.append(id)
        else:
            page_for(claim.terms.ByteSize()).claims.append(claim.terms)
    for number, idle, first in queue.idle.report(update=update, offered=bool(dispatcher.room())):
        row = page_for(0).autoclusters.add(id=number, idle=idle)
        if idle:
            autocluster = queue.idle.autoclusters[number]
            row.submitter, (row.first.cluster, row.first.proc) = autocluster.submitter, split_key(first)
            row.priority.extend(autocluster.priority)
            if number not in known:
                row.ad.json = autocluster.ad
        size += row.ByteSize()
    return pages

"""Submits the nodes of a DAG whose manager runs in a shadow: with their files, as condor_submit would."""

import asyncio
import time
from collections.abc import Callable, Sequence

from condorlet.client.client import Client
from condorlet.client.remote import Unreachable
from condorlet.client.retry import retry
from condorlet.client.spooling.sending import Parcel
from condorlet.errors import InputError
from condorlet.lang.submit import Description
from condorlet.model.transfer.faults import Fault
from condorlet.proto.common_pb2 import Empty
from condorlet.proto.schedd_pb2 import NewClusterReply, SubmitPart, SubmitReply
from condorlet.proto.text import to_field
from condorlet.runtime.rpc.errors import Refused, Unavailable


class NodeSpooler:
    def __init__(self, client: Client, connect: Callable[[], Client]) -> None:
        self._client = client
        self._connect = connect
        self.terms: NewClusterReply | None = None
        """The schedd's latest reply to NewCluster."""
        self._parcels: dict[int, Parcel] = {}

    def parts(self, description: Description, make: Callable[[], list[SubmitPart]]) -> list[SubmitPart]:
        """Call `make`, and note the files of its jobs. Raises InputError if one is missing."""
        try:
            parcel = Parcel(self._client, description)
            retry(
                lambda: self._apply_terms(description),
                Unavailable,
                may_retry=lambda: True,
                pause=self._find_head,
            )
            with parcel.gathering():
                parts = make()
        except Fault as fault:
            raise InputError(None, f"Failed to spool job files: {fault}") from None
        self._parcels[parts[0].cluster] = parcel
        return parts

    async def submit(self, parts: Sequence[SubmitPart]) -> SubmitReply:
        """Raises Refused, or Unavailable if it is to be tried again."""
        cluster = parts[0].cluster
        try:
            warnings = await asyncio.to_thread(self._parcels[cluster].send, self._client, parts)
        except Unavailable:
            await asyncio.to_thread(self._find_head)
            raise
        except Fault as fault:
            raise Refused(f"Failed to spool job files: {fault}") from None
        del self._parcels[cluster]
        return SubmitReply(warnings=map(to_field, warnings))

    def _apply_terms(self, description: Description) -> None:
        if self.terms is None:  # A manager that has recovered may submit before it reserves.
            self.terms = self._client.schedd.new_cluster(Empty())
        self._client.apply_terms(description, self.terms)

    def _find_head(self) -> None:
        """It may have another address by now."""
        try:
            self._client = self._connect()
        except Unreachable:
            time.sleep(1)

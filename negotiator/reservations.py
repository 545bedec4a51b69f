"""Reserves freed resources for a large job, so that a stream of small ones cannot starve it.

HTCondor matches in cycles, so slots that empty between two cycles add up. We match at once, and would hand
each freed cpu to the next small job for ever. So when retired claims stand in a large job's way, what they
free is reserved for it for as long as they keep ending, NEGOTIATOR_MIN_INTERVAL apart at most. Claims that
outlast that are known to be long-running, and nothing is reserved again that depends on their ending.
"""

from __future__ import annotations

from collections.abc import Iterable

from condorlet.proto.schedd_pb2 import Claim

SlotKey = tuple[str, str]
"""A node, and the name of a static or partitionable slot."""


class Reservations:
    """The retired claims and the slots that may be reserved, remembered from one plan to the next."""

    def __init__(self) -> None:
        self.retired: dict[str, SlotKey] = {}
        """The claims that the schedd has been told to retire, and still holds."""
        self.long_running: set[str] = set()
        self.open_until: dict[SlotKey, float] = {}
        """The slots where a retired claim has just ended, and until when each may be reserved."""
        self._reserved: set[SlotKey] = set()
        self._ended: list[str] = []

    def claim_ended(self, claim: str) -> None:
        if claim in self.retired:
            self._ended.append(claim)

    def observe(self, now: float, min_interval: float) -> None:
        """Note which retired claims have ended and which reservations have lapsed. Call before each plan."""
        while self._ended:
            ended = self._ended.pop(0)
            self.open_until[self.retired.pop(ended)] = now + min_interval
            self.long_running.discard(ended)
        lapsed = {slot for slot, until in self.open_until.items() if until <= now}
        self.open_until = {slot: until for slot, until in self.open_until.items() if slot not in lapsed}
        if unused := lapsed & self._reserved:
            self.long_running.update(claim for claim, slot in self.retired.items() if slot in unused)

    def record(self, retired: Iterable[Claim], reserved: Iterable[SlotKey]) -> None:
        """Note what a plan retired and reserved. Call once the schedd has the plan."""
        self.retired.update((claim.id, (claim.node, claim.slot)) for claim in retired)
        self._reserved = set(reserved)

    def ends_soon(self, claim: str) -> bool:
        return claim in self.retired and claim not in self.long_running

"""Lets a large job in among short ones.

HTCondor matches in cycles, so slots that empty between two cycles add up. We match at once, and would hand
each freed cpu to the next small job for ever. So when retired claims stand in a large job's way, what they
free is kept for it for as long as they keep ending, NEGOTIATOR_MIN_INTERVAL apart at most. Claims that
outlast that are known to be long, and no room is kept again while it would take their end.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from condorlet.proto.schedd_pb2 import Claim

SlotKey = tuple[str, str]
"""A node, and the name of a static or partitionable slot."""


class Turnover:
    """What is remembered from one plan to the next."""

    def __init__(self) -> None:
        self.retired: dict[str, SlotKey] = {}
        """The claims that the schedd has been told to retire, and still holds."""
        self.long: set[str] = set()
        self.open_until: dict[SlotKey, float] = {}
        """The slots where a retired claim has just ended, and the time up to which room may be kept there."""
        self._kept: set[SlotKey] = set()

    def observe(self, claims: Mapping[str, Claim], now: float, patience: float) -> None:
        """Call before each plan."""
        for ended in [claim for claim in self.retired if claim not in claims]:
            self.open_until[self.retired.pop(ended)] = now + patience
            self.long.discard(ended)
        lapsed = {slot for slot, until in self.open_until.items() if until <= now}
        self.open_until = {slot: until for slot, until in self.open_until.items() if slot not in lapsed}
        if in_vain := lapsed & self._kept:
            self.long.update(claim for claim, slot in self.retired.items() if slot in in_vain)

    def record(self, retired: Iterable[Claim], kept: Iterable[SlotKey]) -> None:
        """Call once the schedd has a plan."""
        self.retired.update((claim.id, (claim.node, claim.slot)) for claim in retired)
        self._kept = set(kept)

    def ends_soon(self, claim: str) -> bool:
        return claim in self.retired and claim not in self.long

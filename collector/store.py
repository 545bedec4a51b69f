"""The ads that daemons have sent, and a record of which slots changed when."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from condorlet.classad import ClassAd, ParseError, decode
from condorlet.errors import CondorletError
from condorlet.proto.collector_pb2 import UpdateRequest

_MACHINE = "machine"
_OF_A_NODE = ("startd", _MACHINE)
_REMOVALS_KEPT = 4096


class Entry(NamedTuple):
    """One ad. It is replaced, never changed, so a list of entries is a snapshot."""

    my_type: str
    name: str
    text: str
    ad: ClassAd


class Change(NamedTuple):
    """A slot's ad that was added, replaced or removed."""

    node: str
    key: str
    text: str | None
    """The ad's JSON; None if the slot is gone."""


class Sender(NamedTuple):
    """The latest incarnation of a daemon to have sent ads under some name."""

    incarnation: int
    address: str
    """Empty once its ads are gone."""


@dataclass
class _Source:
    """One daemon's ads. The record outlives them, so that a late update cannot bring them back."""

    stamp: tuple[int, int] = (0, 0)
    base: int = 0
    expires: float = math.inf
    heard: float = 0.0
    secret: str = field(default="", repr=False)
    entries: dict[str, Entry] = field(default_factory=dict)


class AdStore:
    """Every daemon's ads. They expire in liveness time; `version` grows with each change to a slot."""

    def __init__(self) -> None:
        self.version = 0
        self._sources: dict[str, _Source] = {}
        self._slots = 0
        self._changed_at: dict[tuple[str, str], int] = {}
        """The version of each slot's last change, oldest first."""
        self._horizon = 0
        """Removals up to this version may have been forgotten."""

    def update(
        self,
        request: UpdateRequest,
        liveness: float,
        now: float,
        check: Callable[[ClassAd], None] | None = None,
    ) -> bool:
        """Apply all of an update or none of it. False if its base is not what we hold.

        `check` raises for an ad that may not be kept.
        """
        source = self._sources.get(request.source) or _Source()
        stamp = (request.incarnation, request.sequence)
        if stamp <= source.stamp:
            return stamp[0] < source.stamp[0] or source.base != 0
        if request.base and (request.incarnation, request.base) != (source.stamp[0], source.base):
            return False
        entries = {key: _entry(request, key, source.entries.get(key)) for key in sorted(request.ads)}
        if check:
            for entry in entries.values():
                check(entry.ad)
        removed = (
            list(request.removed) if request.base else [key for key in source.entries if key not in entries]
        )
        self._sources[request.source] = source
        source.stamp, source.base, source.secret = stamp, request.sequence, request.secret
        source.expires, source.heard = liveness + request.lifetime, now
        for key in removed:
            self._put(request.source, key, None)
        for key, entry in entries.items():
            self._put(request.source, key, entry)
        return True

    def texts_of(self, name: str) -> dict[str, str]:
        return {key: entry.text for key, entry in (self._sources.get(name) or _Source()).entries.items()}

    def sender(self, name: str) -> Sender:
        source = self._sources.get(name) or _Source()
        addresses = (entry.ad.string("MyAddress").strip("<>") for entry in source.entries.values())
        return Sender(source.stamp[0], next(filter(None, addresses), ""))

    def secret_of(self, name: str) -> str:
        return (self._sources.get(name) or _Source()).secret

    def expiry_of(self, name: str) -> float:
        return self._sources[name].expires

    def expire(self, name: str, liveness: float) -> bool:
        """Drop a daemon's ads if it has gone quiet. True if there were any to drop."""
        source = self._sources[name]
        if source.expires > liveness:
            return False
        source.expires, source.base = math.inf, 0
        keys = list(source.entries)
        for key in keys:
            self._put(name, key, None)
        return bool(keys)

    def of_type(self, my_type: str) -> list[tuple[Entry, float]]:
        """The ads of one type, or all, by name; each with the pool time when its daemon was last heard."""
        wanted = my_type.lower()
        found = [
            (entry, source.heard)
            for source in self._sources.values()
            for entry in source.entries.values()
            if wanted in ("", "any", entry.my_type)
        ]
        found.sort(key=lambda pair: (pair[0].my_type, pair[0].name))
        return found

    def node_addresses(self) -> dict[str, str]:
        """The address of each node that has ads, by the node's name."""
        return {
            node: entry.ad.string("MyAddress").strip("<>")
            for node, source in self._sources.items()
            if (entry := next((e for e in source.entries.values() if e.my_type in _OF_A_NODE), None))
        }

    def all_slots(self) -> list[Change]:
        return [
            Change(node, key, entry.text)
            for node, source in self._sources.items()
            for key, entry in source.entries.items()
            if entry.my_type == _MACHINE
        ]

    def slots_changed_since(self, version: int) -> list[Change] | None:
        """The changes to slots after that version; None if it is too old for them to be known."""
        if not self._horizon <= version <= self.version:
            return None
        changes = []
        for (node, key), changed_at in reversed(self._changed_at.items()):
            if changed_at <= version:
                break
            entry = self._sources[node].entries.get(key)
            changes.append(Change(node, key, entry.text if entry and entry.my_type == _MACHINE else None))
        return changes[::-1]

    def _put(self, node: str, key: str, entry: Entry | None) -> None:
        entries = self._sources[node].entries
        old = entries.get(key)
        if entry is old:
            return
        if entry is None:
            del entries[key]
        else:
            entries[key] = entry
        was_slot, is_slot = (each is not None and each.my_type == _MACHINE for each in (old, entry))
        if was_slot or is_slot:
            self._slots += is_slot - was_slot
            self._record_change(node, key)

    def _record_change(self, node: str, key: str) -> None:
        self.version += 1
        self._changed_at.pop((node, key), None)
        self._changed_at[node, key] = self.version
        if len(self._changed_at) > self._slots + 2 * _REMOVALS_KEPT:
            for slot in list(self._changed_at)[:_REMOVALS_KEPT]:
                self._horizon = self._changed_at.pop(slot)


def _entry(request: UpdateRequest, key: str, old: Entry | None) -> Entry:
    text = request.ads[key].json
    if old is not None and old.text == text:
        return old
    try:
        ad = decode(text)
    except ParseError as error:
        raise CondorletError(f"ad {key!r} from {request.source} is malformed: {error.cause}") from None
    my_type, name = ad.string("MyType"), ad.string("Name")
    if not my_type or not name:
        raise CondorletError(f"ad {key!r} from {request.source} needs both MyType and Name")
    return Entry(my_type.lower(), name, text, ad)

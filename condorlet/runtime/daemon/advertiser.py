"""Keeps the collector's copy of one daemon's ads current, and reads what it holds of others'."""

import itertools
import math
import operator
import secrets
from collections.abc import Callable, Mapping

from condorlet import HTCONDOR_VERSION, __version__
from condorlet.classad import ClassAd, decode, encode, encode_flat
from condorlet.proto import services
from condorlet.proto.collector_pb2 import FindRequest, UpdateRequest
from condorlet.proto.common_pb2 import Query
from condorlet.runtime.clock import liveness_time
from condorlet.runtime.daemon.context import Context
from condorlet.runtime.daemon.duty_cycle import DutyCycle

HEARTBEAT = 3.0
"""Seconds between renewals, and so the longest that a restarted collector goes without a node's ads."""
_INFORMATIONAL_HEARTBEAT = 9.0
"""The heartbeat of ads that no match waits for. Renewals are most of what an idle daemon does."""
LIFETIME = 30.0
_ROUTINE_DELAY = 0.2
_FORESEEN_DELAY = 0.02
"""Less than a startd waits to report a job's start, so whoever hears of that finds the job in its slot."""
_CHURN_EVERY = 2.0
_CHURN_AFTER = 4
"""After this many routine updates in quick succession, one is sent only every `_CHURN_EVERY` seconds."""

VERSION_TEXT = f"$CondorVersion: {HTCONDOR_VERSION} condorlet {__version__} $"


def sinful(address: str) -> str:
    """An address as HTCondor writes it in ads and logs."""
    return f"<{address}>"


def daemon_ad(context: Context, my_type: str, name: str, machine: str) -> ClassAd:
    """The attributes that every daemon's ad has. Call it once, at the start."""
    return ClassAd(
        {
            "MyType": my_type,
            "Name": name,
            "Machine": machine,
            "MyAddress": sinful(context.address),
            "CondorVersion": VERSION_TEXT,
            "DaemonStartTime": int(context.clock.now()),
        }
    )


def withdrawal(name: str, incarnation: int) -> UpdateRequest:
    """The update that removes a dead daemon's ads. `incarnation` must be above any that it has had."""
    return UpdateRequest(source=name, incarnation=incarnation, sequence=1, lifetime=LIFETIME)


async def find_ads(collector: services.Collector, my_type: str, query: Query) -> list[ClassAd]:
    pages = collector.find(FindRequest(type=my_type, query=query))
    return [decode(ad.json) async for page in pages for ad in page.ads]


class _EncodedAds:
    """Encodes only the ads that have changed. A parent that many of them share is looked at once."""

    def __init__(self) -> None:
        self._known: dict[str, tuple[list[ClassAd], str, str]] = {}
        """By key: copies of the ad and its parents, the text of the last of them, and the text of all."""

    def of(self, ads: Mapping[str, ClassAd]) -> dict[str, str]:
        copies: dict[int, ClassAd] = {}
        roots = {id(layers[-1]): root for layers, root, _ in self._known.values()}

        known = {}
        for key, ad in ads.items():
            before, root, text = self._known.get(key, ([], "", ""))
            now: list[ClassAd] = []
            layer: ClassAd | None = ad
            for old in itertools.chain(before, itertools.repeat(None)):
                if layer is None:
                    break
                if (number := id(layer)) not in copies:
                    copies[number] = old if old is not None and layer.is_copy_of(old) else layer.copy()
                now.append(copies[number])
                layer = layer.parent
            if len(now) != len(before) or not all(map(operator.is_, now, before)):
                root = roots[id(now[-1])] = roots.get(id(now[-1])) or encode(now[-1])
                text = encode_flat(ad, root)
            known[key] = (now, root, text)
        self._known = known
        return {key: text for key, (_, _, text) in known.items()}


class Advertiser:
    """Sends a daemon's ads, which `ads` gives by key. After `changed`, those that differ are sent.

    Ads that are not `matched` against are only for people, who do not look in the middle of a jump.
    So are the changes that are not urgent, while the negotiator ignores the jobs in slots.
    """

    def __init__(
        self, context: Context, ads: Callable[[], Mapping[str, ClassAd]], *, matched: bool = False
    ) -> None:
        self._context = context
        self._ads = ads
        self.secret = secrets.token_hex(16)
        """Only the collector learns it, so a caller that has it is the head."""
        self._stale = False
        self._duty = None if matched else DutyCycle(context.busy_time)
        self._encoded = _EncodedAds()
        self._current: dict[str, str] = {}
        self._delivered: dict[str, str] = {}
        self._sequence = 0
        self._base = 0
        self._matched = matched
        self._heartbeat = HEARTBEAT if matched else _INFORMATIONAL_HEARTBEAT
        self._renew_at = 0.0
        self._is_urgent = True
        self._backlog_until = 0.0
        """When the routine updates so far would all have been sent, at one every `_CHURN_EVERY`."""
        self._task = context.background_task("advertising", self._send)
        self._task.is_informational = not matched

    def changed(self, *, urgent: bool = True) -> None:
        """Send the ads: at once, or within a moment if no match could depend on the change.

        Short jobs change a slot's ad without end, and each update costs the collector and the negotiator
        too. So the moment grows longer while the changes keep coming.
        """
        if urgent:
            self._is_urgent = True
            self._task.wake()
        elif not self._stale:
            ahead = self._backlog_until - liveness_time() - (_CHURN_AFTER - 1) * _CHURN_EVERY
            self._send_within(max(ahead, _ROUTINE_DELAY))
        self._stale = True

    def changed_as_foreseen(self) -> None:
        """Send a change that the negotiator knows of already, unless it is undone within a moment."""
        self._stale = self._task.is_informational = True
        self._send_within(_FORESEEN_DELAY)

    def _send_within(self, seconds: float) -> None:
        self._task.wake_soon(math.inf if self._is_unread() else seconds)

    def _is_unread(self) -> bool:
        """Whether nobody would read a change that is not urgent."""
        return self._task.is_informational and self._context.clock.is_jumping_onward()

    async def wait_idle(self, seconds: float = 1.0) -> None:
        """Wait briefly for the collector to have every urgent change."""
        await self._task.wait_idle(seconds)

    async def stop(self, timeout: float = 0.5) -> None:
        """Withdraw the ads, if the collector answers within that time."""
        self._ads = dict
        self.changed()
        await self.wait_idle(timeout)
        await self._task.stop()

    async def _send(self) -> None:
        if self._stale and not self._is_urgent and self._is_unread():
            self._task.wake_soon(math.inf)  # This is a mere renewal, and the change still waits.
        elif (self._duty and self._duty.measure(liveness_time())) or self._stale:
            ads = dict(self._ads())
            if self._duty and (own := ads.get(self._context.name)) is not None:
                ads[self._context.name] = ClassAd(self._duty.attributes, own)
            self._current = self._encoded.of(ads)
            if not self._is_urgent and self._current != self._delivered:
                self._backlog_until = max(self._backlog_until, liveness_time()) + _CHURN_EVERY
                self._backlog_until = min(self._backlog_until, liveness_time() + _CHURN_AFTER * _CHURN_EVERY)
            self._stale = self._is_urgent = False
            if self._base and self._current == self._delivered and liveness_time() < self._renew_at:
                self._task.wake_within(self._renew_at - liveness_time())
                return
        self._sequence += 1
        request = UpdateRequest(
            source=self._context.name,
            incarnation=self._context.incarnation,
            sequence=self._sequence,
            base=self._base,
            lifetime=LIFETIME,
            secret=self.secret,
        )
        delivered = self._delivered if self._base else {}
        for key, text in self._current.items():
            if delivered.get(key) != text:
                request.ads[key].json = text
        request.removed.extend(key for key in delivered if key not in self._current)
        self._base = 0  # if no answer comes, we cannot know what the collector has
        reply = await self._context.collector.update(request)
        self._task.is_informational = reply.ignores_jobs or not self._matched
        if reply.resend:
            self._task.wake()
        else:
            self._base, self._delivered = request.sequence, self._current
            self._renew_at = liveness_time() + self._heartbeat
            self._task.wake_within(self._heartbeat)

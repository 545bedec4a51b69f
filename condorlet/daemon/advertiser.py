"""Keeps the collector's copy of one daemon's ads current."""

from collections.abc import Callable, Mapping

from condorlet import HTCONDOR_VERSION, __version__
from condorlet.classad import ClassAd, encode
from condorlet.daemon.context import Context
from condorlet.proto.collector_pb2 import UpdateRequest

HEARTBEAT = 3.0
"""Seconds between renewals, and so the longest that a restarted collector goes without our ads."""
LIFETIME = 30.0
_UNHURRIED = 0.2

VERSION_TEXT = f"$CondorVersion: {HTCONDOR_VERSION} condorlet {__version__} $"


def sinful(address: str) -> str:
    """An address as HTCondor writes it in ads and logs."""
    return f"<{address}>"


def daemon_ad(context: Context, my_type: str, name: str, machine: str) -> ClassAd:
    """What every daemon's ad has. Call it once, at the start."""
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


class Advertiser:
    """`ads` gives all of the daemon's ads, by key. It is called after `changed`; what differs is sent."""

    def __init__(self, context: Context, ads: Callable[[], Mapping[str, ClassAd]]) -> None:
        self._context = context
        self._ads = ads
        self._stale = True
        self._current: dict[str, str] = {}
        self._delivered: dict[str, str] = {}
        self._sequence = 0
        self._base = 0
        self._worker = context.worker("advertising", self._send)

    def changed(self, *, urgent: bool = True) -> None:
        """Send the ads: at once, or within a moment if no match could depend on the change."""
        self._stale = True
        if urgent:
            self._worker.wake()
        else:
            self._worker.wake_soon(_UNHURRIED)

    async def settled(self, seconds: float = 1.0) -> None:
        """Wait briefly for the collector to have every urgent change."""
        await self._worker.settled(seconds)

    async def stop(self) -> None:
        """Withdraw the ads, if the collector answers soon."""
        self._ads = dict
        self.changed()
        await self.settled(0.5)
        await self._worker.stop()

    async def _send(self) -> None:
        if self._stale:
            self._current = {key: encode(ad.flattened()) for key, ad in self._ads().items()}
            self._stale = False
        self._sequence += 1
        request = UpdateRequest(
            source=self._context.name,
            incarnation=self._context.incarnation,
            sequence=self._sequence,
            base=self._base,
            lifetime=LIFETIME,
        )
        delivered = self._delivered if self._base else {}
        for key, text in self._current.items():
            if delivered.get(key) != text:
                request.ads[key].json = text
        request.removed.extend(key for key in delivered if key not in self._current)
        self._base = 0  # if no answer comes, we cannot know what the collector has
        if (await self._context.collector.update(request)).resend:
            self._worker.wake()
        else:
            self._base, self._delivered = request.sequence, self._current
            self._worker.wake_within(HEARTBEAT)

"""A ClassAd as plain Python values."""

import datetime
from collections.abc import Iterator, Mapping
from typing import Any

from condorlet.classad import UNDEFINED, AbsTime, ClassAd, RelTime, Value


class PlainAd(Mapping[str, Any]):
    """A read-only ad. Names are case-insensitive, and each value is evaluated at the time `now`."""

    def __init__(self, ad: ClassAd, now: float) -> None:
        self._ad = ad
        self._now = now

    def __getitem__(self, name: str) -> Any:
        if not isinstance(name, str) or name not in self._ad:
            raise KeyError(name)
        return self._plain(self._ad.evaluate(name, now=self._now))

    def __iter__(self) -> Iterator[str]:
        return iter(self._ad)

    def __len__(self) -> int:
        return len(self._ad)

    def __repr__(self) -> str:
        # Not expanded: a nested ad may contain itself.
        return f"<ad with {', '.join(self)}>" if len(self) <= 8 else f"<ad with {len(self)} attributes>"

    def _plain(self, value: Value) -> Any:
        match value:
            case ClassAd():
                return PlainAd(value, self._now)
            case list():
                return [self._plain(item) for item in value]
            case AbsTime():
                zone = datetime.timezone(datetime.timedelta(seconds=value.offset))
                return datetime.datetime.fromtimestamp(value.seconds, zone)
            case RelTime():
                return datetime.timedelta(seconds=value.seconds)
        return None if value is UNDEFINED else value

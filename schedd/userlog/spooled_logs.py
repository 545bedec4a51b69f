"""The user logs of spooled jobs. They are rows of the queue's database, so the schedd opens no file for them.

A row is committed with the change that it tells of, and lasts as long as its cluster is in the history.
"""

from collections.abc import Iterator
from typing import NamedTuple

from condorlet.classad import ClassAd
from condorlet.lang.text import as_bytes
from condorlet.model.transfer.spooled import log_name

_MARK = "\0"
"""What the key of a spooled log starts with. No path starts with it."""
_EVENTS_PER_ROW = 500


class Row(NamedTuple):
    cluster: int
    log: str
    text: bytes


def key_of(job: ClassAd, path: str) -> str:
    """What stands for one of the job's logs where a path otherwise would."""
    return f"{_MARK}{job.integer('ClusterId')} {log_name(path)}"


def take_rows(entries: dict[str, list[str]]) -> Iterator[Row]:
    """Remove the spooled logs' entries, and leave those that go to files."""
    for key in [key for key in entries if key.startswith(_MARK)]:
        cluster, _, log = key.removeprefix(_MARK).partition(" ")
        texts = entries.pop(key)
        for start in range(0, len(texts) if cluster.isdecimal() else 0, _EVENTS_PER_ROW):
            text = "".join(texts[start : start + _EVENTS_PER_ROW])
            yield Row(int(cluster), log, as_bytes(text))

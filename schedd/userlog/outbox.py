"""The items of a shadow's outbox: log text, and word that a job has output. `state.outbox` stores them."""

from collections.abc import Iterator, Mapping

from condorlet.classad import ClassAd
from condorlet.lang.text import as_bytes
from condorlet.model.job_terms import SHADOW_SUBMIT, as_submitted, shadow_of
from condorlet.model.transfer.match_time import recorded_paths
from condorlet.model.transfer.spooled import log_name
from condorlet.proto.internal.spool_pb2 import LogText, OutboxItem
from condorlet.schedd.effects import Changes, OutboxRow
from condorlet.schedd.job import Job

_MARK = "\0\0"
"""What the key of a shadow's log starts with."""
_EVENTS_PER_ITEM = 500


def key_of(job: ClassAd, path: str) -> str:
    """What stands for one of the job's logs where a path otherwise would."""
    shared = as_submitted(job)
    where = f"{shared.integer('ClusterId')} {shared.string(SHADOW_SUBMIT)} {shadow_of(shared)}"
    return f"{_MARK}{log_name(path)} {where}"


def is_key(path: str) -> bool:
    return path.startswith(_MARK)


def output_row(job: Job, attempt: int, last_entries: Mapping[str, list[str]] | None = None) -> OutboxRow:
    """Word of an attempt's output. With `last_entries`, which tell of its end, the job has finished."""
    item = OutboxItem(submit=job.cluster.ad.string(SHADOW_SUBMIT), job=job.id, attempt=attempt)
    item.matched.update(recorded_paths(job.ad))
    item.is_last = last_entries is not None
    for key, texts in (last_entries or {}).items():
        item.logs.add(log=key.removeprefix(_MARK).partition(" ")[0], text=as_bytes("".join(texts)))
    return OutboxRow(shadow_of(job.cluster.ad), job.key, item)


def take_log_rows(changes: Changes) -> Iterator[OutboxRow]:
    """Remove the entries of shadows' logs from those that go elsewhere."""
    for key in list(filter(is_key, changes.log_entries)):
        log, cluster, submit, shadow = key.removeprefix(_MARK).split(" ", 3)
        texts = changes.log_entries.pop(key)
        for start in range(0, len(texts), _EVENTS_PER_ITEM):
            text = LogText(log=log, text=as_bytes("".join(texts[start : start + _EVENTS_PER_ITEM])))
            item = OutboxItem(submit=submit, logs=[text])
            item.job.cluster = int(cluster)
            yield OutboxRow(shadow, None, item)

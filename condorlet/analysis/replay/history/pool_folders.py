"""Reads the jobs in a condorlet pool's folder, whether or not the pool is running, and changes nothing."""

from __future__ import annotations

import contextlib
import functools
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from condorlet.analysis.replay.history.needs import FIRST_REQUESTS
from condorlet.classad import ClassAd, decode
from condorlet.client.folder import PoolFolder
from condorlet.errors import InputError, Place
from condorlet.proto.schedd_pb2 import JobEvent
from condorlet.schedd.job import split_key
from condorlet.schedd.state.store import Store


def ads_in(folder: Path) -> Iterator[ClassAd]:
    """The jobs in the history, and then those still in the queue."""
    path = PoolFolder(folder).state_of("schedd") / "queue.sqlite"
    if not path.is_file():
        fix = "Name the folder of a condorlet pool, or a file from: condor_history -json > history.json"
        raise InputError(Place(str(folder)), "this folder has no job queue", fix)
    with contextlib.closing(Store(path, _snapshot)) as store:
        cluster_ad = functools.lru_cache(1024)(store.cluster_ad)
        for row in filter(None, map(store.history_at, store.history_span())):
            yield _with_first_requests(decode(row.ad, cluster_ad(split_key(row.key)[0])), store, row.key)
        for cluster in store.queued_clusters():
            yield from (_with_first_requests(job.ad, store, key) for key, job in cluster.jobs.items())


def _snapshot(path: Path) -> sqlite3.Connection:
    """A private copy, which SQLite keeps in a temporary file once it is large."""
    # With no write-ahead log beside it, the file is whole, and SQLite need not make one to read it.
    mode = "mode=ro" if path.with_name(f"{path.name}-wal").exists() else "immutable=1"
    with contextlib.closing(sqlite3.connect(f"{path.absolute().as_uri()}?{mode}", uri=True)) as original:
        original.backup(copy := sqlite3.connect(""))
    return copy


def _with_first_requests(ad: ClassAd, store: Store, key: int) -> ClassAd:
    if "TransformOnEvict" in ad:
        first = next((event for event in store.events(key) if event.kind == JobEvent.PLACED), JobEvent())
        for name in ("Memory", "Disk"):
            if f"TransformBody_Request{name}" in ad and name in first.requested:
                ad.update({f"Request{name}": int(first.requested[name]), FIRST_REQUESTS: True})
    return ad

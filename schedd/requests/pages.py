"""Finds the jobs that a request names, and gives them out page by page so that nothing else waits."""

import asyncio
import bisect
import functools
import itertools
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence

from condorlet.classad import ClassAd, decode, encode
from condorlet.classad.table import Table
from condorlet.classad.wire import encode_plain
from condorlet.model.query import AdFilter, projected
from condorlet.proto.common_pb2 import Query
from condorlet.proto.schedd_pb2 import JobPage, JobQuery, Selection
from condorlet.runtime.daemon.background import SLICE_PAUSE, time_slice
from condorlet.schedd.job import MAX_ID, Job, job_key, split_key
from condorlet.schedd.queue.job_queue import JobQueue
from condorlet.schedd.requests.privacy import View
from condorlet.schedd.state.store import Store

_JOBS_PER_TURN = 2000
_PAGE_BYTES = 1 << 20
_SINGLES = 16
"""A short table costs more than it saves. So after a change of shape, this many jobs go by themselves."""
_NOBODY = ClassAd()


class Selector:
    """A Selection: the jobs that it names by id, by cluster or by owner."""

    def __init__(self, selection: Selection) -> None:
        self.keys = [job_key(job.cluster, job.proc) for job in selection.jobs]
        self.clusters = list(selection.clusters)
        self._keys, self._clusters, self._owners = set(self.keys), set(self.clusters), set(selection.owners)
        self.by_id_alone = bool(self.keys or self.clusters) and not self._owners

    def covers(self, cluster: int, ad: ClassAd) -> bool:
        """Whether the selection names the whole cluster."""
        everything = not (self._keys or self._clusters or self._owners)
        return everything or cluster in self._clusters or ad.string("Owner") in self._owners

    def names(self, key: int, ad: ClassAd) -> bool:
        return key in self._keys or self.covers(split_key(key)[0], ad)

    def waiting(self, queue: JobQueue) -> list[int]:
        """The keys of the jobs that are kept out of the queue for now, in the clusters that it covers."""
        keys: list[int] = []
        for id in self._clusters if self.by_id_alone else queue.clusters:
            if (cluster := queue.clusters.get(id)) and cluster.waiting and self.covers(id, cluster.ad):
                keys += cluster.waiting
        return keys

    def queued(self, queue: JobQueue) -> list[int]:
        """The keys of the selected jobs that are in the queue, in order."""
        ids = (
            self._clusters.union(split_key(key)[0] for key in self._keys)
            if self.by_id_alone
            else queue.clusters
        )
        keys = {id: list(own) for id, own in itertools.groupby(sorted(self._keys), lambda k: split_key(k)[0])}
        found: list[int] = []
        for cluster in (queue.clusters[id] for id in sorted(ids) if id in queue.clusters):
            if self.covers(cluster.id, cluster.ad):
                found += cluster.jobs
            else:
                found += (key for key in keys.get(cluster.id, ()) if key in cluster.jobs)
        return found


def queued_ads(
    queue: JobQueue, request: JobQuery, now: float, see: View
) -> Iterator[tuple[int, ClassAd] | None]:
    asked = " ".join([request.query.constraint, *request.query.projection]).lower()
    shows_live = not request.query.projection or "autoclusterid" in asked or "lastjoblease" in asked
    cluster, is_factory = None, False
    for job in map(queue.jobs.get, Selector(request.selection).queued(queue)):
        if job is None:
            yield None
            continue
        if job.cluster is not cluster:
            cluster, is_factory = job.cluster, job.cluster.is_factory
        ad = _with_live_values(job, now) if shows_live else job.ad
        if is_factory:  # HTCondor keeps it in the cluster's ad, which here never changes.
            ad = ad.copy()
            ad["JobMaterializeNextProcId"] = job.cluster.next_proc
        yield job.key, see(ad)


def _with_live_values(job: Job, now: float) -> ClassAd:
    """The job's ad, with what changes too often to be stored."""
    ad, attempt = job.ad.copy(), job.attempt
    if autocluster := job.autocluster.id if job.autocluster else attempt.autocluster if attempt else 0:
        ad["AutoClusterId"] = autocluster % MAX_ID
    if attempt and not attempt.disconnected and "LastJobLeaseRenewal" in ad:
        ad["LastJobLeaseRenewal"] = int(now)
    return ad


async def counts(queue: JobQueue, selection: Selection, now: float) -> AsyncIterator[JobPage]:
    sizes = {id: len(queue.clusters[id].jobs) for id in selection.clusters if id in queue.clusters}
    yield JobPage(now=now, statuses=+queue.counts.by_status, cluster_sizes=sizes)


def history_ads(
    store: Store, request: JobQuery, now: float, see: View
) -> Iterator[tuple[int, ClassAd] | None]:
    """The history's jobs that the request names. None stands for each other one, so the caller can pause."""
    selector = Selector(request.selection)
    until = AdFilter(Query(constraint=request.until)) if request.until else None
    rows = store.epochs.rows(forwards=request.forwards) if request.epochs else _left(store, request, selector)
    shared, scanned = functools.lru_cache(256)(store.cluster_ad), 0
    for key, text in rows:
        may_matter = until is not None or not selector.by_id_alone or selector.names(key, _NOBODY)
        # An epoch can outlast its cluster's place in the history.
        if not may_matter or (cluster := shared(split_key(key)[0])) is None:
            yield None
            continue
        ad = see(decode(text, cluster))
        if until is not None and until.matches(ad, now):
            return
        is_named = selector.names(key, ad)
        yield (key, ad) if is_named else None
        if is_named and (scanned := scanned + 1) == request.scan_limit:
            return


def _left(store: Store, request: JobQuery, selector: Selector) -> Iterator[tuple[int, str]]:
    positions: Sequence[int] = store.history_span()
    if selector.by_id_alone and not request.until:
        positions = store.history_positions(selector.keys, selector.clusters)
    if request.HasField("after"):
        (mark,) = store.history_positions([job_key(request.after.cluster, request.after.proc)], []) or [0]
        before, past = bisect.bisect_left(positions, mark), bisect.bisect_right(positions, mark)
        positions = positions[past:] if request.forwards else positions[:before]
    rows = map(store.history_at, positions if request.forwards else reversed(positions))
    return ((row.key, row.ad) for row in rows if row)


async def pages(
    ads: Iterable[tuple[int, ClassAd] | None], query: Query, now: float, in_tables: bool = False
) -> AsyncIterator[JobPage]:
    if query.projection:
        query.projection.append("ProcId")
    wanted = AdFilter(query)
    cluster_names: dict[int, frozenset[str] | None] = {}
    page, size, found = JobPage(now=now), 0, 0
    tables = _Tables()
    time_is_up, limit, is_constrained = time_slice(), query.limit, bool(query.constraint)
    for seen, entry in enumerate(ads, 1):
        if entry is not None and (not is_constrained or wanted.matches(entry[1], now)):
            cluster, ad = split_key(entry[0])[0], entry[1]
            if cluster not in cluster_names:
                shared = ad.parent or ClassAd()
                cluster_names[cluster] = wanted.names_for(shared)
                page.clusters[cluster].json = text = encode(projected(shared, cluster_names[cluster]))
                size += len(text)
            names = cluster_names[cluster]
            if in_tables and names and (added := tables.add(page, cluster, ad, names)):
                size += added
            else:
                tables.close(page)
                text = (names and encode_plain(ad, names)) or encode(_own_part(ad, names, wanted))
                sent = page.jobs.add()
                sent.cluster, sent.ad.json = cluster, text
                size += len(text)
            found += 1
            if found == limit:
                break
        if size > _PAGE_BYTES or seen % _JOBS_PER_TURN == 0 or time_is_up():
            if size:
                tables.close(page)
                yield page
                page, size = JobPage(now=now), 0
            await asyncio.sleep(SLICE_PAUSE if time_is_up() else 0)
            time_is_up = time_slice()
    tables.close(page)
    yield page


class _Tables:
    """Puts jobs of one cluster that follow each other, and have the same plain attributes, in one JobAd."""

    def __init__(self) -> None:
        self._cluster, self._singles = -1, 0
        self._table: Table | None = None

    def add(self, page: JobPage, cluster: int, ad: ClassAd, names: frozenset[str]) -> int:
        """About how many bytes the job has added. 0 if it is to be sent by itself, after `close`."""
        if cluster == self._cluster:
            if self._singles:
                self._singles -= 1
                return 0
            if self._table is None:
                self._table = Table(ad, names)
            if size := self._table.add(ad):
                return size
        self.close(page)
        self._cluster, self._singles = cluster, _SINGLES
        return 0

    def close(self, page: JobPage) -> None:
        if self._table and self._table.rows:
            page.jobs.add(cluster=self._cluster, table=self._table.encode())
        self._table = None


def _own_part(ad: ClassAd, names: frozenset[str] | None, wanted: AdFilter) -> ClassAd:
    """What the reader needs of this job, given that it has those names from the cluster's ad."""
    own = projected(ad, names)
    if names is None or own.is_plain():
        return own
    # The job's own expressions may read attributes of the cluster that were not sent.
    needed = wanted.names_for(ad)
    own.update({name: ad[name] for name in (ad if needed is None else needed - names) if name in ad})
    return own

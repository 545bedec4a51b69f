"""The jobs that want a slot, in autoclusters: two jobs of one autocluster match exactly the same slots."""

import bisect
import functools
import hashlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping

from condorlet.classad import ClassAd, Expr, encode, references
from condorlet.model.causes import printable
from condorlet.model.job_terms import runs_beside_schedd
from condorlet.schedd.effects import Transaction
from condorlet.schedd.job import Autocluster, Job, submitter_of
from condorlet.schedd.queue.idle_local import IdleLocalJobs

_PRIORITIES = ("prejobprio1", "prejobprio2", "jobprio", "postjobprio1", "postjobprio2")
_ALWAYS = frozenset(
    {
        "requirements",
        "rank",
        *_PRIORITIES,
        "concurrencylimits",
        "concurrencylimitsexpr",
        "accountinggroup",
        "owner",
    }
)
_MOST_REMEMBERED = 20_000
_PLAIN = frozenset({bool, int, float, str})

_Place = tuple[list[int], int, int]
"""An autocluster's place in its submitter's order: minus its priority, its first job's key, and its id."""


@functools.lru_cache(64)
def _requests_among(keys: tuple[str, ...]) -> list[str]:
    return [key for key in keys if key.startswith("request")]


class IdleJobs:
    def __init__(self, transaction: Transaction, jobs: Mapping[int, Job], domain: str) -> None:
        self.autoclusters: dict[int, Autocluster] = {}
        self.local = IdleLocalJobs()
        """The idle jobs that run beside the schedd. They are in no autocluster."""
        self._reported: dict[int, tuple[int, int]] = {}
        self._transaction = transaction
        self._jobs = jobs
        self._domain = domain
        self._significant = _ALWAYS
        self._unsorted: dict[int, Job] = {}
        self._to_sort_again: list[Job] = []
        """Jobs that may be in autoclusters that the significant attributes have since split."""
        self._orders: dict[str, list[_Place]] = {}
        """The places of each submitter's autoclusters, sorted."""
        self._to_reorder: set[Autocluster] = set()
        """Autoclusters whose first job may have changed since they were put in order."""
        self._differences: dict[tuple[int, tuple[str, ...]], frozenset[str] | None] = {}
        self._known: dict[tuple[object, ...], int] = {}

    def __contains__(self, job: Job) -> bool:
        return job.autocluster is not None or job.key in self._unsorted or job in self.local

    def want_slots(self) -> bool:
        """Whether some job has no match yet."""
        return bool(self._unsorted) or any(each.size > each.promised for each in self.autoclusters.values())

    def add(self, job: Job) -> None:
        """Add a job at little cost: it is put into its autocluster only when `sort` is called."""
        self.discard(job)
        if runs_beside_schedd(job.ad):
            self.local.add(job)
            self._transaction.effects.wake_own_startd = True
        else:
            self._unsorted[job.key] = job
            self._transaction.effects.wake_negotiator = True

    def discard(self, job: Job) -> None:
        self._unsorted.pop(job.key, None)
        self.local.discard(job)
        if (autocluster := job.autocluster) is not None:
            job.autocluster = None
            autocluster.size -= 1
            if autocluster.size:
                self._to_reorder.add(autocluster)
            else:
                del self.autoclusters[autocluster.id]
                self._to_reorder.discard(autocluster)
                self._move(autocluster, None)

    def distinguish(self, names: Iterable[str]) -> None:
        """From now on, tell jobs apart by these attributes too."""
        if self._significant.issuperset(names):
            return
        self._significant = self._significant.union(names)
        self.forget()
        self._to_sort_again = list(self._jobs.values()) if self.autoclusters else []

    def is_significant(self, name: str) -> bool:
        """Whether the slots or the negotiator read the attribute of this lower-case name."""
        return name in self._significant

    def sort(self, time_is_up: Callable[[], bool]) -> bool:
        """Put jobs into their autoclusters, new arrivals first. True if more remain."""
        while self._unsorted or self._to_sort_again:
            if self._unsorted:
                _, job = self._unsorted.popitem()
                self._put(job, self._autocluster_of(job))
            elif (job := self._to_sort_again.pop()).autocluster and (
                right := self._autocluster_of(job)
            ) is not job.autocluster:
                self.discard(job)
                self._put(job, right)
            if time_is_up():
                break
        if not self._unsorted:
            self._unsorted = {}  # a dict never gives its memory back
        self._reorder()
        return bool(self._unsorted or self._to_sort_again)

    def in_order(self, submitter: str, skip: set[int]) -> Iterator[tuple[Autocluster, Job]]:
        """A submitter's autoclusters that are not spoken for, each with its next job, the most urgent first.

        The iterator is good until a job is added or discarded.
        """
        self._reorder()
        for _, key, id in self._orders.get(submitter, ()):
            if id not in skip and (autocluster := self.autoclusters[id]).size > autocluster.promised:
                yield autocluster, self._jobs[key]

    def report(self, *, update: bool, offered: bool) -> Iterator[tuple[int, int, int]]:
        """After `sort`: each autocluster's id, how many of its jobs want a match, and its first job's key.

        An `update` has only what differs from the last report. Unless jobs are `offered`, none wants a match.
        """
        before = self._reported if update else {}
        self._reported = now = {
            id: (each.size - each.promised, each.place[1])
            for id, each in (self.autoclusters.items() if offered else ())
            if each.size > each.promised and each.place
        }
        yield from ((id, 0, 0) for id in itertools.filterfalse(now.__contains__, before))
        yield from ((id, *row) for id, row in itertools.filterfalse(before.items().__contains__, now.items()))

    def _put(self, job: Job, autocluster: Autocluster) -> None:
        autocluster.add(job, self._jobs)
        self._to_reorder.add(autocluster)

    def _reorder(self) -> None:
        while self._to_reorder:
            autocluster = self._to_reorder.pop()
            first = autocluster.first(self._jobs)
            urgency = [-each for each in autocluster.priority]
            self._move(autocluster, (urgency, first.key, autocluster.id) if first else None)

    def _move(self, autocluster: Autocluster, place: _Place | None) -> None:
        if place == autocluster.place:
            return
        order = self._orders.setdefault(autocluster.submitter, [])
        if autocluster.place is not None:
            del order[bisect.bisect_left(order, autocluster.place)]
        autocluster.place = place
        if place is not None:
            bisect.insort(order, place)
        elif not order:
            del self._orders[autocluster.submitter]

    def _autocluster_of(self, job: Job) -> Autocluster:
        cache_key = self._cache_key(job) if len(job.cluster.jobs) > 1 else None
        if cache_key and (known := self.autoclusters.get(self._known.get(cache_key, 0))):
            return known
        names = self._names_read(job.ad)
        keys = sorted(names or ())
        items = job.ad.items() if names is None else zip(keys, job.ad.stored(keys), strict=True)
        text = encode(ClassAd({name: item for name, item in items if item is not None}))
        # An id made from the content outlives the autocluster, which comes and goes with its last job.
        id = int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest()) or 1
        if id not in self.autoclusters:
            submitter = printable(submitter_of(job.ad, self._domain))
            self.autoclusters[id] = Autocluster(id, text, submitter, tuple(map(job.ad.integer, _PRIORITIES)))
        if cache_key:
            self._known[cache_key] = id
        return self.autoclusters[id]

    def _cache_key(self, job: Job) -> tuple[object, ...] | None:
        """The cluster, and the plain values in which the job differs from it where that matters."""
        cluster = job.cluster
        if len(self._known) + len(self._differences) > _MOST_REMEMBERED:
            self.forget()
        kind = (cluster.id, job.ad.own_keys())
        if kind not in self._differences:
            self._differences[kind] = self._keys_that_matter(job)
        if (keys := self._differences[kind]) is None:
            return None
        values = job.ad.stored(keys)
        return (kind, *map(repr, values)) if _PLAIN.issuperset(map(type, values)) else None

    def _keys_that_matter(self, job: Job) -> frozenset[str] | None:
        """The job's own attributes that matching reads, supposing that none of them is an expression."""
        if (names := self._names_read(job.cluster.ad)) is None:
            return None
        own = job.ad.own_keys()
        return (
            None
            if any(key.startswith("request") and key not in names for key in own)
            else names.intersection(own)
        )

    def _names_read(self, ad: ClassAd) -> frozenset[str] | None:
        """The significant attributes and all that they refer to; None if that could be anything."""
        keys = ad.own_keys() + (ad.parent.own_keys() if ad.parent else ())
        names = {*self._significant, *(key for key in _requests_among(keys) if key in ad)}
        for value in ad.stored(names):
            if isinstance(value, Expr):
                read = references(value, ad)
                if read.opaque:
                    return None
                names |= read.my
        return frozenset(names)

    def forget(self) -> None:
        """Drop what is remembered of clusters' ads."""
        self._differences.clear()
        self._known.clear()

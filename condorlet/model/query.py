"""Constraints and projections, as the collector and the schedd apply them to their ads."""

import itertools
from collections.abc import Iterable, Iterator

from condorlet import classad
from condorlet.classad import ClassAd, Expr, ParseError, decode, is_true, parse
from condorlet.classad.table import decode_table
from condorlet.errors import CondorletError
from condorlet.proto.common_pb2 import Query
from condorlet.proto.schedd_pb2 import JobAd, JobPage
from condorlet.proto.text import from_field

_MOST_REMEMBERED = 4096


class AdFilter:
    """One query's constraint and projection. Its limit is for the caller to count."""

    def __init__(self, query: Query) -> None:
        self._constraint = _parse_constraint(from_field(query.constraint))
        self._projection = frozenset(name.lower() for name in query.projection)
        self._reads: dict[Expr, frozenset[str] | None] = {}

    def matches(self, ad: ClassAd, now: float) -> bool:
        return self._constraint is None or is_true(self._constraint.evaluate(ad, None, now))

    def names_for(self, ad: ClassAd) -> frozenset[str] | None:
        """The projection and all that it refers to in this ad, in lower case; None for everything."""
        names = self._projection
        if not names:
            return None
        pending = list(names)
        while pending:
            value = ad.get(pending.pop())
            if isinstance(value, Expr):
                reads = self._read_by(value)
                if reads is None:
                    return None
                if more := reads - names:
                    names |= more
                    pending.extend(more)
        return names

    def _read_by(self, expr: Expr) -> frozenset[str] | None:
        """The attributes that an expression reads. Cached, since the ads of one query share expressions."""
        if expr not in self._reads:
            if len(self._reads) >= _MOST_REMEMBERED:
                self._reads.clear()
            found = classad.references(expr)  # loaded on use, which spares the commands
            self._reads[expr] = None if found.opaque else found.my
        return self._reads[expr]


def projected(ad: ClassAd, names: frozenset[str] | None) -> ClassAd:
    """Those of the ad's own attributes that are named; with None, the ad itself.

    A named attribute that the ad hides in its parent stays hidden.
    """
    return ad if names is None else ad.only(names)


def _parse_constraint(text: str) -> Expr | None:
    if not text.strip():
        return None
    try:
        return parse(text)
    except ParseError as error:
        shown = text if len(text) <= 200 else text[:200] + "..."
        raise CondorletError(f"invalid constraint {shown!r}: {error.cause}") from None


def jobs_in(page: JobPage, clusters: dict[int, ClassAd]) -> Iterator[ClassAd]:
    """The job ads in one page of a reply. `clusters` gathers the reply's shared ads, page by page."""
    clusters.update((number, decode(ad.json)) for number, ad in page.clusters.items())
    return itertools.chain.from_iterable(_ads_in(job, clusters[job.cluster]) for job in page.jobs)


def _ads_in(job: JobAd, cluster: ClassAd) -> Iterable[ClassAd]:
    return decode_table(job.table, cluster) if job.table else (decode(job.ad.json, cluster),)


def id_of(job: ClassAd) -> tuple[int, int]:
    return job.integer("ClusterId"), job.integer("ProcId")

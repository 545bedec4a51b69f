"""Where a cluster's attributes, and the clauses of its Requirements, came from, job by job."""

from typing import NamedTuple

from condorlet.classad import conjuncts, parse, unparse
from condorlet.lang.submit.ad_builder import ADDED, AdBuilder

MOST_ORIGINS = 600
"""Past this many origins, one that changes again is given as the file with no line."""


class Origin(NamedTuple):
    """Where an attribute came from (`clause` is empty), or one top-level clause of Requirements.

    It holds from `first_proc` on, until a later one for the same attribute and clause.
    A clause that has none came from where Requirements did.
    """

    attribute: str
    clause: str
    source: str
    first_proc: int = 0


class Origins:
    """Collects a cluster's origins: it is shown the jobs in order, and adds what changed to `entries`."""

    def __init__(self, file: str) -> None:
        self.entries = [Origin("ClusterId", "", ADDED)]
        self._file = file
        self._latest: dict[tuple[str, str], str] = {}
        self._clauses: list[tuple[str, str]] = []

    def note_attributes(self, builder: AdBuilder, proc: int) -> None:
        for name, source in builder.sources():
            self._note(Origin(name, "", source, proc))

    def note_clauses(self, builder: AdBuilder, proc: int) -> None:
        if builder.clauses is self._clauses:
            return
        for text, source in builder.clauses:
            if (text, source) not in self._clauses:
                for clause in conjuncts(parse(text)):
                    self._note(Origin("Requirements", unparse(clause), source, proc))
        self._clauses = builder.clauses

    def _note(self, origin: Origin) -> None:
        key = (origin.attribute.lower(), origin.clause)
        earlier = self._latest.get(key)
        if earlier in (origin.source, self._file):
            return
        if origin.first_proc and len(self.entries) >= MOST_ORIGINS:
            if earlier:
                origin = origin._replace(source=self._file)
            elif origin.clause and not origin.source.startswith(ADDED):
                return
        self._latest[key] = origin.source
        self.entries.append(origin)
